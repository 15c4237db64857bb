"""Scans and labels in, the OME-Zarr store, exports out."""
