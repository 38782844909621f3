"""Where the deposit lies in a single image."""

import numpy as np
import pandas as pd

from dem.data.guesses.grey_scale import fit_scale
from dem.data.levels import narrowed, pixel_range
from dem.data.reading import finite_pixels
from dem.imaging.arrays import accepts_tensors
from dem.imaging.outline import filled, find_outline
from dem.imaging.picture import grey_or_rgb, intersect_masks
from dem.imaging.regions import outside_boxes
from dem.imaging.scale_bar import find_scale_bars
from dem.runs.errors import DemError


@accepts_tensors
def locate_deposit(image: np.ndarray) -> np.ndarray:
    """bool (H, W): true inside the deposit's outline, or everywhere if the frame shows none.

    Args:
        image: (H, W) or (H, W, 3), of any depth.

    >>> distance = np.hypot(*np.mgrid[-100:100, -150:50])
    >>> inside = locate_deposit(np.where(abs(distance - 40) < 2, 200, 20).astype(np.uint8))
    >>> bool(inside[distance < 40].all()), bool(inside[distance > 48].any())
    (True, False)
    """
    if image.dtype.kind not in "buif" or not image.size or image.ndim not in (2, 3):
        raise DemError(f"`image` must be numbers of shape (H, W) or (H, W, 3), not {image.dtype} of {image.shape}.")
    pixels = narrowed(grey_or_rgb(image * np.uint8(255) if image.dtype == bool else image))
    shown, shape = fit_scale(pd.DataFrame([pixel_range(pixels)]))(pixels), pixels.shape[:2]
    outline = find_outline(shown, intersect_masks(finite_pixels(pixels), outside_boxes(find_scale_bars(shown), shape)))
    return np.ones(shape, bool) if outline is None else filled(outline, shape)
