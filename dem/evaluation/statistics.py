"""Permutation tests and bootstrap intervals, on the units of a design."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from pydantic import Field, NonNegativeInt
from scipy.special import stdtrit

from dem.evaluation.design import ALPHA, Design
from dem.runs.settings import Settings


@dataclass(frozen=True)
class Permanova:
    p: float
    r2: float  # the share of the variation within blocks that the labels explain
    r2_by_chance: float
    r2_needed: float  # to be significant


class Resampling(Settings):
    permutations: int = Field(default=9999, ge=99)
    resamples: int = Field(default=1000, ge=50)
    seed: NonNegativeInt = 0

    def test(
        self, design: Design, statistic: Callable[[np.ndarray], np.ndarray], symmetric: bool = True
    ) -> tuple[float, float, np.ndarray]:
        """The statistic, its p-value (large is extreme) and its values by chance.

        `statistic` takes a batch of `Design.members` matrices.
        """
        observed = float(statistic(design.members()[None])[0])
        labels = design.permutations(self.permutations, np.random.default_rng(self.seed))
        null = np.concatenate([statistic(design.members(some)) for some in np.array_split(labels, 20)])
        p = (1 + np.count_nonzero(null >= observed - 1e-9)) / (1 + self.permutations)
        return observed, max(p, design.smallest_p(symmetric)), null

    def permanova(self, design: Design, values: np.ndarray) -> Permanova:
        """Anderson's (2001) test with Euclidean distances, on `values` with a row an image."""
        centred = design.centred(design.means(values).astype(np.float64))
        axes, lengths, _ = np.linalg.svd(centred, full_matrices=False)  # no more columns than units
        points = axes * lengths / max(np.linalg.norm(lengths), 1e-12)
        sizes = np.maximum(design.members().sum(axis=1), 1)

        def r2(members: np.ndarray) -> np.ndarray:
            sums = members.reshape(-1, len(design)) @ points
            return np.square(sums).sum(axis=1).reshape(len(members), -1) @ (1 / sizes)

        observed, p, null = self.test(design, r2)
        return Permanova(p, observed, float(null.mean()), float(np.quantile(null, 1 - ALPHA)))

    def weights(self, design: Design) -> np.ndarray:
        """(1 + resamples, units): all ones, and then the bootstrap's draws."""
        return np.vstack([np.ones(len(design)), design.resamples(self.resamples, np.random.default_rng(self.seed))])


def standard_error(estimates: np.ndarray, n: int) -> float:
    """From an estimate followed by its resamples, of `n` units. The bootstrap's own is too small for few."""
    draws = estimates[1:][np.isfinite(estimates[1:])]
    return float(draws.std() * np.sqrt(n / (n - 1))) if n > 1 and len(draws) else np.nan


def interval(estimates: np.ndarray, n: int) -> tuple[float, float]:
    """A 95% interval: Student's t times the bootstrap's standard error. Percentiles cover too little for few units."""
    half = standard_error(estimates, n) * stdtrit(n - 1, 1 - ALPHA / 2)
    return estimates[0] - half, estimates[0] + half


def share_interval(estimates: np.ndarray, n: int, items: float) -> tuple[float, float]:
    """Wilson's 95% interval for a share of `items` that come in `n` units, with the effective number of items.

    Unlike `interval`, it stays from 0 to 1 and does not vanish where every unit agrees.
    """
    share, error = estimates[0], standard_error(estimates, n)
    effective = np.clip(share * (1 - share) / error**2, n, max(items, n)) if error > 1e-9 else n
    spread = stdtrit(n - 1, 1 - ALPHA / 2) ** 2 / effective
    half = np.sqrt(spread * max(share * (1 - share), 0) + spread**2 / 4)
    return max((share + spread / 2 - half) / (1 + spread), 0), min((share + spread / 2 + half) / (1 + spread), 1)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's adjustment for testing them all. NaNs are not counted."""
    p_values = np.asarray(p_values, float)
    order = np.argsort(p_values)
    adjusted = np.empty_like(p_values)
    factors = np.isfinite(p_values).sum() - np.arange(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * factors), 1)
    return adjusted


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to divide by."""
    return top / np.where(bottom > 0, bottom, np.nan)
