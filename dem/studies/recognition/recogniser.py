"""Classify raw spectra with a fitted model, each pixel by itself.

Reading the spectra takes as long as classifying them, so this runs on the CPU, in batches that stay in its cache.
"""

import numpy as np
from threadpoolctl import ThreadpoolController

from dem.imaging.arrays import kernel
from dem.runs.cache import Arrays
from dem.runs.threads import in_slices
from dem.studies.recognition.spectra import Cleaning

_BATCH = 1024


class Recogniser:
    """Cleans, projects and classifies spectra, with the arrays in a stored `state`.

    If the state has limits, a spectrum is recognised only if its leading principal components lie near some class,
    and its residual outside those components is no larger than that of the training spectra.
    """

    def __init__(self, state: Arrays) -> None:
        self.cleaning = Cleaning(state["centre"], state["reach"], state["dead"])
        self._blas = ThreadpoolController()
        self.classes, self.classic = np.append(0, state["classes"]), bool(state["classic"])
        arrays = {name: np.array(array, np.float32) for name, array in state.items()}
        self.n_leading = arrays["axes"].shape[1]
        # One product gives the leading components and, if they are other ones, the network's inputs.
        self.axes = np.hstack([arrays[name] for name in ("axes", "projection") if name in arrays]).T.copy()
        depth = sum(name.endswith(".bias") for name in state)
        self.layers = [(arrays[f"layers.{k}.weight"], arrays[f"layers.{k}.bias"]) for k in range(depth)]
        self.limits = [arrays[name] for name in ("spread", "centres", "limits", "residual_limit") if name in arrays]

    def __call__(self, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The class of each spectrum (0 if unrecognised or missing), and its leading components (NaN if missing)."""
        index, leading = np.empty(len(spectra), np.intp), np.empty((self.n_leading, len(spectra)), np.float32)

        def work(part: slice) -> None:
            for start in range(*part.indices(len(spectra))[:2], _BATCH):
                batch = slice(start, min(start + _BATCH, part.stop))
                index[batch], leading[:, batch] = self._classify(spectra[batch])

        with self._blas.limit(limits=1, user_api="blas"):
            in_slices(work, len(spectra))
        return self.classes[index], leading.T

    def _classify(self, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Classify one batch. After the projection a pixel is a column, so that every loop runs along the pixels."""
        cleaned = self.cleaning(spectra)
        projected = self.axes @ cleaned.values.T
        leading, values = projected[: self.n_leading], projected[-self.layers[0][0].shape[1] :]
        for weight, bias in self.layers[:-1]:
            values = _activate(weight @ values, bias, self.classic)
        weight, bias = self.layers[-1]
        index = _best_class(weight @ values, bias, cleaned.lengths, leading)
        if self.limits:
            index *= _is_within_limits(leading, cleaned.lengths, *self.limits)
        return index, leading


@kernel
def _activate(values: np.ndarray, bias: np.ndarray, sigmoid: bool) -> np.ndarray:
    zero, one = np.float32(0), np.float32(1)
    for unit in range(len(values)):
        for pixel in range(values.shape[1]):
            value = values[unit, pixel] + bias[unit]
            values[unit, pixel] = one / (one + np.exp(-value)) if sigmoid else max(value, zero)
    return values


@kernel
def _best_class(outputs: np.ndarray, bias: np.ndarray, lengths: np.ndarray, leading: np.ndarray) -> np.ndarray:
    """The number of each pixel's highest output, counted from 1. A missing spectrum gets 0, and NaN in `leading`."""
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
def _is_within_limits(
    leading: np.ndarray,
    lengths: np.ndarray,
    spread: np.ndarray,
    centres: np.ndarray,
    limits: np.ndarray,
    residual_limit: np.ndarray,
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
    return near & (residual <= residual_limit.item())
