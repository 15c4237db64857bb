"""Measuring a label volume, and finding its surfaces. Arrays in, arrays out."""
