"""One plain function per step of the pipeline."""
