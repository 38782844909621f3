"""A simulated band-excitation scan of two kinds of bacteria on a substrate, with debris."""

import io

import cv2
import h5py
import numpy as np
from pydantic import Field, NonNegativeInt

from dem.runs.settings import Settings

FREQUENCIES = np.linspace(32, 286, 261)  # kHz
DEBRIS, SUBSTRATE, RODS, COCCI = range(4)
_RESONANCES = np.array([70, 150, 235])


class BacteriaSimulator(Settings):
    """Contact and gain vary widely from pixel to pixel, and move three resonances together. A material only shifts
    them a little against each other, so no single frequency or principal component tells the materials apart.

    The left third is labelled, and holds no debris.
    """

    side: int = Field(default=128, ge=48)
    seed: NonNegativeInt = 0

    def truth(self) -> np.ndarray:
        """(side, side): the material of each pixel. Debris is 0, as it should be in the result."""
        rng, truth = np.random.default_rng(self.seed), np.full((self.side, self.side), SUBSTRATE, np.uint8)
        for row, column in np.ndindex(self.side // 16, self.side // 16):
            centre = (16 * np.array([column, row]) + rng.integers(6, 11, 2)).tolist()
            if (row + column) % 3 == 0:
                cv2.ellipse(truth, centre, (8, 3), rng.uniform(0, 180), 0, 360, RODS, cv2.FILLED)
            elif (row + column) % 3 == 1:
                cv2.circle(truth, centre, int(rng.integers(3, 6)), COCCI, cv2.FILLED)
            elif centre[0] > self.side / 3 + 8 and row % 2 == 0:
                cv2.fillPoly(truth, [(centre + rng.integers(-5, 6, (5, 2))).astype(np.int32)], DEBRIS)
        return truth

    def spectra(self, material: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """An amplitude spectrum for each entry of `material`."""
        shifts = np.array([[18, -25, -20], [0, 0, 0], [1.2, -1.2, 0], [1.2, 1.2, -1.5]])[material]
        contact = rng.uniform(-5, 5, (*material.shape, 1)) + rng.normal(0, 0.2, shifts.shape)
        heights = rng.uniform(0.6, 1.4, shifts.shape) * (1, 0.8, 0.6)
        centres = (_RESONANCES + shifts + contact).astype(np.float32)
        response = 0.02 * rng.standard_normal((*material.shape, len(FREQUENCIES)), np.float32)
        for mode in range(len(_RESONANCES)):
            response += heights[..., mode, None] / np.hypot(1, (FREQUENCIES - centres[..., mode, None]) / 6)
        return response

    def file(self) -> bytes:
        """HDF5 with the `cube`, its `labels` and its `topography`."""
        truth, rng, content = self.truth(), np.random.default_rng([self.seed, 1]), io.BytesIO()
        with h5py.File(content, "w") as file:
            cube = file.create_dataset("cube", (*truth.shape, len(FREQUENCIES)), np.float32)
            for y, row in enumerate(truth):
                cube[y] = self.spectra(row, rng)
            frequency = file.create_dataset("frequency", data=FREQUENCIES)
            frequency.attrs.update(name="Frequency", units="kHz", dimension_type="SPECTRAL")
            cube.dims[2].attach_scale(frequency)
            file["labels"] = truth * (np.arange(self.side) < self.side // 3)
            file["topography"] = cv2.GaussianBlur(np.float32(300) * (truth != SUBSTRATE), (0, 0), 1.5)
        return content.getvalue()
