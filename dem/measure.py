"""`python -m dem.measure`: measure a folder of images, with no training."""

from dem.cli import launch

if __name__ == "__main__":
    launch("measure")
