"""Voxel classifiers. A module here that subclasses `Learner` adds a kind."""
