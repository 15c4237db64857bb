"""Filters, pyramids and mirrored borders, on arrays of grey values."""
