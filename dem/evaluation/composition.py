"""Which clusters the variants are made of, and how well held-out patches give their variant away."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dem.evaluation.design import Design
from dem.evaluation.fractality import image_means
from dem.evaluation.statistics import Resampling, ratio, share_interval


@dataclass(frozen=True)
class Accuracy:
    share: float
    low: float
    high: float
    chance: float
    p: float | None
    smallest_p: float

    def untested(self) -> "Accuracy":
        """For a split that cut through units: the share stands, but is no evidence."""
        return Accuracy(self.share, np.nan, np.nan, self.chance, None, 1)


def shares(category: np.ndarray, count: int, image: np.ndarray, images: int) -> np.ndarray:
    """(images, count): the share of each image's patches in each category."""
    return image_means(np.eye(count)[category], image, images)


def composition(by_image: np.ndarray, names: list[str], design: Design, resampling: Resampling) -> pd.DataFrame:
    """A row for each variant and category: the mean share over units, with its interval."""
    weights, units, rows = resampling.weights(design), design.means(by_image), []
    for label, members in zip(design.labels, design.members(), strict=True):
        means = ratio(weights * members @ units, (weights @ members)[:, None])
        droplets = int(members[design.unit].sum())
        for name, estimates in zip(names, means.T, strict=True):
            low, high = share_interval(estimates, int(members.sum()), np.inf)
            row = {"label": label, "droplets": droplets, "name": name}
            rows.append(row | {"share": estimates[0], "low": low, "high": high})
    return pd.DataFrame(rows)


def accuracy(predicted: np.ndarray, image: np.ndarray, design: Design, resampling: Resampling) -> Accuracy:
    """The share of items whose predicted label is their image's, tested and bootstrapped over units."""
    design = design.among(image)
    votes = np.zeros((len(design), len(design.labels)))
    np.add.at(votes, (design.unit[np.searchsorted(design.images, image)], predicted), 1)
    weights, totals = resampling.weights(design), votes.sum(axis=1)
    estimates = weights @ votes[np.arange(len(design)), design.label] / (weights @ totals)
    rates = (votes / totals[:, None]).T / len(design)
    _, p, _ = resampling.test(design, lambda members: (members * rates).sum(axis=(1, 2)), symmetric=False)
    low, high = share_interval(estimates, len(design), len(predicted))
    return Accuracy(estimates[0], low, high, 1 / len(design.labels), p, design.smallest_p(symmetric=False))
