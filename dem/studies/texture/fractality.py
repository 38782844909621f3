"""LCFD distributions: of a patch, of a set of patches, and how far two sets lie apart."""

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
from dem.statistics.intervals import Resampling, holm, interval, ratio, standard_error, student

BIN = 0.05  # of the histograms that are shown
FINE = 10  # K-S reads the distribution in this many steps a bin
THRESHOLD_FACTORS = (0.7, 1.3)
_COLUMNS_AT_ONCE = 64  # averaging copies them in double precision


def lcfd_of_patches(image: FlatImage, corners: np.ndarray, size: int, window: int, factor: float = 1) -> np.ndarray:
    """(N, size, size). Windows read the image around a patch, so its edges add no bias."""
    margin = window // 2
    return lcfd(cut(np.pad(image.foreground(factor), margin), corners, size + 2 * margin), window, margin)


def describe_patches(image: FlatImage, corners: np.ndarray, size: int, window: int) -> Arrays:
    """For each patch: its LCFD `histogram` and first four `moments`, its `foreground` fraction, and its mean LCFD
    at `other_thresholds`. A patch without foreground has NaN for LCFD."""
    values, *others = (
        [patch[~np.isnan(patch)].astype(np.float64) for patch in lcfd_of_patches(image, corners, size, window, factor)]
        for factor in (1, *THRESHOLD_FACTORS)
    )
    # No slope is steeper than with a single pixel in the small squares and full large ones.
    steepest = np.maximum(slope_weights(window), 0) @ np.log(np.arange(1, window + 1, 2) ** 2)
    steps = FINE * (int(steepest / BIN) + 2)
    counts = np.array([len(some) for some in values])[:, None]
    histograms = [np.bincount((some * (FINE / BIN) + 1e-3).astype(int), minlength=steps) for some in values]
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
    """Compare the LCFD of the patches' categories. Intervals are bootstrapped over units.

    In a variant, units weigh equally, and so do the droplets of a unit. In a cluster, patches do: one stray patch
    must not count as much as a whole unit. Clusters get no p, being made from the very pixels that are compared.
    """
    cells = design.crossed()
    weights = resampling.weights(cells)
    by_image, means, strata, rows = [], [], [], []
    for code, name in enumerate(names):
        mine = (category == code) & (patches["foreground"] > 0)
        columns = np.column_stack([patches[field][mine] for field in ("foreground", "moments", "histogram")])
        by_image.append(image_means(columns, image[mine], len(design.groups)))
        mass = np.bincount(image[mine], minlength=len(by_image[-1])).astype(float)
        counts = {"name": name, "patches": int((category == code).sum()), "units": np.count_nonzero(design.sums(mass))}
        if are_variants:
            units, mass = cells.means(by_image[-1]), cells.sums(mass) > 0
        else:
            units, mass = cells.sums(by_image[-1] * mass[:, None]), cells.sums(mass)
        means.append(ratio(weights @ np.nan_to_num(units), (weights @ mass)[:, None]))
        strata.append(cells.independent(mass))
        rows.append(counts | _statistics(means[-1][:, 1:5], strata[-1]) | {"foreground": means[-1][0, 0]})

    fine = np.array([mean[0, 5:] for mean in means])
    bars = fine.reshape(len(names), -1, FINE).sum(axis=2)
    bars = bars[:, : max(np.flatnonzero(np.nansum(bars, axis=0)), default=0) + 1]
    distributions = [mean[:, 5:].cumsum(axis=1) for mean in means]
    pairs = []
    compared = design.pairs(control) if are_variants else list(combinations(range(len(names)), 2))
    for a, b in compared:
        if not (strata[a] and strata[b]):
            continue
        gaps = distributions[a] - distributions[b]
        pair = {"a": names[a], "b": names[b]} | _distance(gaps, min(strata[a], strata[b]))
        if are_variants:
            cumulative = np.fmax(by_image[a], by_image[b])[:, 5:].cumsum(axis=1)
            test = difference(cumulative, design.between(a, b))
            pair |= {"p": test.p, "smallest_p": test.smallest_p}
        if paper_ks:
            from scipy.stats import ks_2samp

            pair["p_paper"] = ks_2samp(bars[a], bars[b]).pvalue
        pairs.append(pair)
    table = pd.DataFrame(pairs)
    if "p" in table:
        table["p_holm"] = holm(table.p.to_numpy())
    histograms = [_histogram(*category, bars.shape[1]) for category in zip(names, means, strata, strict=True)]
    return Comparison(pd.concat(histograms, ignore_index=True), pd.DataFrame(rows), table)


def _histogram(name: str, means: np.ndarray, strata: float, bins: int) -> pd.DataFrame:
    shares = means[:, 5 : 5 + bins * FINE].reshape(len(means), bins, FINE).sum(axis=2)
    low, high = np.transpose([interval(estimates, strata) for estimates in shares.T]).clip(0, 1)
    edges = (BIN * np.arange(bins + 1)).round(9)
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


def _statistics(moments: np.ndarray, strata: float) -> dict[str, float]:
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


def _distance(gaps: np.ndarray, strata: float) -> dict[str, float | str]:
    """The K-S distance, from the gap between two distribution functions and then its resamples.

    Noise alone makes the largest gap positive, so the interval rests on the largest error, not on the spread of D.
    """
    distance = np.abs(gaps[0]).max()
    errors = np.abs(gaps[1:] - gaps[0]).max(axis=1)
    half = student(strata) * np.sqrt(np.nanmean(errors**2))
    return {"D": distance, "low": np.maximum(distance - half, 0), "high": np.minimum(distance + half, 1)}
