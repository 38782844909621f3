"""What every reader returns, and the limits that all keep."""

import math
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from dem.runs.errors import DemError

MAX_MEGAPIXELS = 80


class UnusableImage(DemError):
    """A file that is no single image within the limits."""


class UnreadableImage(UnusableImage):
    """A file that is damaged, or no image at all."""


@dataclass(frozen=True)
class Photograph:
    """One picture of a file.

    Attributes:
        pixels: (H, W) or (H, W, 3), in the file's depth.
        pixel_um: The width and height of a pixel; NaN if the file does not say.
        quality: Of lossy compression, on JPEG's scale to 100; NaN if there was none.
    """

    pixels: np.ndarray
    pixel_um: tuple[float, float] = (np.nan, np.nan)
    quality: float = np.nan

    def upright(self, orientation: int) -> "Photograph":
        """Undo an EXIF orientation, 1 to 8."""
        pixels, pixel_um = self.pixels, self.pixel_um
        if orientation in (5, 6, 7, 8):
            pixels, pixel_um = pixels.swapaxes(0, 1), pixel_um[::-1]
        if orientation in (2, 3, 6, 7):
            pixels = pixels[:, ::-1]
        return Photograph(pixels[::-1] if orientation in (3, 4, 7, 8) else pixels, pixel_um, self.quality)


def plane_index(path: Path, axes: dict[str, int], plane: int | None) -> int:
    count = math.prod(axes.values())
    if count == 1:
        return 0
    if plane is None or not 0 <= plane < count:
        shape = ", ".join(f"{name}: {size}" for name, size in axes.items() if size > 1)
        raise UnusableImage(f"{path} is a stack ({shape}): pick a plane with data.plane=N, from 0 to {count - 1}")
    return plane


def plane_place(path: Path, axes: dict[str, int], plane: int | None) -> dict[str, int]:
    """The position of `plane` along each of the `axes`, of which the last runs fastest."""
    place = np.unravel_index(plane_index(path, axes, plane), list(axes.values()))
    return dict(zip(axes, map(int, place), strict=True))


def check_size(path: Path, height: int, width: int) -> None:
    if height * width > MAX_MEGAPIXELS * 1e6:
        raise too_large(path)


def too_large(path: Path) -> DemError:
    return UnusableImage(f"{path} is above the limit of {MAX_MEGAPIXELS} megapixels: crop or reduce it")


def from_extra(module: str, path: Path) -> ModuleType:
    """A library that only some formats need."""
    try:
        return import_module(module)
    except ImportError as error:
        raise UnusableImage(
            f'{path} needs {module.partition(".")[0]}: install dem with the extra "formats" (pip install ".[formats]")'
        ) from error
