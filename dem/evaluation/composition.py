"""Which clusters the variants are made of, and how well held-out patches give their variant away."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtr

from dem.evaluation.design import Design
from dem.evaluation.fractality import image_means
from dem.evaluation.statistics import Resampling, ratio, share_interval, standard_error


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
    design = design.crossed()
    weights, units, rows = resampling.weights(design), design.means(by_image), []
    for label, members in zip(design.labels, design.members(), strict=True):
        means = ratio(weights * members @ units, (weights @ members)[:, None])
        droplets = int(members[design.unit].sum())
        for name, estimates in zip(names, means.T, strict=True):
            share, error = estimates[0], standard_error(estimates)
            low, high = share_interval(share, error, members, design, np.inf) if droplets else (np.nan, np.nan)
            rows.append({"label": label, "droplets": droplets, "name": name, "share": share, "low": low, "high": high})
    return pd.DataFrame(rows)


def accuracy(predicted: np.ndarray, image: np.ndarray, design: Design, resampling: Resampling) -> Accuracy:
    """The share of items whose predicted label is their image's, tested on units and bootstrapped over strata."""
    design = design.among(image)
    votes = np.zeros((len(design.groups), len(design.labels)))
    np.add.at(votes, (image, predicted), 1)
    unit_votes = design.sums(votes)
    right, totals = unit_votes[np.arange(len(design)), design.label], unit_votes.sum(axis=1)
    weights = resampling.weights(design, by_label=False)
    estimates = weights @ right / (weights @ totals)
    low, high = share_interval(estimates[0], standard_error(estimates), totals, design, len(predicted))
    p = _above_chance(ratio(votes, votes.sum(axis=1, keepdims=True)), design, resampling)
    return Accuracy(estimates[0], low, high, 1 / len(design.labels), p, design.smallest_p(symmetric=False))


def _above_chance(by_image: np.ndarray, design: Design, resampling: Resampling) -> float:
    """The one-sided test that units get their own label more often than the others in their block get it.

    The gain is studentised as in Welch's test, and must also exceed what the droplets' own spread would give.

    Args:
        by_image: (images, labels): the share of each image's items that got each label.
    """
    rates = design.centred(by_image)
    mix = (design.counts / design.counts.sum(axis=1, keepdims=True))[design.block]
    gains = rates - (rates * mix).sum(axis=1, keepdims=True)
    sizes = design.counts.sum(axis=0)
    freedom = np.maximum(sizes - 1, 1)

    def statistic(labels: np.ndarray) -> np.ndarray:
        members = labels[..., None] == np.arange(len(sizes))
        sums, squares = (np.einsum("pul,ul->pl", members, powers) for powers in (gains, gains**2))
        # A label with one unit shows no spread, so its whole gain counts as noise.
        variances = np.where(sizes > 1, (sizes * squares - sums**2) / freedom, squares).clip(1e-12)
        total = variances.sum(axis=1)
        return stdtr(total**2 / (variances**2 / freedom).sum(axis=1), -sums.sum(axis=1) / np.sqrt(total))

    observed = statistic(design.label[None]) * (1 + 1e-9)
    extreme = [statistic(design.label[deals]) <= observed for deals in resampling.deals(design, gains.size)]
    p = max(float(np.concatenate(extreme).mean()), design.smallest_p(symmetric=False))

    droplets = np.bincount(design.unit)
    if not (within := (droplets - 1).sum()):
        return p
    deviations = by_image[design.images] - design.means(by_image)[design.unit]
    contrasts = np.eye(len(sizes))[design.label] - mix
    variance = np.einsum("ul,lm,um,u", contrasts, deviations.T @ deviations / within, contrasts, 1 / droplets)
    return max(p, stdtr(within, -(contrasts * rates).sum() / np.sqrt(variance + 1e-12)))
