"""What every format reader returns, with shared helpers for stacks, size limits and optional libraries."""

import math
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from dem.io.formats.units import UNKNOWN
from dem.runs.errors import DemError

MAX_MEGAPIXELS = 80


class UnusableImage(DemError):
    """A file that cannot be used as one image, for instance because it is too large."""


class UnreadableImage(UnusableImage):
    """A file that cannot be decoded, or is no image at all."""


class Stack(UnusableImage):
    """A file of several planes along these `axes`, of which none was picked."""

    def __init__(self, path: Path, axes: dict[str, int]) -> None:
        self.axes = {name: size for name, size in axes.items() if size > 1}
        shape, last = ", ".join(f"{name}: {size}" for name, size in self.axes.items()), math.prod(axes.values()) - 1
        super().__init__(f"{path} is a stack ({shape}): pick a plane with data.plane=N, from 0 to {last}")


@dataclass(frozen=True)
class Photograph:
    """One picture of a file.

    Attributes:
        pixels: (H, W) or (H, W, 3): the values, in the file's depth.
        pixel_um: The width and height of a pixel; NaN if the file does not say.
        quality: The quality of lossy compression, on JPEG's scale up to 100; NaN for a lossless file.
        known: False where the file marks a pixel as outside the picture, such as a data bar or a transparent part.
        through_lut: The pixels as ImageJ's look-up table shows them, if there is one.
    """

    pixels: np.ndarray
    pixel_um: tuple[float, float] = UNKNOWN
    quality: float = np.nan
    known: np.ndarray | None = None
    through_lut: np.ndarray | None = None

    def upright(self, orientation: int) -> "Photograph":
        """Undo an EXIF orientation, 1 to 8."""

        def turned(array: np.ndarray) -> np.ndarray:
            array = array.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else array
            array = array[:, ::-1] if orientation in (2, 3, 6, 7) else array
            return array[::-1] if orientation in (3, 4, 7, 8) else array

        arrays: Any = {name: turned(array) for name, array in vars(self).items() if isinstance(array, np.ndarray)}
        pixel_um = self.pixel_um[::-1] if orientation in (5, 6, 7, 8) else self.pixel_um
        return replace(self, pixel_um=pixel_um, **arrays)


def mask_if_partial(known: np.ndarray) -> np.ndarray | None:
    """Return the mask, or None if it is all true or all false. Some programs write an alpha channel of zeros."""
    return known if known.any() and not known.all() else None


def plane_index(path: Path, axes: dict[str, int], plane: int | None) -> int:
    count = math.prod(axes.values())
    if count == 1:
        return 0
    if plane is None or not 0 <= plane < count:
        raise Stack(path, axes)
    return plane


def plane_position(path: Path, axes: dict[str, int], plane: int | None) -> dict[str, int]:
    """The position of `plane` along each of the `axes`, of which the last runs fastest."""
    place = np.unravel_index(plane_index(path, axes, plane), list(axes.values()))
    return dict(zip(axes, map(int, place), strict=True))


def check_size(path: Path, height: int, width: int) -> None:
    if height * width > MAX_MEGAPIXELS * 1e6:
        raise too_large(path)


def too_large(path: Path) -> DemError:
    return UnusableImage(f"{path} is above the limit of {MAX_MEGAPIXELS} megapixels: crop or reduce it")


def import_extra(module: str, path: Path) -> ModuleType:
    """Import an optional library that the file at `path` needs, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise UnusableImage(
            f'{path} needs {module.partition(".")[0]}: install dem with the extra "formats" (pip install ".[formats]")'
        ) from error
