"""Reading files: images, masks, spectral cubes, manifests and folders."""
