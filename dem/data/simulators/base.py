"""What the image simulators share."""

from abc import abstractmethod
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from pydantic import NonNegativeInt

from dem.runs.cache import Cache
from dem.runs.settings import Registered
from dem.runs.sharing import shared_map


class Simulator(Registered):
    seed: NonNegativeInt = 0

    @property
    def factors(self) -> tuple[str, ...]:
        return ("label",)

    @abstractmethod
    def rows(self) -> pd.DataFrame:
        """Return one row per image, with its `label`, and perhaps its `day` and its other `cells`."""

    @abstractmethod
    def draw(self, index: int) -> np.ndarray:
        """The image before noise and compression: floats from 0 to 255, grey or RGB."""

    def photograph(self, index: int) -> bytes:
        """The image as a camera's JPEG."""
        picture = self.draw(index)
        noisy = (picture + 2.5 * self.rng(9, index).standard_normal(picture.shape, np.float32)).clip(0, 255)
        stored = (noisy[..., ::-1] if noisy.ndim == 3 else noisy).astype(np.uint8)
        return cv2.imencode(".jpg", stored, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()

    def files(self, cache: Cache) -> pd.DataFrame:
        """Draw the images into the cache, and return their table."""
        rows = self.rows()
        rows = rows.assign(**{name: "" for name in ("group", "day", "droplet") if name not in rows})

        def file(index: int) -> Path:
            return cache.file("simulated", (self, index), ".jpg", partial(self.photograph, index))

        paths = "simulated/" + rows.label + (rows.groupby("label").cumcount() + 1).map("/{:03}.jpg".format)
        return rows.assign(path=paths, file=shared_map(file, range(len(rows)), "Simulating"))

    def rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])


def disc(side: int, radius: float, rng: np.random.Generator, shift: float, wobble: float = 0.015) -> np.ndarray:
    """(side, side): the distance from a point near the middle, in units of a slightly uneven `radius`."""
    y, x = np.mgrid[:side, :side] - side / 2 - rng.uniform(-shift, shift, (2, 1, 1))
    angle = np.arctan2(y, x)
    return np.hypot(y, x) / radius / (1 + wobble * sum(np.cos(k * angle + rng.uniform(0, 7)) for k in (2, 3)))


def grain(side: int, size: float, rng: np.random.Generator) -> np.ndarray:
    """(side, side): noise of unit deviation, with blobs of about `size` pixels."""
    noise = cv2.GaussianBlur(rng.standard_normal((side, side), np.float32), (0, 0), size)
    return noise / noise.std()
