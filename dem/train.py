"""`python -m dem.train experiment=NAME`: run a study."""

from dem.cli import launch, run_study

if __name__ == "__main__":
    launch("train", run_study)
