"""One module for each command: its options, its work and its result."""
