"""The radial profile of a deposit, from its centre to its outline, with its shape and structure."""

from itertools import pairwise

import cv2
import numpy as np

from dem.features.colour import histogram_statistics
from dem.features.family import Family
from dem.features.glcm import glcm_features
from dem.features.lcfd import Window, lcfd
from dem.features.shape import SHAPE, STRUCTURE, deposit_shape, structure
from dem.imaging.background import subtract_locally
from dem.imaging.outline import filled, find_outline, hull_of, with_halo, without_halo
from dem.imaging.picture import Picture, intersect_masks

RINGS = 5
RING_MEASURES = "grey", "foreground", "lcfd", "contrast"
RING_COLUMNS = [f"ring{ring + 1}_{measure}" for measure in RING_MEASURES for ring in range(RINGS)]
_MOST_CUT_OFF = 1 / 3  # the share of an outline that may run along the frame


class Radial(Family):
    """Measures of five rings of equal width, from the centre (1) to the outline (5); NaN without an outline.

    Each ring has its own threshold, and is connected to no other, so that nothing carries over from one to the next.

    Attributes:
        window: The side of the window of the local connected fractal dimension (LCFD).
        shape: Also measure `deposit_shape` and `structure`.
    """

    kind: str = "radial"
    window: Window = 31
    shape: bool = True

    def columns(self) -> list[str]:
        return [*RING_COLUMNS, *SHAPE, *STRUCTURE] if self.shape else RING_COLUMNS

    def measure(self, picture: Picture) -> np.ndarray:
        outline = _outline(picture)
        values = {} if outline is None else self._profile(*_cut_out(picture, outline))
        if self.shape:
            values |= _shape(picture, outline)
        return np.array([values.get(column, np.nan) for column in self.columns()], float)

    def _profile(self, picture: Picture, outline: np.ndarray, pixels: np.ndarray) -> dict[str, float]:
        discs = [
            intersect_masks(filled(outline, pixels.shape, ring / RINGS), picture.region) for ring in range(1, RINGS + 1)
        ]
        rings = [discs[0], *(disc & ~inner for inner, disc in pairwise(discs))]
        foregrounds = [ring & (pixels > picture.preparation.threshold(pixels[ring])) for ring in rings]
        # Rings that do not touch can share a mask.
        dimensions = lcfd(np.array([np.any(foregrounds[first::2], axis=0) for first in (0, 1)]), self.window)
        values: dict[str, float] = {}
        for index, (ring, foreground) in enumerate(zip(rings, foregrounds, strict=True)):
            x, y, width, height = cv2.boundingRect(ring.view(np.uint8))
            if min(width, height) < 2:
                continue
            box = np.s_[y : y + height, x : x + width]
            ring_dimensions = dimensions[index % 2][foreground]
            measures = {
                "grey": histogram_statistics(pixels, ring)[0],
                "foreground": len(ring_dimensions) / np.count_nonzero(ring),
                "lcfd": ring_dimensions.mean(dtype=np.float64) if len(ring_dimensions) else np.nan,
                "contrast": glcm_features(pixels[box][None], properties=["contrast"], mask=ring[box]).mean(),
            }
            values |= {f"ring{index + 1}_{name}": value for name, value in measures.items()}
        return values


def _shape(picture: Picture, outline: np.ndarray | None) -> dict[str, float]:
    """The shape and structure of a deposit. Without an outline, or for only a part of it, just the structure."""
    whole = intersect_masks(picture.deposit, picture.usable)
    if outline is None or (whole is not None and picture.region is not None and (whole & ~picture.region).any()):
        return structure(intersect_masks(picture.flat.foreground(), picture.region), picture.pixel_size_um or 1)
    true_outline = with_halo(outline, picture.grey.shape) if picture.drawn is None else outline
    return deposit_shape(*_cut_out(picture, true_outline))


def _cut_out(picture: Picture, outline: np.ndarray) -> tuple[Picture, np.ndarray, np.ndarray]:
    """Crop to an outline. Returns the cropped picture, the shifted outline, and the pixels without background."""
    x, y, width, height = cv2.boundingRect(outline)
    part, outline = picture.crop(x, y, width, height), outline - np.array([x, y], np.int32)
    inside, settings = filled(outline, (height, width)), picture.preparation
    return part, outline, subtract_locally(part.bright, inside, settings.radius, settings.method)


def _outline(picture: Picture) -> np.ndarray | None:
    """The deposit's outline; None if it has none, or if the frame cuts off so much that its centre is unknown."""
    shape = picture.grey.shape
    known = picture.deposit if picture.drawn is None else picture.drawn
    if known is not None:
        outline = hull_of(known) if known.any() else None
    elif (outline := find_outline(picture.pixels, picture.usable, picture.outline_method)) is not None:
        outline = without_halo(outline, shape).clip(0, np.array(shape[::-1], np.int32) - 1)
    return None if outline is None or _share_on_the_frame(outline, shape) > _MOST_CUT_OFF else outline


def _share_on_the_frame(outline: np.ndarray, shape: tuple[int, ...]) -> float:
    """The share of an outline that runs straight along the frame. A round one only touches it."""
    following = np.roll(outline, -1, axis=0)
    steps = np.abs(following - outline)
    middles = (outline + following) / 2
    to_frame = np.minimum(middles, np.array(shape[::-1]) - 1 - middles)
    along_frame = (to_frame < 0.025 * max(shape)) & (steps < 0.05 * steps[:, ::-1])
    lengths = np.hypot(*steps.T)
    return float(lengths @ along_frame.any(axis=1) / lengths.sum()) if lengths.any() else 1
