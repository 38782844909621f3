"""Simulated droplets of a dilution series, whose dose is known."""

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from dem.data.simulators.droplets import DropletSimulator
from dem.labels.factors import JOINT


class DoseSimulator(DropletSimulator):
    """More salt gives more crystals, which grow further. Both saturate, and each flask is diluted a little wrongly.

    With several `variants`, those are mixtures, and the first of two factors.

    Attributes:
        doses: The concentrations, in mM.
        droplets: The number of droplets of each mixture at each dose.
    """

    kind: str = "doses"
    doses: tuple[NonNegativeFloat, ...] = Field(default=(0, 1, 2, 4, 8, 16), min_length=1)
    variants: int = Field(default=1, ge=1, le=26)
    droplets: PositiveInt = 12
    days: NonNegativeInt = 6

    @property
    def factors(self) -> tuple[str, ...]:
        return ("mixture", "dose") if self.variants > 1 else ("dose",)

    def rows(self) -> pd.DataFrame:
        rows = []
        for index in range(self.variants * len(self.doses) * self.droplets):
            flask, day = self._variant_and_day(index)
            mixture, dose = divmod(flask, len(self.doses))
            levels = {"mixture": chr(ord("A") + mixture), "dose": f"{self.doses[dose]:g} mM"}
            cells = {name: levels[name] for name in self.factors}
            rows.append({"label": JOINT.join(cells.values()), "day": self._day_name(day), "cells": cells})
        return pd.DataFrame(rows)

    def _log_odds(self, variant: int) -> np.ndarray:
        mixture, dose = divmod(variant, len(self.doses))
        mixture_log_odds = super()._log_odds(mixture) / 2 if self.variants > 1 else 0
        return mixture_log_odds + 3 * self.effect * (_saturation(self.doses[dose]) - 0.5) * (np.arange(3) - 1)

    def _nuclei(self, index: int) -> int:
        flask, day = self._variant_and_day(index)
        dose = self.doses[flask % len(self.doses)] * np.exp(0.3 * self._nuisance(flask, day)[0])
        density = np.exp(1.6 * self.effect * (_saturation(dose) - 0.5) + self.rng(4, index).normal(0, 0.05))
        return int(density * super()._nuclei(index))


def _saturation(dose: float) -> float:
    return dose / (dose + 4)
