"""From a new stroke to a redrawn slice of 512×512, beside refitting the baseline's forest on cached features.

The scans are mirrored from `mummy`. Each starts with a round of generated strokes.
"""
