"""Exports as other programs see them. tests/test_programs.py runs the quick ones, and benchmarks/programs.py all.

Each program's module has `version()`, which is None if it is not installed, and `look(exports)`, which opens some
`Exports` and yields a `Sight` of each file.
"""
