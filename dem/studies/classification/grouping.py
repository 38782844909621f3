"""The settings of clustering without the labels."""

from typing import Literal, get_args

from pydantic import PositiveInt

from dem.runs.settings import Settings

Algorithm = Literal["k-means", "average linkage", "spectral", "random"]


class Grouping(Settings):
    """Whether the classes show without their labels.

    Attributes:
        features: The families to cluster, each by itself.
        scaled: Columns run from 0 to 1.
        per_class: Each of the `repeats` draws at most this many specimens of a class.
    """

    features: tuple[str, ...] = ()
    algorithms: tuple[Algorithm, ...] = get_args(Algorithm)
    scaled: bool = True
    per_class: PositiveInt | None = None
    repeats: PositiveInt = 5
