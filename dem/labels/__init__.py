"""What the labels of images mean: factors, numbers, and which images show one droplet."""
