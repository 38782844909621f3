"""Stage 1 of Acuña et al. (2022): which patches of an image are full of texture."""

import hashlib
import json
import math
from dataclasses import dataclass

import cv2
import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.special import chdtri

from dem.imaging.arrays import kernel
from dem.imaging.picture import FlatImage
from dem.runs.settings import Settings, Share
from dem.runs.shipped import VAQ

# What drops a candidate, in order, and the key that relaxes it.
STEPS = {
    "overlap": "sampling.max_overlap",
    "skewness spread": "sampling.max_skewness_sd",
    "skewness slope": "sampling.max_skewness_slope",
    "blank": "sampling.min_foreground",
    "PCA outlier": "sampling.outlier_quantile",
}
_DEFAULTS = VAQ["sampling"]
_KEPT = -1
_ON_DEPOSIT = 0.8  # of a patch; not all of it, or no patch would show the rim


class PatchSampler(Settings):
    """Draws square patches at random, and keeps those that are full of texture.

    Attributes:
        size: The side of a patch.
        per_image, candidates: The most patches that are kept in an image, and the most that are drawn.
        max_overlap, min_foreground: The share of a patch that another may cover, and that must be deposit.
        max_skewness_sd, max_skewness_slope: Limits on how the skewness changes over its rows and its columns.
        outlier_components, outlier_quantile: The settings of `fit_outliers`. A quantile of 1 turns it off.
    """

    size: int = Field(default=_DEFAULTS["size"], ge=16)
    per_image: PositiveInt = _DEFAULTS["per_image"]
    candidates: PositiveInt = _DEFAULTS["candidates"]
    max_overlap: Share = _DEFAULTS["max_overlap"]
    max_skewness_sd: PositiveFloat = _DEFAULTS["max_skewness_sd"]
    max_skewness_slope: PositiveFloat = _DEFAULTS["max_skewness_slope"]
    min_foreground: Share = _DEFAULTS["min_foreground"]
    outlier_components: PositiveInt = _DEFAULTS["outlier_components"]
    outlier_quantile: Share = _DEFAULTS["outlier_quantile"]

    def sample(self, image: FlatImage, seed: int) -> dict[str, np.ndarray]:
        """Draw candidates until enough are kept.

        Returns:
            `corners`, (N, 2) as y, x; their `thumbnails` for the outlier test; how many each step `dropped`; and the
            corner of the `first_dropped` by each.
        """
        rng = np.random.default_rng([seed, _seed_of(image.pixels)])
        corners = rng.integers(0, np.subtract(image.pixels.shape, self.size - 1), (20 * self.candidates, 2))
        corners = corners[self._allowed(image, corners)][: self.candidates]
        limits = self.max_overlap, self.max_skewness_sd, self.max_skewness_slope, self.min_foreground
        verdicts = _judge(image.pixels, image.threshold, corners, self.size, self.per_image, limits)
        kept = corners[: len(verdicts)][verdicts == _KEPT]
        small = [cv2.resize(p, (16, 16), interpolation=cv2.INTER_AREA) for p in cut(image.pixels, kept, self.size)]
        steps, first = np.unique(verdicts, return_index=True)
        first_dropped = np.zeros((len(STEPS), 2), int)
        first_dropped[steps[steps != _KEPT]] = corners[first[steps != _KEPT]]
        return {
            "corners": kept,
            "first_dropped": first_dropped,
            "thumbnails": np.array(small, np.uint8).reshape(-1, 256),
            "dropped": np.bincount(verdicts[verdicts != _KEPT], minlength=len(STEPS)),
        }

    def _allowed(self, image: FlatImage, corners: np.ndarray) -> np.ndarray:
        """A candidate has its centre in the region, lies mostly on the deposit, and touches nothing left out."""
        (y, x), size, allowed = corners.T, self.size, np.ones(len(corners), bool)
        if image.region is not None:
            allowed &= image.region[y + size // 2, x + size // 2]
        for mask, least in ((image.usable, 1), (image.deposit, _ON_DEPOSIT)):
            if mask is not None:
                sums = cv2.integral(mask.view(np.uint8))
                allowed &= (
                    sums[y + size, x + size] - sums[y, x + size] - sums[y + size, x] + sums[y, x] >= least * size**2
                )
        return allowed

    def fit_outliers(self, thumbnails: np.ndarray) -> "OutlierTest":
        """An outlier's Mahalanobis distance, in the leading principal components, exceeds a quantile of chi-squared."""
        mean = thumbnails.mean(axis=0)
        variances, axes = np.linalg.eigh(np.cov(thumbnails, rowvar=False))
        leading = slice(-self.outlier_components, None)
        whitening = axes[:, leading] / np.sqrt(np.maximum(variances[leading], 1e-6))
        return OutlierTest(mean, whitening, np.array(chdtri(self.outlier_components, 1 - self.outlier_quantile)))


@dataclass(frozen=True)
class OutlierTest:
    mean: np.ndarray
    whitening: np.ndarray
    limit: np.ndarray

    def __call__(self, thumbnails: np.ndarray) -> np.ndarray:
        return np.square((thumbnails - self.mean) @ self.whitening).sum(axis=1) > self.limit


def _seed_of(pixels: np.ndarray) -> int:
    """A seed from the picture alone, so that its name, its format and the other images change none of its patches.

    Stored models rely on this very formula: with another, they would see other patches and predict otherwise.
    """
    description = [[str(pixels.dtype), pixels.shape, hashlib.sha256(pixels.tobytes()).hexdigest()]]
    return int(hashlib.sha256(json.dumps(description).encode()).hexdigest()[:32], 16)


def cut(pixels: np.ndarray, corners: np.ndarray, size: int) -> np.ndarray:
    """The squares with these top left corners, (N, size, size)."""
    return np.lib.stride_tricks.sliding_window_view(pixels, (size, size))[corners[:, 0], corners[:, 1]]


@kernel
def _judge(
    pixels: np.ndarray, threshold: int, corners: np.ndarray, size: int, wanted: int, limits: tuple[float, ...]
) -> np.ndarray:
    """For each candidate that is looked at, the index of the step that drops it, or `_KEPT`."""
    max_overlap, max_sd, max_slope, min_foreground = limits
    verdicts, kept, count = np.zeros(len(corners), np.int64), np.empty((wanted, 2), np.int64), 0
    for index, (y, x) in enumerate(corners):
        overlap = 0
        for other_y, other_x in kept[:count]:
            overlap = max(overlap, max(size - abs(y - other_y), 0) * max(size - abs(x - other_x), 0))
        if overlap > max_overlap * size * size:
            continue
        patch = pixels[y : y + size, x : x + size].copy()
        rows, columns = skewness_profile(patch.T.copy()), skewness_profile(patch)
        if max(rows.std(), columns.std()) >= max_sd:
            verdicts[index] = 1
        elif max(_tilt(rows), _tilt(columns)) >= max_slope:
            verdicts[index] = 2
        elif (patch > threshold).sum() < min_foreground * patch.size:
            verdicts[index] = 3
        else:
            verdicts[index], kept[count] = _KEPT, corners[index]
            count += 1
            if count == wanted:
                return verdicts[: index + 1]
    return verdicts


@kernel
def skewness_profile(patch: np.ndarray) -> np.ndarray:
    """The skewness of each column; 0 for a constant one."""
    n, width = patch.shape
    sums, squares, cubes = np.zeros(width), np.zeros(width), np.zeros(width)
    for y in range(n):
        for x in range(width):
            value = np.float64(patch[y, x])
            sums[x] += value
            squares[x] += value * value
            cubes[x] += value * value * value
    spread = n * squares - sums**2  # n^2 times the variance, and exact
    third = n * n * cubes - 3 * n * sums * squares + 2 * sums**3
    return np.where(spread > 0, third / (spread * np.sqrt(spread)), 0.0)


@kernel
def _tilt(profile: np.ndarray) -> float:
    """The angle of the fitted line, in degrees."""
    position = np.arange(len(profile)) - (len(profile) - 1) / 2
    return abs(math.degrees(math.atan((position * profile).sum() / (position * position).sum())))
