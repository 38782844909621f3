"""What a classifier sees of the specimens, in training and in prediction. No label has touched it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from dem.data.specimens import Specimens
from dem.models.classifiers import FineTuned
from dem.models.extraction import Features
from dem.models.fine_tuned import Crops
from dem.models.training import Training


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
        values = np.hstack([block.values for block in blocks])
        family = np.repeat(np.arange(len(blocks)), [block.values.shape[1] for block in blocks])
        return cls(values, values, family, sum(block.seconds for block in blocks))

    @classmethod
    def of_pixels(cls, specimens: Specimens, settings: FineTuned, training: Training) -> "Inputs":
        crops = Crops.of(specimens, settings, training)
        embeddings = specimens.rows([crops.tuner.embeddings])
        return cls(crops, embeddings, np.zeros(embeddings.shape[1], int), crops.tuner.seconds)
