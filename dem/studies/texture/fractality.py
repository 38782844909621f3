"""The local connected fractal dimension (LCFD): its distribution in a patch, and between sets of patches."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from dem.data.sampling import cut
from dem.features.lcfd import lcfd, slope_weights
from dem.imaging.picture import FlatImage
from dem.runs.cache import Arrays
from dem.statistics.design import Design, means_by
from dem.statistics.difference import difference
from dem.statistics.intervals import Resampling, holm, interval, ratio, standard_error, t_quantile

_BIN_WIDTH = 0.05  # of the histograms that are shown
_STEPS_PER_BIN = 10  # the Kolmogorov-Smirnov (K-S) distance is read from this much finer a histogram
THRESHOLD_FACTORS = (0.7, 1.3)  # on the foreground threshold, to show how much the LCFD depends on it
_COLUMNS_AT_ONCE = 64  # saves memory, since averaging copies the columns in double precision
_FOREGROUND, _MOMENTS, _HISTOGRAM = 0, slice(1, 5), slice(5, None)  # the columns that `compare` averages


def _foreground_lcfd(image: FlatImage, corners: np.ndarray, size: int, window: int, factor: float) -> list[np.ndarray]:
    """The LCFD of each patch's foreground pixels. Windows read the image around a patch, so its edges add no bias."""
    margin = window // 2
    patches = cut(np.pad(image.foreground(factor), margin), corners, size + 2 * margin)
    return [patch[~np.isnan(patch)].astype(np.float64) for patch in lcfd(patches, window, margin)]


def describe_patches(image: FlatImage, corners: np.ndarray, size: int, window: int) -> Arrays:
    """Each patch's LCFD `histogram` and four raw `moments`, `foreground` fraction, and mean at `other_thresholds`.

    A patch without foreground has NaN for its LCFD.
    """
    values, *others = (_foreground_lcfd(image, corners, size, window, factor) for factor in (1, *THRESHOLD_FACTORS))
    # No slope is steeper than with a single pixel in the small squares and full large ones.
    steepest = np.maximum(slope_weights(window), 0) @ np.log(np.arange(1, window + 1, 2) ** 2)
    steps = _STEPS_PER_BIN * (int(steepest / _BIN_WIDTH) + 2)
    counts = np.array([len(patch) for patch in values])[:, None]
    steps_per_unit = _STEPS_PER_BIN / _BIN_WIDTH
    histograms = [np.bincount((patch * steps_per_unit + 1e-3).astype(int), minlength=steps) for patch in values]
    powers = [(v.sum(), v @ v, (v * v) @ v, (v * v) @ (v * v)) for v in values]
    return {
        "histogram": ratio(np.array(histograms), counts).astype(np.float32),
        "moments": ratio(np.array(powers), counts),
        "foreground": counts[:, 0] / size**2,
        "other_thresholds": np.array([[v.mean() if len(v) else np.nan for v in other] for other in others]).T,
    }


@dataclass(frozen=True)
class Comparison:
    """The LCFD of several categories of patches.

    Attributes:
        histograms: A row for each category and bin: the mean `share` of the foreground, with its interval.
        summary: A row a category.
        pairs: A row for each pair of categories.
    """

    histograms: pd.DataFrame
    summary: pd.DataFrame
    pairs: pd.DataFrame


