"""`python -m dem.measure`: measure a folder of images, with no training."""

from dem.cli import launch, run_study

if __name__ == "__main__":
    launch("measure", run_study)
