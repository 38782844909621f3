"""Simulated bright-field stains, whose classes differ a little in colour, grain and size."""

import cv2
import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

from dem.data.simulators.base import Simulator, disc, grain


class StainSimulator(Simulator):
    """Each stain has a ring with a gap, and lies beside dust and a scale bar."""

    kind: str = "stains"
    classes: PositiveInt = 6
    per_class: PositiveInt = 20
    side: int = Field(default=320, ge=96)

    def rows(self) -> pd.DataFrame:
        return pd.DataFrame({"label": [f"fluid {k + 1}" for k in range(self.classes) for _ in range(self.per_class)]})

    def distance(self, index: int) -> np.ndarray:
        """The ground truth: each pixel's distance from the centre, which is below 1 inside the stain."""
        rng = self.rng(2, index)
        radius = self.side * (self.rng(3, index // self.per_class).uniform(0.24, 0.32) + rng.normal(0, 0.012))
        return disc(self.side, radius, rng, shift=0.06 * self.side)

    def draw(self, index: int) -> np.ndarray:
        fluid, rng, side = self.rng(0, index // self.per_class), self.rng(1, index), self.side
        tint = fluid.uniform(0.6, 1, 3) + rng.normal(0, 0.06, 3)
        texture = grain(side, fluid.uniform(1, 3) * rng.lognormal(0, 0.15), rng)
        distance = self.distance(index)
        ring = np.exp(-(((distance - 0.96) / 0.035) ** 2)) * (grain(side, side / 12, rng) > -0.8)
        darkness = 90 * ring + (distance < 0.96) * (25 + fluid.uniform(6, 14) * texture)
        background = rng.normal(205, 4) + np.linspace(-8, 8, side)[:, None, None]
        picture = (background - darkness[..., None] * tint).astype(np.float32)
        for x, y in rng.integers(0, side, (6, 2)).tolist():
            cv2.circle(picture, (x, y), 1, (90, 90, 90), cv2.FILLED)
        picture[-side // 16 : -side // 20, -side // 4 : -side // 20] = 0
        return picture
