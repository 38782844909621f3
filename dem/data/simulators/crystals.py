"""Simulated fluorescence images of protein crystals."""

import cv2
import numpy as np
import pandas as pd
from pydantic import PositiveInt

from dem.data.simulators.base import Simulator

# The most objects in an image, their length and width in pixels, and how far out of focus they may be.
_KINDS = {"needles": (9, 110, 7, 3), "small": (22, 18, 14, 3), "large": (4, 90, 60, 5), "other": (6, 70, 35, 10)}


class CrystalSimulator(Simulator):
    kind: str = "crystals"
    per_class: PositiveInt = 25

    def rows(self) -> pd.DataFrame:
        return pd.DataFrame({"label": np.repeat(list(_KINDS), self.per_class)})

    def draw(self, index: int) -> np.ndarray:
        rng, (count, length, width, blur) = self.rng(0, index), list(_KINDS.values())[index // self.per_class]
        glow = np.zeros((480, 640), np.float32)
        for _ in range(rng.integers(1, count + 1)):
            size = rng.lognormal(0, 0.3, 2) * (length, width)
            corners = cv2.boxPoints((rng.uniform(80, (560, 400)).tolist(), size.tolist(), rng.uniform(0, 180)))
            cv2.fillConvexPoly(glow, corners.astype(np.int32), rng.uniform(110, 220))
        return np.multiply.outer(cv2.GaussianBlur(glow, (0, 0), rng.uniform(1, blur)) + 20, [0.45, 1, 0.3])
