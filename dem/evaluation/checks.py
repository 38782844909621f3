"""What a careful lab checks of its photographs before it believes a result."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dem.data.images import ImageSet
from dem.data.specimens import Specimens
from dem.evaluation.fixed_marks import find_fixed_marks
from dem.evaluation.photography import compare_photography
from dem.features.border import Border
from dem.features.quality import Quality
from dem.imaging.picture import Preparation
from dem.runs.cache import Cache
from dem.training.config import TrainerConfig
from dem.training.extraction import extract
from dem.training.runner import Runner

FAMILIES = {"quality": Quality(), "border": Border()}
FLAGS = {"blurred": "blurred", "clipped": "saturated", "odd_exposure": "unusually dark or bright"}


@dataclass(frozen=True)
class Checks:
    """The checks of a set of images.

    Attributes:
        images: A row an image, with its `Quality` columns and `FLAGS`.
        photography: The table of `compare_photography`; None without labels.
        marks: The table of `find_fixed_marks`.
    """

    images: pd.DataFrame
    photography: pd.DataFrame | None
    marks: pd.DataFrame

    @classmethod
    def of(cls, images: ImageSet, preparation: Preparation, cache: Cache) -> "Checks":
        features = extract(Specimens.whole(images, preparation), FAMILIES, Runner(TrainerConfig(), cache))
        table = pd.DataFrame(features["quality"].values, columns=Quality().columns())
        table["blurred"] = _far_below(table.sharpness) | _far_below(table.focus) | _far_below(1 / table.smear)
        table["clipped"] = table.saturated > 0.02
        table["odd_exposure"] = ~table.exposure.between(table.exposure.median() / 2, table.exposure.median() * 2)
        photography = None
        if len(images.labels) > 1:
            photography = compare_photography(images.table, table, features["border"].values, not images.outlined)
        # Dust on the camera has no fixed place in the drops that are cut from a slide.
        marks = find_fixed_marks(images.table if images.drops is None else images.table[:0])
        return cls(table, photography, marks)

    @property
    def causes(self) -> pd.DataFrame:
        """The rows of `photography` in which the labels differ."""
        return pd.DataFrame() if self.photography is None else self.photography[self.photography.differs]

    def by(self, factor: pd.Series) -> pd.DataFrame:
        """The medians and the number of flags, for each label or day."""
        how = dict.fromkeys(Quality().columns(), "median") | dict.fromkeys(FLAGS, "sum")
        return self.images.groupby(np.asarray(factor), sort=False).agg(how).rename_axis("name").reset_index()


def _far_below(ratios: pd.Series) -> pd.Series:
    """Under 0.6 of the median, and three robust deviations under it: in a set of varied textures, more is normal."""
    drop = np.log(ratios.median() / ratios)
    return drop > max(-np.log(0.6), 3 * 1.4826 * drop.abs().median())