def compare(
    patches: Arrays,
    image: np.ndarray,
    category: np.ndarray,
    names: list[str],
    design: Design,
    resampling: Resampling,
    are_variants: bool = False,
    paper_ks: bool = False,
    control: str | None = None,
) -> Comparison:
    """Compare the LCFD of categories of patches: variants or clusters. Intervals are bootstrapped over units.

    `patches` is from `describe_patches`, and `image` and `category` have a code for each patch. In a variant, units
    weigh equally, and so do the droplets of a unit. In a cluster, patches do, so that one stray patch does not count
    as much as a whole unit. Clusters get no p, since they are made from the very pixels that are compared.
    """
    crossed = design.crossed()
    weights = resampling.weights(crossed)
    by_image, means, strata, rows = [], [], [], []
    for code, name in enumerate(names):
        in_category = (category == code) & (patches["foreground"] > 0)
        columns = np.column_stack([patches[field][in_category] for field in ("foreground", "moments", "histogram")])
        by_image.append(image_means(columns, image[in_category], len(design.groups)))
        mass = np.bincount(image[in_category], minlength=len(by_image[-1])).astype(float)
        counts = {"name": name, "patches": int((category == code).sum()), "units": np.count_nonzero(design.sums(mass))}
        if are_variants:
            units, mass = crossed.means(by_image[-1]), crossed.sums(mass) > 0
        else:
            units, mass = crossed.sums(by_image[-1] * mass[:, None]), crossed.sums(mass)
        means.append(ratio(weights @ np.nan_to_num(units), (weights @ mass)[:, None]))
        strata.append(crossed.independent(mass))
        statistics = _moment_statistics(means[-1][:, _MOMENTS], strata[-1])
        rows.append(counts | statistics | {"foreground": means[-1][0, _FOREGROUND]})

    # Both are indexed by category, by the estimate and then its resamples, and by LCFD.
    distributions = [mean[:, _HISTOGRAM].cumsum(axis=1) for mean in means]
    bars = np.array([mean[:, _HISTOGRAM].reshape(len(mean), -1, _STEPS_PER_BIN).sum(axis=2) for mean in means])
    last_bin = max(np.flatnonzero(np.nansum(bars[:, 0], axis=0)), default=0)
    bars = bars[..., : last_bin + 1]
    pairs = []
    compared = design.pairs(control) if are_variants else list(combinations(range(len(names)), 2))
    for a, b in compared:
        if not (strata[a] and strata[b]):
            continue
        gaps = distributions[a] - distributions[b]
        pair = {"a": names[a], "b": names[b]} | _ks_distance(gaps, min(strata[a], strata[b]))
        if are_variants:
            cumulative = np.fmax(by_image[a], by_image[b])[:, _HISTOGRAM].cumsum(axis=1)
            test = difference(cumulative, design.between(a, b))
            pair |= {"p": test.p, "smallest_p": test.smallest_p}
        if paper_ks:
            from scipy.stats import ks_2samp

            pair["p_paper"] = ks_2samp(bars[a, 0], bars[b, 0]).pvalue
        pairs.append(pair)
    table = pd.DataFrame(pairs)
    if "p" in table:
        table["p_holm"] = holm(table.p.to_numpy())
    histograms = map(_histogram, names, bars, strata)
    return Comparison(pd.concat(histograms, ignore_index=True), pd.DataFrame(rows), table)


def _histogram(name: str, shares: np.ndarray, strata: float) -> pd.DataFrame:
    low, high = np.transpose([interval(estimates, strata) for estimates in shares.T]).clip(0, 1)
    edges = (_BIN_WIDTH * np.arange(shares.shape[1] + 1)).round(9)
    return pd.DataFrame(
        {"name": name, "lcfd_from": edges[:-1], "lcfd_to": edges[1:], "share": shares[0], "low": low, "high": high}
    )


def image_means(values: np.ndarray, image: np.ndarray, count: int) -> np.ndarray:
    """The mean of the patches' `values` for each of `count` images; NaN for an image with none."""
    columns = values if values.ndim == 2 else values[:, None]
    means = np.full((count, columns.shape[1]), np.nan, np.float32 if values.dtype == np.float32 else float)
    for first in range(0, columns.shape[1], _COLUMNS_AT_ONCE):
        part = np.s_[first : first + _COLUMNS_AT_ONCE]
        known = means_by(image, columns[:, part])
        means[: len(known), part] = known
    return means.reshape(count, *values.shape[1:])


def _moment_statistics(moments: np.ndarray, strata: float) -> dict[str, float]:
    m1, m2, m3, m4 = moments[0]
    variance = m2 - m1**2 if m2 - m1**2 > 1e-12 else np.nan
    low, high = interval(moments[:, 0], strata)
    return {
        "mean": m1,
        "se": standard_error(moments[:, 0]) if strata > 1 else np.nan,
        "low": low,
        "high": high,
        "skewness": (m3 - 3 * m1 * m2 + 2 * m1**3) / variance**1.5,
        "kurtosis": (m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4) / variance**2 - 3,
    }


def _ks_distance(gaps: np.ndarray, strata: float) -> dict[str, float | str]:
    """The K-S distance D with its interval, from the gap between two distribution functions and its resamples.

    Noise alone makes the largest gap positive, so the interval rests on the largest error, not on the spread of D.
    """
    distance = np.abs(gaps[0]).max()
    errors = np.abs(gaps[1:] - gaps[0]).max(axis=1)
    half_width = t_quantile(strata) * np.sqrt(np.nanmean(errors**2))
    return {"D": distance, "low": np.maximum(distance - half_width, 0), "high": np.minimum(distance + half_width, 1)}
