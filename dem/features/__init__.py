"""Feature families: each measures a picture, and returns a value for each of its named columns."""
