"""The grey level that separates the deposit from the substrate."""

import cv2
import numpy as np


def foreground_threshold(values: np.ndarray, floor: int = 15, highlights: float = 0.01) -> int:
    """Otsu's threshold of uint8 `values`, never below `floor`. The foreground lies above it.

    The brightest share `highlights` is capped first: a white scale bar or a few glints would otherwise take
    the threshold, and leave a faint deposit with no foreground.
    """
    if not values.size:
        return floor
    rows = np.atleast_2d(values)
    cap = quantile_level(rows, 1 - highlights)
    otsu, _ = cv2.threshold(np.minimum(rows, np.uint8(cap)), 0, 255, cv2.THRESH_OTSU)
    return max(int(otsu), floor)


def quantile_level(image: np.ndarray, share: float) -> int:
    """The lowest grey level at or below which `share` of a uint8 image lies. A histogram is faster than a sort."""
    counts = cv2.calcHist([image], [0], None, [256], [0, 256]).cumsum(dtype=np.float64)
    return int(np.searchsorted(counts, share * counts[-1]))
