"""Classes by grey value, in the scan or in a transform of it (AlZu'bi and Amira, 2010). Arrays in, arrays out."""
