"""Features of the grey-level co-occurrence matrix (Haralick 1973), as scikit-image defines them."""

import math
from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
from pydantic import Field, PositiveInt

from dem.features.family import Family
from dem.imaging.arrays import accepts_tensors, as_batch, kernel, reordering_kernel
from dem.imaging.picture import Picture
from dem.runs.errors import DemError
from dem.runs.threads import in_slices

ANGLES = (0, 45, 90, 135)
Property = Literal["contrast", "correlation", "energy", "homogeneity", "asm", "entropy"]
PROPERTIES: tuple[Property, ...] = get_args(Property)
_OUTSIDE = 255 * 256 + 255  # pairs outside the mask are counted in this cell, which no real pair can reach


class GLCM(Family):
    """The co-occurrence features of `glcm_features`, measured after background subtraction.

    Attributes:
        by_angle: The four angles are kept apart, not averaged.
    """

    kind: str = "glcm"
    distances: tuple[PositiveInt, ...] = Field(default=(1,), min_length=1)
    properties: tuple[Property, ...] = Field(default=PROPERTIES, min_length=1)
    by_angle: bool = False

    def columns(self) -> list[str]:
        angles = [f"_{angle}" for angle in ANGLES] if self.by_angle else [""]
        return [f"glcm_{name}_d{d}{angle}" for d in self.distances for name in self.properties for angle in angles]

    def measure(self, picture: Picture) -> np.ndarray:
        pixels = picture.flat.pixels
        values = np.full((len(self.distances), len(self.properties) * len(ANGLES)), np.nan)
        for row, distance in enumerate(self.distances):
            if distance < min(pixels.shape):
                values[row] = glcm_features(pixels[None], distance, self.properties, picture.region)
        return values.ravel() if self.by_angle else values.reshape(-1, len(ANGLES)).mean(axis=1)


@accepts_tensors
def glcm_features(
    patches: np.ndarray, distance: int = 1, properties: Sequence[str] = PROPERTIES[:4], mask: np.ndarray | None = None
) -> np.ndarray:
    """Properties of the symmetric, normalised 256 x 256 matrix P, at four angles.

    At distance 1 the offsets (dy, dx) are (0, 1), (1, 1), (1, 0) and (1, -1), with y pointing down.

    - contrast: sum of P (i - j)^2
    - correlation: of i and j under P; 1 for a flat patch
    - homogeneity: sum of P / (1 + (i - j)^2)
    - asm: sum of P^2; energy: its square root
    - entropy: -sum of P ln P

    Args:
        patches: uint8 (B, H, W).
        distance: The length of the offsets, whose components are rounded.
        properties: Which of the above, in the order wanted.
        mask: bool (H, W). Only pairs inside it count; the result is NaN if there are none.

    Returns:
        float64 (B, 4 x properties): the first property at 0, 45, 90 and 135 degrees, then the second, ...

    >>> stripes = np.tile(np.uint8([0, 3]), (1, 4, 2))
    >>> glcm_features(stripes, properties=["contrast"]).tolist()
    [[9.0, 9.0, 0.0, 9.0]]
    """
    patches = as_batch(patches, "patches", np.uint8)
    if not 0 < distance < min(patches.shape[1:]):
        raise DemError(f"`distance` must be positive and less than the sides {patches.shape[1:]}, not {distance}.")
    if not set(properties) <= set(PROPERTIES):
        raise DemError(f"`properties` must be among {PROPERTIES}, not {properties}.")
    if mask is not None and (mask := np.ascontiguousarray(mask, bool)).shape != patches.shape[1:]:
        raise DemError(f"`mask` must have the shape {patches.shape[1:]} of a patch, not {mask.shape}.")
    diagonal = round(distance / math.sqrt(2))
    offsets = np.array([(0, distance), (diagonal, diagonal), (distance, 0), (diagonal, -diagonal)])
    result = np.empty((len(patches), len(PROPERTIES), len(ANGLES)))
    in_slices(lambda part: _measure(patches[part], mask, offsets, "entropy" in properties, result[part]), len(patches))
    chosen = result[:, [PROPERTIES.index(name) for name in properties]]
    return chosen.reshape(len(patches), len(properties) * len(ANGLES))


@kernel
def _measure(
    patches: np.ndarray, mask: np.ndarray | None, offsets: np.ndarray, with_entropy: bool, result: np.ndarray
) -> None:
    # Pairs are counted by (difference, lower level): the matrix is symmetric, and its busy band stays in cache.
    counts = np.zeros((256, 256), np.int32)
    for index in range(len(patches)):
        for angle in range(len(offsets)):
            pairs, band = _count_pairs(patches[index], mask, offsets[angle, 0], offsets[angle, 1], counts.reshape(-1))
            _summarise(counts[:band], pairs, with_entropy, result[index, :, angle])


@kernel
def _count_pairs(patch: np.ndarray, mask: np.ndarray | None, dy: int, dx: int, counts: np.ndarray) -> tuple[int, int]:
    """Add the pixel pairs at offset (dy, dx) to `counts`. Returns their number, and their largest difference + 1."""
    height, width = patch.shape[0] - dy, patch.shape[1] - abs(dx)
    cells = np.empty(width, np.uint16)
    highest = np.uint16(0)
    for y in range(height):
        here, there = patch[y, max(-dx, 0) :], patch[y + dy, max(dx, 0) :]
        for x in range(width):
            low, high = min(here[x], there[x]), max(here[x], there[x])
            cells[x] = np.uint16(np.uint8(high - low)) << 8 | low
            highest = max(highest, cells[x])
        if mask is not None:
            here, there = mask[y, max(-dx, 0) :], mask[y + dy, max(dx, 0) :]
            for x in range(width):
                cells[x] = cells[x] if here[x] & there[x] else _OUTSIDE
        for x in range(width):
            counts[cells[x]] += 1
    pairs, counts[_OUTSIDE] = height * width - counts[_OUTSIDE], 0
    return pairs, int(highest >> 8) + 1


@reordering_kernel  # whole numbers add up alike in any order
def _summarise(counts: np.ndarray, pairs: int, with_entropy: bool, out: np.ndarray) -> None:
    """Write the properties in the order of `PROPERTIES`, and clear `counts` for the next use."""
    contrast = homogeneity = asm = entropy = levels = products = 0.0
    for difference in range(len(counts)):
        row = counts[difference, : 256 - difference]
        cells = 2 if difference else 1  # (i, j) and (j, i) of the full matrix share one count
        if with_entropy:
            for count in row:
                if count:
                    entropy -= count * math.log(count / (cells * pairs))
        total = squares = lows = low_squares = 0.0
        for low in range(len(row)):
            count, level = np.float64(row[low]), np.float64(np.int32(low))
            total += count
            squares += count * count
            lows += count * level
            low_squares += count * level * level
            row[low] = 0
        contrast += total * difference**2
        homogeneity += total / (1 + difference**2)
        asm += squares / cells
        levels += lows + total * difference / 2
        products += low_squares + lows * difference
    variance = (products + contrast / 2) / pairs - (levels / pairs) ** 2
    out[0] = contrast / pairs
    out[1] = 1 - out[0] / (2 * variance) if contrast or not pairs else 1
    out[4] = asm / pairs / pairs
    out[2] = math.sqrt(out[4])
    out[3] = homogeneity / pairs
    out[5] = entropy / pairs
