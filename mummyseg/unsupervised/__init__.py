"""Segmenting without labels."""
