"""How well a photograph was taken."""

import cv2
import numpy as np

from dem.features.colour import histogram_statistics
from dem.features.family import Family
from dem.imaging.picture import Picture


class Quality(Family):
    """`sharpness`, the share of white pixels, and the mean grey level."""

    kind: str = "quality"

    def columns(self) -> list[str]:
        return ["sharpness", "saturated", "exposure"]

    def measure(self, picture: Picture) -> np.ndarray:
        grey, usable = picture.grey, picture.usable
        white = grey >= 254 if usable is None else grey[usable] >= 254
        saturated = np.count_nonzero(white) / max(white.size, 1)
        return np.array([sharpness(grey), saturated, histogram_statistics(grey, usable)[0]])


def sharpness(grey: np.ndarray) -> float:
    """Detail of about 4 pixels over detail of about 16: the median over the busier half of 64 tiles.

    Sensor noise is finer than either, and a sharp scale bar or mask touches few tiles.
    """
    pyramid: list[np.ndarray] = [cv2.pyrDown(grey).astype(np.float32)]
    for _ in range(3):
        pyramid.append(cv2.pyrDown(pyramid[-1]))
    bands = (cv2.absdiff(pyramid[k], cv2.pyrUp(pyramid[k + 1], dstsize=pyramid[k].shape[::-1])) for k in (0, 2))
    fine, coarse = (cv2.resize(band, (8, 8), interpolation=cv2.INTER_AREA) for band in bands)
    return float(np.median((fine / np.maximum(coarse, 1e-3))[coarse >= np.median(coarse)]))
