"""What a classifier sees of the specimens, in training and in prediction. No label has touched it."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from dem.data.specimens import Specimens
from dem.estimators.fine_tuned import Crops
from dem.estimators.ridge import by_family
from dem.estimators.settings import FineTuned
from dem.training.extraction import Features
from dem.training.runner import Runner

_WIDE = 1000  # columns


@dataclass(frozen=True)
class Inputs:
    """The inputs of one pipeline, with a row for each specimen.

    Attributes:
        tables: The features of each family, or the pretrained embeddings of the `crops`. They are joined only for
            the rows that are asked for, so that a large study holds them once.
        seconds: The time spent computing them.
    """

    tables: list[np.ndarray]
    seconds: float
    crops: Crops | None = None

    @classmethod
    def of_features(cls, features: Collection[Features]) -> "Inputs":
        return cls([some.values for some in features], sum(some.seconds for some in features))

    @classmethod
    def of_pixels(cls, specimens: Specimens, settings: FineTuned, runner: Runner) -> "Inputs":
        crops = Crops.of(specimens, settings, runner)
        return cls([specimens.rows(crops.tuner.embeddings)], crops.tuner.seconds, crops)

    @property
    def rows(self) -> np.ndarray:
        return np.arange(len(self.tables[0]))

    @property
    def family(self) -> np.ndarray:
        """The family of each column, from 0."""
        return np.repeat(np.arange(len(self.tables)), [table.shape[1] for table in self.tables])

    def values(self, rows: np.ndarray) -> np.ndarray:
        """A new table with all columns."""
        # A few handcrafted columns must not double the memory of a network's thousands.
        is_wide = any(table.dtype == np.float32 and table.shape[1] > _WIDE for table in self.tables)
        family, dtype = self.family, np.float32 if is_wide else np.result_type(*self.tables)
        joined = np.empty((len(rows), len(family)), dtype)
        for table, block in zip(self.tables, by_family(joined, family), strict=True):
            block[:] = table[rows]
        return joined

    def for_estimator(self, rows: np.ndarray) -> np.ndarray | Crops:
        return self.values(rows) if self.crops is None else self.crops[rows]
