"""Recognition imaging (Nikiforov et al. 2009): a class for every pixel of a spectral cube."""
