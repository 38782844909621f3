"""Histograms of local binary patterns (Ojala et al. 2002), numbered as in scikit-image."""

import math
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from dem.features.family import Family
from dem.imaging.arrays import accepts_tensors, as_batch, kernel, popcount
from dem.imaging.picture import Picture, to_grey
from dem.runs.errors import DemError
from dem.runs.threads import in_slices

Method = Literal["uniform", "nri_uniform"]
TOLERANCE = 1e-4  # grey levels: an interpolated neighbour this little below the centre is a tie


class LBP(Family):
    """The `lbp_histogram` of the grey image, resized to a square of `size` pixels a side."""

    kind: str = "lbp"
    size: PositiveInt = 256
    points: int = Field(default=8, ge=3, le=32)
    radius: PositiveFloat = 1
    method: Method = "uniform"

    def columns(self) -> list[str]:
        return [f"lbp_{number}" for number in range(_bin_count(self.points, self.method))]

    def measure(self, picture: Picture) -> np.ndarray:
        return lbp_histogram(to_grey(picture.resized(self.size))[None], self.points, self.radius, self.method)[0]


@accepts_tensors
def lbp_histogram(images: np.ndarray, points: int = 8, radius: float = 1, method: Method = "uniform") -> np.ndarray:
    """The share of pixels with each pattern of neighbours that are at least as bright. Outside is black.

    Args:
        images: uint8 (B, H, W).
        points: How many neighbours are interpolated on a circle, from 3 to 32.
        radius: The radius of that circle, in pixels.
        method: "uniform" counts the set bits of patterns with one run of them: points + 2 bins.
            "nri_uniform" also tells their rotations apart: points (points - 1) + 3 bins.
            All other patterns share the last bin.

    Returns:
        float64 (B, bins), each row summing to 1.

    >>> flat = np.full((1, 10, 10), 7, np.uint8)
    >>> float(lbp_histogram(flat)[0, 8])  # all but the frame have eight ties
    0.64
    """
    images = as_batch(images, "images", np.uint8)
    if method not in ("uniform", "nri_uniform") or not 3 <= points <= 32 or not radius > 0:
        raise DemError(
            "`method` must be 'uniform' or 'nri_uniform', `points` from 3 to 32 and `radius` positive, "
            f"not {method!r}, {points} and {radius}."
        )
    angles = 2 * np.pi * np.arange(points) / points
    offsets = np.round(radius * np.stack([-np.sin(angles), np.cos(angles)], axis=1), 5)
    counts = np.zeros((len(images), _bin_count(points, method)))
    in_slices(lambda part: _count(images[part], offsets, method == "uniform", counts[part]), len(images))
    return counts / (images.shape[1] * images.shape[2])


def _bin_count(points: int, method: Method) -> int:
    return points + 2 if method == "uniform" else points * (points - 1) + 3


@kernel
def _count(images: np.ndarray, offsets: np.ndarray, invariant: bool, counts: np.ndarray) -> None:
    _, height, width = images.shape
    pad = math.ceil(np.abs(offsets).max()) + 1
    padded = np.zeros((height + 2 * pad, width + 2 * pad), np.float32)
    codes = np.empty(width, np.uint32)
    for index in range(len(images)):
        for y in range(height):
            row = padded[y + pad, pad:]
            for x in range(width):
                row[x] = images[index, y, x]
        tallies = np.zeros((4, counts.shape[1]), np.int64)  # four, so that repeated codes do not stall the CPU
        for y in range(height):
            codes[:] = 0
            for point in range(len(offsets)):
                _compare(padded, y + pad, pad, offsets[point, 0], offsets[point, 1], point, codes)
            _to_bins(codes, len(offsets), invariant, counts.shape[1])
            for x in range(width):
                tallies[x & 3, codes[x]] += 1
        counts[index] = tallies.sum(axis=0)


@kernel
def _compare(padded: np.ndarray, y: int, pad: int, dy: float, dx: float, point: int, codes: np.ndarray) -> None:
    """Set the bit `point` where the neighbour at (dy, dx) is not darker than the centre."""
    top, left = math.floor(dy), math.floor(dx)
    down, across, bit = np.float32(dy - top), np.float32(dx - left), np.uint32(1 << point)
    centre, upper, lower = padded[y, pad:], padded[y + top, pad + left :], padded[y + top + 1, pad + left :]
    for x in range(len(codes)):
        above = upper[x] - centre[x] + across * (upper[x + 1] - upper[x])
        below = lower[x] - centre[x] + across * (lower[x + 1] - lower[x])
        codes[x] |= bit if above + down * (below - above) >= np.float32(-TOLERANCE) else np.uint32(0)


@kernel
def _to_bins(codes: np.ndarray, points: int, invariant: bool, bins: int) -> None:
    """Replace each bit pattern in `codes` by its bin. With `invariant`, a pattern's rotations share one bin."""
    for x in range(len(codes)):
        code = codes[x]
        starts = np.uint32(code & ~(code << 1 | code >> (points - 1)))  # where a run of set bits begins
        ones, turn = np.int32(popcount(code)), np.int32(popcount(np.uint32(starts - 1)))
        if invariant or ones == 0:
            number = int(ones)
        else:
            number = bins - 2 if ones == points else int(1 + (ones - 1) * points + (points - turn if turn else 0))
        codes[x] = number if popcount(starts) < 2 else bins - 1
