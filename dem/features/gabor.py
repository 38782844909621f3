"""Feature families from Gabor functions."""

from functools import cache
from itertools import product
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field, PositiveInt

from dem.features.family import Family, NetworkFamily
from dem.imaging.picture import Picture, to_grey

if TYPE_CHECKING:
    from torch import nn


class Gabor(NetworkFamily):
    """The mean and deviation of each magnitude of a `GaborBank`.

    Attributes:
        size: The side to which pictures are resized; None leaves them as they are.
        quadrants: Each is filtered and measured by itself (Kim et al. 2012).
        stride: With 2, every second row and column of the magnitudes counts, which takes a third of the time.
    """

    kind: str = "gabor"
    size: int | None = Field(default=256, ge=16, multiple_of=2)
    scales: int = Field(default=4, ge=2)
    orientations: int = Field(default=6, ge=2)
    quadrants: bool = True
    stride: Literal[1, 2] = 1

    def columns(self) -> list[str]:
        parts = [f"gabor_q{quadrant}" for quadrant in range(4)] if self.quadrants else ["gabor"]
        filters = [f"s{scale}_o{orientation}" for scale, orientation in np.ndindex(self.scales, self.orientations)]
        return ["_".join(words) for words in product(parts, filters, ("mean", "sd"))]

    def measure(self, picture: Picture) -> np.ndarray:
        return to_grey(picture.resized(self.size) if self.size else picture.shown)

    def network(self) -> "nn.Module":
        from dem.nn.gabor_bank import GaborBank, MagnitudeStatistics

        return MagnitudeStatistics(
            GaborBank(self.scales, self.orientations, self.stride), cuts=2 if self.quadrants else 1
        )


class CentredGabor(Family):
    """The magnitude of one inner product of the image with each centred Gabor function (Gorr et al. 2014)."""

    kind: str = "gabor_centred"
    size: PositiveInt = 150
    scales: int = Field(default=8, ge=1, le=30)
    orientations: PositiveInt = 8

    def columns(self) -> list[str]:
        return [f"centred_m{m + 1}_o{k}" for m, k in np.ndindex(self.scales, self.orientations)]

    def measure(self, picture: Picture) -> np.ndarray:
        functions = _centred_functions(self.size, self.scales, self.orientations)
        return np.hypot(*np.einsum("pfi,i->pf", functions, to_grey(picture.resized(self.size)).ravel() / 255))


@cache
def _centred_functions(size: int, scales: int, orientations: int) -> np.ndarray:
    """(real and imaginary part, function, pixel)."""
    wavelength, aspect = 2, 0.5
    sigma = 0.56 * wavelength
    y, x = np.mgrid[:size, :size].reshape(2, -1) - (size - 1) / 2
    dilation = 2.0 ** np.arange(1, scales + 1)[:, None, None]
    angle = np.pi * np.arange(orientations)[:, None] / orientations
    along, across = (
        (x * np.cos(angle) + y * np.sin(angle)) / dilation,
        (y * np.cos(angle) - x * np.sin(angle)) / dilation,
    )
    envelope = np.exp(-(along**2 + (aspect * across) ** 2) / (2 * sigma**2)) / dilation**2
    phase = 2 * np.pi * along / wavelength
    return np.stack([envelope * np.cos(phase), envelope * np.sin(phase)]).reshape(2, -1, size * size)
