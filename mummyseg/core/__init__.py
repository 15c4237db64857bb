"""What every layer uses: geometry, units, classes, errors, keys and the operating system."""
