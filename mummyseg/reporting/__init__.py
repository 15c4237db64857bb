"""The report page and its pictures, from arrays and records."""
