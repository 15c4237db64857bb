"""Dask clusters and the block runner."""
