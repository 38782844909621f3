"""The settings of clustering without the labels."""

from typing import Literal, get_args

from pydantic import PositiveInt

from dem.runs.settings import Settings

Algorithm = Literal["k-means", "average linkage", "spectral", "random"]


class Grouping(Settings):
    """Cluster the specimens without their labels, to see whether the clusters match the classes.

    Attributes:
        features: The feature families to cluster, each by itself.
        scaled: Whether each column is scaled to run from 0 to 1.
        per_class: Each of the `repeats` draws at most this many specimens of a class.
    """

    features: tuple[str, ...] = ()
    algorithms: tuple[Algorithm, ...] = get_args(Algorithm)
    scaled: bool = True
    per_class: PositiveInt | None = None
    repeats: PositiveInt = 5
