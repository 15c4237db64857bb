"""The GPU twins of the modules one folder up, with whose per-voxel functions they compute."""
