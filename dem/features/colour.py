"""Statistics of colour and of grey levels."""

import cv2
import numpy as np
from pydantic import PositiveInt

from dem.features.family import Family
from dem.imaging.picture import Picture

_STATISTICS = "mean", "sd", "skewness", "energy", "entropy"


class Colour(Family):
    """Five statistics of each of the Y, Cb and Cr histograms (Kim et al. 2012)."""

    kind: str = "colour"
    size: PositiveInt = 256

    def columns(self) -> list[str]:
        return [f"{channel}_{name}" for channel in ("y", "cb", "cr") for name in _STATISTICS]

    def measure(self, picture: Picture) -> np.ndarray:
        y, cr, cb = cv2.split(cv2.cvtColor(picture.resized(self.size), cv2.COLOR_RGB2YCrCb))
        return np.concatenate([histogram_statistics(channel) for channel in (y, cb, cr)])


def histogram_statistics(levels: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """Mean, deviation, skewness (0 if flat), energy, and entropy in bits, of a uint8 image."""
    counts = cv2.calcHist([levels], [0], None if mask is None else mask.view(np.uint8), [256], [0, 256]).ravel()
    if not counts.any():
        return np.full(len(_STATISTICS), np.nan)
    level = np.flatnonzero(counts)
    share = counts[level] / counts.sum(dtype=np.float64)
    mean = share @ level
    sd = np.sqrt(share @ (level - mean) ** 2)
    skewness = share @ (level - mean) ** 3 / sd**3 if sd else 0
    return np.array([mean, sd, skewness, share @ share, -share @ np.log2(share)])
