"""What a classifier sees of the specimens, in training and in prediction. No label has touched it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from dem.data.specimens import Specimens
from dem.models.classifiers import FineTuned
from dem.models.extraction import Features
from dem.models.fine_tuned import Crops
from dem.models.training import Training

_WIDE = 1000  # columns


@dataclass(frozen=True)
class Inputs:
    """A row a specimen.

    Attributes:
        X: What an estimator takes.
        values: The same as numbers: the features, or the pretrained embeddings of crops.
        family: Of each of their columns, from 0.
        seconds: That they took when they were computed.
    """

    X: np.ndarray | Crops
    values: np.ndarray
    family: np.ndarray
    seconds: float

    def of(self, rows: np.ndarray) -> "Inputs":
        values = self.values[rows]
        return replace(self, X=values if self.X is self.values else self.X[rows], values=values)

    @classmethod
    def of_features(cls, features: Iterable[Features]) -> "Inputs":
        blocks = list(features)
        # A few handcrafted columns must not double the memory of a network's thousands.
        is_wide = any(block.values.dtype == np.float32 and block.values.shape[1] > _WIDE for block in blocks)
        values = np.hstack([block.values for block in blocks], dtype=np.float32 if is_wide else None)
        family = np.repeat(np.arange(len(blocks)), [block.values.shape[1] for block in blocks])
        return cls(values, values, family, sum(block.seconds for block in blocks))

    @classmethod
    def of_pixels(cls, specimens: Specimens, settings: FineTuned, training: Training) -> "Inputs":
        crops = Crops.of(specimens, settings, training)
        embeddings = specimens.rows([crops.tuner.embeddings])
        return cls(crops, embeddings, np.zeros(embeddings.shape[1], int), crops.tuner.seconds)
