"""Measures of a patch that can be put in plain words: how strong, coarse, branched and aligned its texture is."""

import cv2
import numpy as np

from dem.features.shape import branching
from dem.imaging.picture import FlatImage

TRAITS = "foreground_grey", "feature_width", "branch_density", "alignment"


def traits(patch: FlatImage, pixel_size: float) -> np.ndarray:
    """Measure the `TRAITS`, with lengths multiplied by `pixel_size`. All are NaN without any foreground."""
    foreground = patch.foreground()
    if not foreground.any():
        return np.full(len(TRAITS), np.nan)
    grey = cv2.mean(patch.pixels, foreground.view(np.uint8))[0]
    density = branching(foreground, pixel_size)["branch_density"]
    return np.array([grey, feature_width(foreground) * pixel_size, density, alignment(patch.pixels)])


def feature_width(mask: np.ndarray) -> float:
    """Twice the area over the perimeter: the width of a line, and the radius of a disc.

    The perimeter is π / 4 of the steps into and out of the mask, which holds on average over all directions.
    """
    steps = np.count_nonzero(mask[1:] != mask[:-1]) + np.count_nonzero(mask[:, 1:] != mask[:, :-1])
    return 2 * np.count_nonzero(mask) / (np.pi / 4 * steps) if steps else np.nan


def alignment(pixels: np.ndarray) -> float:
    """The coherence of the structure tensor: 1 if all edges run one way, and 0 if none is preferred.

    >>> alignment(np.tile(np.uint8([0, 0, 90, 90]), (16, 4)))
    1.0
    """
    across, down = (slopes.ravel().astype(np.float32) for slopes in cv2.spatialGradient(pixels))
    xx, yy, xy = float(across @ across), float(down @ down), float(across @ down)
    return float(np.hypot(xx - yy, 2 * xy) / (xx + yy)) if xx + yy else np.nan
