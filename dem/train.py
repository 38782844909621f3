"""`python -m dem.train experiment=NAME`: run a study."""

from dem.cli import launch

if __name__ == "__main__":
    launch("train")
