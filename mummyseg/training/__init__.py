"""The arithmetic of training, on arrays: sampling, folds, drift, shortcuts and search."""
