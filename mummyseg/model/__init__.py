"""A trained model: what it holds, and how it turns voxels into labels."""
