"""Simulated arrays of printed protein deposits, in which salt grows a rough centre."""

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from dem.data.simulators.base import Simulator, disc, grain

_SALT = {"0% salt": 0.0, "0.1% salt": 0.25, "0.5% salt": 0.55, "1% salt": 0.85}  # the radius of the rough centre
_PITCH = 120  # pixels from one deposit to the next


class ArraySimulator(Simulator):
    """One deposit of each array is smeared, and should be left out."""

    kind: str = "arrays"
    arrays: PositiveInt = 4  # of each class
    grid: PositiveInt = 3  # deposits a side

    def rows(self) -> pd.DataFrame:
        return pd.DataFrame({"label": np.repeat(list(_SALT), self.arrays)})

    def draw(self, index: int) -> np.ndarray:
        rng, centre = self.rng(0, index), list(_SALT.values())[index // self.arrays]
        smeared, cells = rng.integers(self.grid**2), []
        for place in range(self.grid**2):
            distance = disc(_PITCH, rng.normal(36, 1), rng, shift=3, wobble=0.18 if place == smeared else 0.01)
            rough = (distance < centre + rng.normal(0, 0.06)) * (35 + 15 * grain(_PITCH, 1.2, rng))
            cells.append(190 - 80 * np.exp(-(((distance - 0.95) / 0.06) ** 2)) - 10 * (distance < 1) - rough)
        return np.block([cells[row : row + self.grid] for row in range(0, len(cells), self.grid)]).astype(np.float32)
