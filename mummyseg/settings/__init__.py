"""What to train, from presets and from the user's files."""
