"""Where the deposit begins."""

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
    counts = cv2.calcHist([rows], [0], None, [256], [0, 256]).ravel().astype(np.float64)
    cap = np.searchsorted(counts.cumsum(), (1 - highlights) * counts.sum())
    otsu, _ = cv2.threshold(np.minimum(rows, np.uint8(cap)), 0, 255, cv2.THRESH_OTSU)
    return max(int(otsu), floor)
