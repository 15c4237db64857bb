"""Compiled loops over voxels. They need NumPy and Numba alone, and their twins in gpu/ also CuPy."""
