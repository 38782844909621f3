"""A fine-tuned network as one more estimator."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from dem.data.specimens import Specimens
from dem.estimators.classifiers import ScoringClassifier
from dem.estimators.regressors import ScoringRegressor
from dem.estimators.settings import FineTuned
from dem.estimators.targets import probabilities
from dem.labels.numbers import quantile_bins
from dem.runs.cache import Arrays
from dem.training.fine_tuner import FineTuner
from dem.training.modules import TrainedWeights
from dem.training.runner import Runner

_MOST_RANGES = 10


@dataclass(frozen=True)
class Crops:
    """Specimens as a network reads them. Like a table, it is indexed by rows. All its parts share the frozen layers.

    Attributes:
        rows: Which of the tuner's images these crops are.
        owners: The specimen of each crop, from 0.
    """

    tuner: FineTuner
    rows: np.ndarray
    owners: np.ndarray

    @classmethod
    def of(cls, specimens: Specimens, settings: FineTuned, runner: Runner) -> "Crops":
        owners = specimens.crop_owners()
        tuner = FineTuner(settings, specimens.pixels(settings.size, runner.cache), runner, droplets=owners)
        return cls(tuner, np.arange(len(owners)), owners)

    def __len__(self) -> int:
        return self.owners.max() + 1

    def __getitem__(self, specimens: np.ndarray) -> "Crops":
        place = np.full(len(self), -1)
        place[specimens] = np.arange(len(specimens))
        chosen = place[self.owners] >= 0
        return Crops(self.tuner, self.rows[chosen], place[self.owners[chosen]])


class FineTunedClassifier(ScoringClassifier):
    """A specimen's scores are the mean logits of its crops."""

    def fit(self, X: Crops, y: np.ndarray, title: str = "Training") -> Self:
        labels = self._encoded(y)
        trained = X.tuner.fit(X.rows, labels[X.owners], len(self.classes_), title)
        self.weights_, self.seconds_, self.probe_ = trained.weights, trained.seconds, trained.probe
        return self

    def scores(self, X: Crops) -> np.ndarray:
        return pd.DataFrame(X.tuner.logits(self.trained, X.rows)).groupby(X.owners).mean().to_numpy()

    @property
    def trained(self) -> TrainedWeights:
        return TrainedWeights(len(self.classes_), self.weights_, probe=self.probe_)

    def diagnostics(self, X: Crops) -> Arrays:
        return {"seconds": np.array(self.seconds_)}  # also where the training came from the cache


class FineTunedRegressor(ScoringRegressor):
    """The network learns ranges of the number as classes, and the estimate is its expected value over them."""

    def fit(self, X: Crops, y: np.ndarray, title: str = "Training") -> Self:
        ranges = quantile_bins(y, _MOST_RANGES)
        self.means_ = pd.Series(y).groupby(ranges).mean().to_numpy()
        self.classifier_ = FineTunedClassifier().fit(X, ranges, title)
        return self

    def scores(self, X: Crops) -> np.ndarray:
        return probabilities(self.classifier_.scores(X), temperature=1) @ self.means_[:, None]

    @property
    def trained(self) -> TrainedWeights:
        return self.classifier_.trained

    def diagnostics(self, X: Crops) -> Arrays:
        return self.classifier_.diagnostics(X)
