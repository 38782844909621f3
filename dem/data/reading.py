"""How pixels are taken from a file. A stored model reads new files as it read its training images."""

from typing import Any

import numpy as np

from dem.data.levels import narrowed
from dem.imaging.picture import intersect_masks
from dem.io.formats.base import Photograph
from dem.io.masks import read_mask
from dem.io.reader import read_photograph
from dem.runs.files import unchanged
from dem.runs.settings import Settings


class Reading(Settings):
    """What is done to a file's pixels before anything is measured.

    Attributes:
        applies_lut: ImageJ's look-up table changes the values, and not only how they are shown.
        narrows: An 8-bit or grey picture that was saved in a wider format is treated as what it was.
        trims: Data bars, margins and all that the file marks as empty are left out.
        finds_scale_bars: A burnt-in scale bar is left out.
    """

    applies_lut: bool = False
    narrows: bool = True
    trims: bool = True
    finds_scale_bars: bool = True

    def pixels_of(self, photograph: Photograph) -> tuple[np.ndarray, np.ndarray | None]:
        """The pixels, and a mask that is false where the file holds no picture; None if it holds one everywhere."""
        pixels = photograph.pixels
        if self.applies_lut and photograph.through_lut is not None:
            pixels = np.ascontiguousarray(photograph.through_lut)
        known = intersect_masks(finite_pixels(pixels), photograph.known if self.trims else None)
        return narrowed(pixels) if self.narrows else pixels, known

    def read_again(self, row: Any) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        """For a row of `ImageSet.table`: what `pixels_of` returns, and the user's mask. A changed file is refused."""
        with unchanged(row.file, row.digest), unchanged(row.own_mask, row.mask_digest):
            pixels, known = self.pixels_of(read_photograph(row.file, row.plane))
            return pixels, known, read_mask(row.own_mask, pixels.shape[:2]) if row.own_mask else None


def finite_pixels(pixels: np.ndarray) -> np.ndarray | None:
    """False where a pixel is NaN or infinite; None if none is."""
    if pixels.dtype.kind != "f" or (finite := np.isfinite(pixels)).all():
        return None
    return np.asarray(np.atleast_3d(finite).all(axis=2))
