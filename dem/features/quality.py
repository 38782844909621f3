"""How well a photograph was taken."""

import cv2
import numpy as np

from dem.features.colour import histogram_statistics
from dem.features.family import Family
from dem.imaging.picture import Picture


class Quality(Family):
    """Sharpness (the share of the contrast between neighbours that a blur of one pixel removes), the share of white
    pixels, and the mean grey level."""

    kind: str = "quality"

    def columns(self) -> list[str]:
        return ["sharpness", "saturated", "exposure"]

    def measure(self, picture: Picture) -> np.ndarray:
        grey, usable = picture.grey, picture.usable
        blurred = cv2.blur(grey, (3, 3))
        sharp, soft = (
            (cv2.norm(a[1:], a[:-1]) + cv2.norm(a[:, 1:], a[:, :-1]) for a in (grey, blurred))
            if min(grey.shape) > 1
            else (0, 0)
        )
        white = grey >= 254 if usable is None else grey[usable] >= 254
        saturated = np.count_nonzero(white) / max(white.size, 1)
        return np.array([1 - soft / sharp if sharp else 0, saturated, histogram_statistics(grey, usable)[0]])
