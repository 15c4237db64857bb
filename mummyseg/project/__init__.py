"""The project folder: its scan, results, records and lock, and how a result is published."""
