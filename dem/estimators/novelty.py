"""Whether a specimen is unlike every class that a model was trained on."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import normalize

from dem.data.splits import hold_out
from dem.estimators.ridge import equal_families, solve_ridge
from dem.statistics.scaling import CLIP_DEVIATIONS, Scaling

_MOST_POINTS = 2000  # time and memory grow with the square
_PENALTY = 0.02
_HELD_OUT_SHARE = 0.2


@dataclass(frozen=True)
class Novelty:
    """Scores a specimen on two signs: a ridge classifier gives it no clear class, and it lies far from that class.

    An unknown class between two known ones shows only the first sign, and one far beyond a known class the second.

    Attributes:
        mean, factor, reach: Each column becomes (value - `mean`) * `factor`, clipped at `reach` to either side.
        points, labels: The training specimens after that scaling, and their classes.
        radii: For each class, the median distance from a member to its nearest neighbour.
        weights, bias: The coefficients of the ridge classifier.
        mix: The weights of the two signs, scaled so that the limit is 1.
    """

    mean: np.ndarray
    factor: np.ndarray
    reach: np.ndarray
    points: np.ndarray
    labels: np.ndarray
    radii: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    mix: np.ndarray

    @classmethod
    def fit(
        cls, values: np.ndarray, family: np.ndarray, labels: np.ndarray, groups: np.ndarray, seed: int
    ) -> "Novelty":
        """Fit, with a limit that few held-out specimens exceed. `family` is the feature family of each column."""
        rng = np.random.default_rng(seed)
        rows = _even_sample(labels, rng)
        values, labels, each_row = values[rows], labels[rows], np.arange(len(rows))
        masks = (
            hold_out(labels, groups[rows], _HELD_OUT_SHARE, rng, first_has_all=False)
            or hold_out(labels, each_row, _HELD_OUT_SHARE, rng, first_has_all=False)
            or [each_row % 2 == 0, each_row % 2 == 1]
        )
        signs = np.vstack([cls._of(values[~mask], family, labels[~mask])._signs(values[mask]) for mask in masks])
        mix = 1 / np.maximum(signs.std(axis=0), 0.01)
        return replace(cls._of(values, family, labels), mix=mix / _limit(signs @ mix))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """The novelty of each row. A value above 1 means that it is unlike the training set."""
        return self._signs(values) @ self.mix

    @classmethod
    def _of(cls, values: np.ndarray, family: np.ndarray, labels: np.ndarray) -> "Novelty":
        scaler, weight = Scaling.standardising(values), equal_families(family)
        scaling = scaler.shift, weight / scaler.scale, CLIP_DEVIATIONS * weight
        points = _points(values, *scaling)
        labels = np.unique(labels, return_inverse=True)[1]
        to_others = euclidean_distances(points) + np.diag(np.full(len(points), np.inf))
        nearest = np.nan_to_num(to_others.min(axis=1), posinf=1)
        radii = np.array([np.median(nearest[labels == label]) for label in np.unique(labels)])
        weights, bias = solve_ridge(points.copy(), labels, _PENALTY)
        return cls(*scaling, points, labels, radii.clip(1e-3), weights, bias, mix=np.ones(2))

    def _signs(self, values: np.ndarray) -> np.ndarray:
        """(specimens, 2): how far the scores are from naming one class, and how far its nearest member lies."""
        points = _points(values, self.mean, self.factor, self.reach)
        scores = normalize(points) @ self.weights + self.bias
        predicted = scores.argmax(axis=1)
        doubt = np.linalg.norm(scores - np.eye(scores.shape[1])[predicted], axis=1)
        distances = np.where(self.labels == predicted[:, None], euclidean_distances(points, self.points), np.inf)
        return np.column_stack([doubt, distances.min(axis=1) / self.radii[predicted]])


def _points(values: np.ndarray, mean: np.ndarray, factor: np.ndarray, reach: np.ndarray) -> np.ndarray:
    points = np.subtract(values, mean, out=np.empty(values.shape, np.float32))  # in place, since tables are wide
    points *= factor
    return np.clip(np.nan_to_num(points, copy=False), -reach, reach, out=points)


def _limit(held_out: np.ndarray) -> float:
    """The 97.5% prediction limit of a log-normal distribution, which about 5% of new specimens exceed.

    A quantile of a few dozen specimens would be set by the one spoilt photograph among them. So the highest tenth is
    capped first. The limit is never under the 92% quantile, whatever the distribution.
    """
    logarithms, count = np.log(held_out + 1e-6), len(held_out)
    capped = np.minimum(logarithms, np.quantile(logarithms, 0.9))
    reach = stdtrit(count - 1, 0.975) * np.sqrt(1 + 1 / count)
    return float(np.exp(max(capped.mean() + reach * capped.std(ddof=1), np.quantile(logarithms, 0.92))))


def _even_sample(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if len(labels) <= _MOST_POINTS:
        return np.arange(len(labels))
    members = [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    return np.concatenate([rows[: max(_MOST_POINTS // len(members), 2)] for rows in members])
