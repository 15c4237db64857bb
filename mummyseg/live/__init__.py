"""Predicting from brush strokes while they are painted. It has no GUI."""
