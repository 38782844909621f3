"""`python -m dem.predict`: apply a finished run to new data."""

from dem.cli import launch, run_study

if __name__ == "__main__":
    launch("predict", run_study)
