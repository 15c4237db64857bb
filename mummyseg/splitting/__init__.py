"""Parting objects that touch: creases, the fragments between them, and joining those into objects."""
