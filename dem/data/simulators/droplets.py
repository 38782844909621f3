"""Simulated dark-field droplets whose texture is known everywhere."""

import cv2
import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from dem.data.simulators.base import Simulator
from dem.imaging.arrays import kernel
from dem.runs.settings import Share

CONNECTIVITIES = np.array([0.1, 0.5, 0.9])  # scattered particles, aggregates, dendrites
_ZONES = 5  # a droplet has this many zones, each of one texture


class DropletSimulator(Simulator):
    """Each variant is made in one flask a day, and each droplet is a patchwork of three textures.

    The variants favour different textures, from the least connected in the first to the most in the last.
    """

    kind: str = "droplets"
    variants: int = Field(default=3, ge=1, le=26)
    droplets: PositiveInt = 24  # of each variant
    days: NonNegativeInt = 8  # with 0, droplets are independent and have no day
    width: int = Field(default=480, ge=64)
    height: int = Field(default=360, ge=64)
    radius: float = Field(default=1.1, ge=0.2)  # with 1, the drop reaches the sides of the frame
    effect: Share = 1.0  # with 0, the variants are equal
    alike_within: Share = 0  # within this share of the radius, the variants have the same textures
    day_effect: NonNegativeFloat = 0.3
    flask_effect: NonNegativeFloat = 0.2

    def rows(self) -> pd.DataFrame:
        places = map(self._variant_and_day, range(self.variants * self.droplets))
        return pd.DataFrame({"label": chr(ord("A") + v), "day": self._day_name(day)} for v, day in places)

    def connectivity(self, index: int) -> np.ndarray:
        """The truth: the connectivity with which each pixel of an image was grown, (H, W)."""
        field = self._connectivity_map(index, favoured=True)
        if self.alike_within:
            is_inner = self._distances(self.rng(1, index)) < self.alike_within
            return np.where(is_inner, self._connectivity_map(index, favoured=False), field)
        return field

    def draw(self, index: int) -> np.ndarray:
        """The deposit with its rim, glare and blur."""
        rng, nuisance = self.rng(1, index), self._nuisance(*self._variant_and_day(index))
        radius = self._distances(rng)
        deposit = _grow(self._connectivity_map(index, favoured=True), self._nuclei(index), rng) * (radius < 1)
        if self.alike_within:  # grown by itself, or the rim's dendrites would reach in
            inner = _grow(self._connectivity_map(index, favoured=False), self._nuclei(index), self.rng(5, index))
            deposit = np.where(radius < self.alike_within, inner, deposit)
        rim = np.exp(-np.square((radius - 1) * min(self.width, self.height) / 6))
        sharp = np.float32(150 * np.exp(0.3 * nuisance[3] + rng.normal(0, 0.05))) * np.maximum(deposit, rim)
        glare_y, glare_x = (np.exp(-2 * (axis - rng.uniform(-1, 1)) ** 2) for axis in self._axes())
        glare = np.outer(glare_y, glare_x) * rng.uniform(10, 50)
        return cv2.GaussianBlur(sharp, (0, 0), 0.7 * np.exp(0.2 * nuisance[4])) + glare + 12

    def _connectivity_map(self, index: int, favoured: bool) -> np.ndarray:
        """The connectivity in a few zones, whose textures may be `favoured` by the variant."""
        variant, day = self._variant_and_day(index)
        rng = self.rng(0, index)
        preference = (self._log_odds(variant) if favoured else 0) + rng.normal(0, 0.3, 3)
        odds = np.exp(preference + 2 * self._nuisance(variant, day)[:3])
        textures = rng.choice(CONNECTIVITIES, _ZONES, p=odds / odds.sum()) + rng.normal(0, 0.03, _ZONES)
        centres = rng.uniform(0.15, 0.85, (_ZONES, 2, 1, 1))
        y, x = np.mgrid[0:1:96j, 0:1:96j]
        zones = np.argmin((y - centres[:, 0]) ** 2 + (x - centres[:, 1]) ** 2, axis=0)
        field = textures.clip(0, 1).astype(np.float32)[zones]
        return cv2.resize(field, (self.width, self.height), interpolation=cv2.INTER_NEAREST)

    def _axes(self) -> list[np.ndarray]:
        return [np.linspace(-1, 1, size, dtype=np.float32) for size in (self.height, self.width)]

    def _distances(self, rng: np.random.Generator) -> np.ndarray:
        """Each pixel's distance from the centre, as a share of the drop's radius."""
        y, x = self._axes()
        return np.hypot(y[:, None], x) / np.float32(self.radius + rng.uniform(-0.05, 0.05))

    def _log_odds(self, variant: int) -> np.ndarray:
        """The logarithms of the three textures' odds."""
        favourite = 2 * variant / max(self.variants - 1, 1)
        return -2.0 * self.effect * np.abs(np.arange(3) - favourite)

    def _nuclei(self, index: int) -> int:
        return self.height * self.width // 60

    def _day_name(self, day: int) -> str:
        return f"day {day + 1}" if self.days else ""

    def _variant_and_day(self, index: int) -> tuple[int, int]:
        variant, droplet = divmod(index, self.droplets)
        return variant, droplet % max(self.days, 1)

    def _nuisance(self, variant: int, day: int) -> np.ndarray:
        """How a day and its flask shift the three textures' odds, the brightness and the focus."""
        day_shift, flask_shift = self.rng(2, day).normal(size=5), self.rng(3, day, variant).normal(size=5)
        return (self.day_effect * day_shift + self.flask_effect * flask_shift) * bool(self.days)


@kernel
def _grow(connectivity: np.ndarray, nuclei: int, rng: np.random.Generator) -> np.ndarray:
    """Grow crystals from random nuclei. Where connectivity is high, tips run far, straight and branch."""
    height, width = connectivity.shape
    deposit = np.zeros((height, width), np.float32)
    for _ in range(nuclei):
        y, x = rng.uniform(0, height), rng.uniform(0, width)
        local = connectivity[int(y), int(x)]
        reach = 1 + 150 * local**3  # the mean number of steps of a crystal
        if rng.random() * reach > 1 + 9 * local:  # larger crystals take the salt of several nuclei
            continue
        brightness, steps = rng.uniform(0.7, 1.2), int(reach * rng.uniform(0.5, 1.5)) + 1
        tips = [(y, x, rng.uniform(0, 2 * np.pi))]
        for _ in range(steps):
            tip = int(rng.random() * len(tips))
            y, x, heading = tips[tip]
            if 0 <= y < height and 0 <= x < width:
                deposit[int(y) : int(y) + 2, int(x) : int(x) + 2] = brightness
            heading += rng.normal(0, 1.2 * (1 - local) ** 2)
            tips[tip] = (y + 1.5 * np.sin(heading), x + 1.5 * np.cos(heading), heading)
            if rng.random() < 0.25 / len(tips):
                tips.append((y, x, heading + (np.pi / 3 if rng.random() < 0.5 else -np.pi / 3)))
    return deposit
