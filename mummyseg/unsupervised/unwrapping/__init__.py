"""Splitting the CT of a wrapped mummy into its parts without labels (Hati et al., 2020). Arrays in, arrays out."""
