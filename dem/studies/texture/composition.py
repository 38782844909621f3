"""Which clusters the variants are made of, and how well held-out patches give their variant away."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtr

from dem.statistics.design import Design, centred_within, means_by, renumbered, sums_by
from dem.statistics.intervals import Resampling, ratio, share_interval, standard_error


@dataclass(frozen=True)
class Accuracy:
    """The `share` of right answers with its 95% interval, and the `p` of its being above `chance`."""

    share: float
    low: float
    high: float
    chance: float
    p: float | None
    can_tell: bool

    def untested(self) -> "Accuracy":
        """Drop the interval and the test, for a split that cut through units and so is no evidence."""
        return Accuracy(self.share, np.nan, np.nan, self.chance, None, can_tell=False)


def composition(by_image: np.ndarray, names: list[str], design: Design, resampling: Resampling) -> pd.DataFrame:
    """A row for each variant and category: the mean share over units, with its interval."""
    design = design.crossed()
    weights, units, rows = resampling.weights(design), design.means(by_image), []
    for label, members in zip(design.labels, design.members(), strict=True):
        means = ratio(weights * members @ units, (weights @ members)[:, None])
        droplets = design.between(design.labels.index(label)).droplets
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
    p = _above_chance(ratio(votes, votes.sum(axis=1, keepdims=True)), design.tested) if design.can_tell else 1
    return Accuracy(estimates[0], low, high, 1 / len(design.labels), p, design.can_tell)


def _above_chance(by_image: np.ndarray, design: Design) -> float:
    """The one-sided t-test that units get their own label more often than the others in their block get it.

    Shares of right answers often agree exactly, so the gain must also exceed what the droplets' spread would give.

    Args:
        by_image: (images, labels): the share of each image's items that got each label.
    """
    label_shares = (design.counts / design.counts.sum(axis=1, keepdims=True))[design.block]
    contrasts = design.members().T - label_shares
    gains = (contrasts * design.centred(by_image)).sum(axis=1)

    # Welch's test of independent samples: one for each label's lone units, and one of the days or groups with several.
    _, first, stratum = np.unique(design.stratum, return_index=True, return_inverse=True)
    is_lone = np.bincount(stratum) == 1
    sample = renumbered(np.where(is_lone, design.label[first], -1))
    stratum_gains, sizes = sums_by(stratum, gains), np.bincount(sample)
    centres = np.where(sizes > 1, means_by(sample, stratum_gains), 0)  # a sample of one counts as noise altogether
    freedoms = np.maximum(sizes - 1, 1)
    variances = sums_by(sample, np.square(stratum_gains - centres[sample])) * sizes / freedoms + 1e-12
    freedom = variances.sum() ** 2 / (variances**2 / freedoms).sum()
    p_of_units = stdtr(freedom, -gains.sum() / np.sqrt(variances.sum()))

    # The same gain, against the spread of the droplets within their blocks.
    deviations = centred_within(design.block[design.droplet_unit], design.of_droplets(by_image))
    droplet_freedom = len(deviations) - len(design.counts)
    covariance = deviations.T @ deviations / droplet_freedom
    variance = np.einsum("ul,lm,um,u", contrasts, covariance, contrasts, design.noise_kept())
    return float(max(p_of_units, stdtr(droplet_freedom, -gains.sum() / np.sqrt(variance + 1e-12))))
