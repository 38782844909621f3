"""`python -m dem.predict`: apply a finished run to new data."""

from dem.cli import launch

if __name__ == "__main__":
    launch("predict")
