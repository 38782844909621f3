"""The leaderboard of pipelines that estimate a number."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from dem.evaluation.cross_validation import Estimate, gather
from dem.evaluation.leaderboard import Leaderboard
from dem.statistics.design import ALPHA


class NumberLeaderboard(Leaderboard):
    """Ranks by the mean absolute error. A specimen's performance is minus its absolute error."""

    measure = "mae"

    @staticmethod
    def performance_of(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return -np.abs(scores[..., 0] - truth).mean(axis=0)

    def estimate(self, performance: np.ndarray) -> Estimate:
        return self.validation.error(-performance, self.design, guess=-self._guesses.mean().max())

    def columns(self, name: str, estimate: Estimate) -> dict[str, float]:
        unexplained = np.square(self.scores[name][..., 0] - self.truth).mean() / self.truth.var()
        return super().columns(name, estimate) | {"r2": 1 - unexplained}

    def held_out(self, name: str) -> dict[str, np.ndarray]:
        estimates = self.scores[name].mean(axis=0)[:, 0]
        return {"value": self.truth, "prediction": estimates, "residual": estimates - self.truth}

    @property
    def guess(self) -> dict[str, float]:
        return {"mae_of_mean": -self._guesses["mean"].mean()}

    def beats_guessing(self, name: str, candidates: int = 1) -> float:
        """The one-sided p that a pipeline beats guessing, adjusted for its being the best of several `candidates`.

        The guess is the training mean or median, whichever does better. For skewed numbers, that is the median.
        """
        guess = self._guesses[self._guesses.mean().idxmax()]
        test = self.validation.paired_tests(
            pd.DataFrame({"model": self.performance[name], "guess": guess}), self.design
        )
        return min(candidates * test.p[0] / 2, 1) if test.difference[0] > 0 else 1

    @property
    def can_tell(self) -> bool:
        """Whether a pipeline that beats guessing in every stratum would be significant."""
        return self.is_evidence and 0.5**self.design.strata < ALPHA

    @cached_property
    def _guesses(self) -> pd.DataFrame:
        """The performance of always naming the mean, or the median, of the training fold."""
        folds, truth = self.splits.folds, self.splits.truth

        def performance(guess: Callable[[np.ndarray], float]) -> np.ndarray:
            results = [{"scores": np.full((len(fold.test), 1), guess(truth[fold.training]))} for fold in folds]
            return self.performance_of(gather(folds, results, "scores"), self.truth)

        return pd.DataFrame({"mean": performance(np.mean), "median": performance(np.median)})
