"""Python: training on arrays, opening a project, and each command as a function."""
