"""From raw spectra to classes, each pixel by itself.

Reading the spectra takes as long as judging them, so this runs on the CPU, in batches that stay in its cache.
"""

import numpy as np
from threadpoolctl import ThreadpoolController

from dem.imaging.arrays import kernel
from dem.runs.cache import Arrays
from dem.runs.threads import in_slices
from dem.studies.recognition.spectra import Cleaning

_BATCH = 1024


class Recogniser:
    """Applies a stored `state`.

    Where it has limits, a spectrum is recognised if it lies within that of some class in the leading components,
    and has no more left over outside them than training spectra had.
    """

    def __init__(self, state: Arrays) -> None:
        self.cleaning = Cleaning(state["centre"], state["reach"], state["dead"])
        self._blas = ThreadpoolController()
        self.classes, self.classic = np.append(0, state["classes"]), bool(state["classic"])
        known = {name: np.array(array, np.float32) for name, array in state.items()}
        self.leading = known["axes"].shape[1]
        # One product gives the leading components and, if they are other ones, the network's inputs.
        self.axes = np.hstack([known[name] for name in ("axes", "projection") if name in known]).T.copy()
        depth = sum(name.endswith(".bias") for name in state)
        self.layers = [(known[f"layers.{k}.weight"], known[f"layers.{k}.bias"]) for k in range(depth)]
        self.limits = [known[name] for name in ("spread", "centres", "limits", "residual_limit") if name in known]

    def __call__(self, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The class of each spectrum (0 if unrecognised or missing), and its leading components (NaN if missing)."""
        index, leading = np.empty(len(spectra), np.intp), np.empty((self.leading, len(spectra)), np.float32)

        def work(part: slice) -> None:
            for start in range(*part.indices(len(spectra))[:2], _BATCH):
                batch = slice(start, min(start + _BATCH, part.stop))
                index[batch], leading[:, batch] = self._judge(spectra[batch])

        with self._blas.limit(limits=1, user_api="blas"):
            in_slices(work, len(spectra))
        return self.classes[index], leading.T

    def _judge(self, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From here on a pixel is a column, so that every loop runs along the pixels."""
        result = self.cleaning(spectra)
        cleaned, lengths = result.values, result.lengths
        projected = self.axes @ cleaned.T
        leading, values = projected[: self.leading], projected[-self.layers[0][0].shape[1] :]
        for weight, bias in self.layers[:-1]:
            values = _activate(weight @ values, bias, self.classic)
        index = _best(self.layers[-1][0] @ values, self.layers[-1][1], lengths, leading)
        return index * _within(leading, lengths, *self.limits) if self.limits else index, leading


@kernel
def _activate(values: np.ndarray, bias: np.ndarray, sigmoid: bool) -> np.ndarray:
    for unit in range(len(values)):
        for pixel in range(values.shape[1]):
            value = values[unit, pixel] + bias[unit]
            values[unit, pixel] = (
                np.float32(1) / (np.float32(1) + np.exp(-value)) if sigmoid else max(value, np.float32(0))
            )
    return values


@kernel
def _best(outputs: np.ndarray, bias: np.ndarray, lengths: np.ndarray, leading: np.ndarray) -> np.ndarray:
    """The highest output, from 1. A missing spectrum gets 0, and NaN in `leading`."""
    index, highest = np.zeros(len(lengths), np.intp), np.full(len(lengths), -np.inf, np.float32)
    for output in range(len(outputs)):
        for pixel in range(len(lengths)):
            value = outputs[output, pixel] + bias[output]
            index[pixel] = output + 1 if value > highest[pixel] else index[pixel]
            highest[pixel] = max(highest[pixel], value)
    for missing in np.flatnonzero(np.isnan(lengths)):
        index[missing], leading[:, missing] = 0, np.nan
    return index


@kernel
def _within(
    leading: np.ndarray,
    lengths: np.ndarray,
    spread: np.ndarray,
    centres: np.ndarray,
    limits: np.ndarray,
    left: np.ndarray,
) -> np.ndarray:
    near, residual = np.zeros(len(lengths), np.bool_), lengths.copy()
    for number in range(len(centres)):
        distance = np.zeros_like(lengths)
        for axis in range(len(leading)):
            scale, centre = np.float32(1) / spread[axis], centres[number, axis]
            for pixel in range(len(lengths)):
                distance[pixel] += (leading[axis, pixel] * scale - centre) ** 2
        near |= distance <= limits[number] ** 2
    for axis in range(len(leading)):
        for pixel in range(len(lengths)):
            residual[pixel] -= leading[axis, pixel] ** 2
    return near & (residual <= left.item())
