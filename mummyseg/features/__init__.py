"""Voxel features. A module here that subclasses `Feature` adds a kind."""
