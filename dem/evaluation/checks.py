"""What a careful lab checks of its photographs before it believes a result."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dem.data.images import ImageSet
from dem.data.specimens import Cropping, Specimens
from dem.evaluation.design import Design
from dem.evaluation.statistics import Permanova, Resampling
from dem.features.border import Border
from dem.features.quality import Quality
from dem.imaging.picture import Preparation
from dem.models.classifiers import standardised, standardiser
from dem.models.extraction import extract
from dem.models.hardware import Hardware
from dem.runs.cache import Cache

FAMILIES = {"quality": Quality(), "border": Border()}
FLAGS = ["blurred", "clipped", "odd_exposure"]


@dataclass(frozen=True)
class Checks:
    """The checks of a set of images.

    Attributes:
        images: A row an image, with its `Quality` columns and `FLAGS`.
        border: Whether the corners alone differ between the labels; None without labels.
    """

    images: pd.DataFrame
    border: Permanova | None

    @classmethod
    def of(cls, images: ImageSet, preparation: Preparation, cache: Cache) -> "Checks":
        features = extract(Specimens.of(images, preparation, Cropping(), cache), FAMILIES, Hardware(), cache)
        table = pd.DataFrame(features["quality"].values, columns=Quality().columns())
        table["blurred"] = table.sharpness < 0.58 * table.sharpness.median()
        table["clipped"] = table.saturated > 0.02
        table["odd_exposure"] = ~table.exposure.between(table.exposure.median() / 2, table.exposure.median() * 2)
        if len(images.labels) < 2 or not images.table.label.all():
            return cls(table, None)
        design = Design.of(images.table)
        if not design.can_tell:  # too few days or groups must not silence a warning
            design = Design.of(images.table.assign(day="", group=""))
        corners = features["border"].values
        return cls(table, Resampling().permanova(design, standardised(standardiser(corners), corners)))

    def by(self, factor: pd.Series) -> pd.DataFrame:
        """The medians and the number of flags, for each label or day."""
        how = dict.fromkeys(Quality().columns(), "median") | dict.fromkeys(FLAGS, "sum")
        return self.images.groupby(np.asarray(factor), sort=False).agg(how).rename_axis("name").reset_index()
