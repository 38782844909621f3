"""The bootstrap, confidence intervals and Holm's adjustment, which all studies share."""

import numpy as np
from pydantic import Field, NonNegativeInt
from scipy.special import ndtri, stdtrit

from dem.runs.settings import Settings
from dem.statistics.design import ALPHA, Design, effective_count

_Z = ndtri(1 - ALPHA / 2)


class Resampling(Settings):
    """The settings of the random draws that adjust p-values and give intervals.

    Attributes:
        permutations: The number of random rotations that adjust p over many measurements.
        resamples: The number of bootstrap resamples.
    """

    permutations: int = Field(default=9999, ge=99)
    resamples: int = Field(default=1000, ge=50)
    seed: NonNegativeInt = 0

    def weights(self, design: Design, by_label: bool = True) -> np.ndarray:
        """(1 + resamples, units): a row of ones for the estimate, and then each unit's weight in each resample.

        The units of a stratum are drawn together. A resample has one stratum fewer than the data (Rao and Wu 1988),
        since the plain bootstrap understates the spread of a few strata.

        Args:
            by_label: Strata of a single label are drawn among those of that label.
        """
        has_several_labels = np.bincount(np.unique([design.stratum, design.label], axis=1)[0])[design.stratum] > 1
        pool = np.where(by_label & ~has_several_labels, design.label, -1)
        weights, rng = np.ones((1 + self.resamples, len(design))), np.random.default_rng(self.seed)
        for code in np.unique(pool):
            weights[1:, pool == code] = self._draw(design.stratum[pool == code], rng)
        if design.unit_across is not None:  # crossed factors are drawn each by itself (Owen 2007)
            weights[1:] *= self._draw(design.unit_across, rng)
        return weights

    def _draw(self, levels: np.ndarray, rng: np.random.Generator) -> np.ndarray | float:
        distinct, place = np.unique(levels, return_inverse=True)
        if (count := len(distinct)) < 2:
            return 1
        return rng.multinomial(count - 1, np.full(count, 1 / count), self.resamples)[:, place] * count / (count - 1)


def standard_error(estimates: np.ndarray) -> float:
    """The bootstrap's standard error. `estimates` holds the estimate and then its resamples."""
    draws = estimates[1:][np.isfinite(estimates[1:])]
    return float(draws.std()) if len(draws) else np.nan


def t_quantile(strata: float) -> float:
    """The half-width of a 95% interval in standard errors. One stratum shows no spread, and gives NaN."""
    return stdtrit(max(strata - 1, 1), 1 - ALPHA / 2) if strata > 1 + 1e-9 else np.nan


def interval(estimates: np.ndarray, strata: float) -> tuple[float, float]:
    """A 95% interval: Student's t times the bootstrap's standard error. Percentiles cover too little for few units."""
    half_width = standard_error(estimates) * t_quantile(strata)
    return estimates[0] - half_width, estimates[0] + half_width


def share_interval(
    share: float, error: float, weights: np.ndarray, design: Design, items: float, inflation: float = 1
) -> tuple[float, float]:
    """Wilson's 95% interval of a `share`, with the effective sample size that its standard `error` implies.

    Unlike `interval`, it stays between 0 and 1, and does not vanish where every unit agrees.

    Args:
        weights: The weight of each unit in the share.
        items: The number of things that were counted, which caps the sample size.
        inflation: A factor on the variance.
    """
    strata, units = design.independent(weights), effective_count(weights)
    # A nearly perfect share says little of how a bad unit would look, so it is taken to be wrong throughout.
    variance, doubt = share * (1 - share), 1 / (2 * units)
    z2_over_n = ((t_quantile(strata) * error) ** 2 + doubt * _Z**2 / units) / (variance + doubt)
    z2_over_n = inflation * np.fmin(np.maximum(z2_over_n, _Z**2 / items), _Z**2 / strata)
    half_width = np.sqrt(z2_over_n * max(variance, 0) + z2_over_n**2 / 4)
    low, high = (share + z2_over_n / 2 + np.array([-half_width, half_width])) / (1 + z2_over_n)
    return float(np.clip(low, 0, share)), float(np.clip(high, share, 1))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's adjustment of p-values for multiple tests. NaNs are not counted."""
    p_values = np.asarray(p_values, float)
    order = np.argsort(p_values)
    adjusted = np.empty_like(p_values)
    factors = np.isfinite(p_values).sum() - np.arange(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * factors), 1)
    return adjusted


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide, with NaN where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)
