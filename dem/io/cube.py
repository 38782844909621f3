"""Reading a spectral cube (an image with a spectrum in each pixel) in chunks, so that it need not fit in memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from dem.io.arrays import Scale, StoredArray
from dem.runs.errors import DemError

MAX_MEGAPIXELS = 25
MAX_BANDS = 4096
_VALUES_PER_CHUNK = 2**22


@dataclass(frozen=True)
class Cube:
    path: Path
    array: StoredArray
    axis: int  # the spectral one

    @classmethod
    def of(
        cls, path: Path, array: StoredArray, axis: int | None, shape: tuple[int, ...] | None, bands: int | None
    ) -> "Cube":
        """Find the spectral axis: `axis`, else the file's, else the one that fits the labels' `shape` or `bands`."""
        sizes = array.shape
        if array.positions is not None:
            axis = 1
        elif axis is None and (axis := array.spectral_axis) is None:
            fitting = [k for k in range(3) if sizes[k] == bands or sizes[:k] + sizes[k + 1 :] == shape]
            axis = fitting[0] if len(fitting) == 1 else array.page_axis
        if axis is None:
            # (y, x, spectrum) is the convention, but is trusted only if the shape looks like it.
            if not (sizes[0] == sizes[1] != sizes[2] or sizes[2] > max(sizes[:2])):
                choices = ", ".join(f"{k} ({size} bands)" for k, size in enumerate(sizes))
                raise DemError(f"{path} is {sizes}. Pick the spectrum with data.spectral_axis={choices}.")
            axis = 2
        cube = cls(path, array, axis % len(sizes))
        if math.prod(cube.shape) > MAX_MEGAPIXELS * 1e6 or cube.bands > MAX_BANDS:
            raise DemError(
                f"{path} has {cube.shape} pixels of {cube.bands} bands, above the limits of "
                f"{MAX_MEGAPIXELS} megapixels and {MAX_BANDS} bands. Crop or bin it."
            )
        return cube

    @cached_property
    def shape(self) -> tuple[int, ...]:
        if self.array.positions is not None:
            return tuple((self.array.positions.max(axis=0) + 1).tolist())
        return tuple(size for axis, size in enumerate(self.array.shape) if axis != self.axis)

    @property
    def bands(self) -> int:
        return self.array.shape[self.axis]

    @property
    def scale(self) -> Scale:
        return self.array.scales.get(self.axis, ("Band", np.arange(self.bands)))

    @cached_property
    def is_complex(self) -> bool:
        return np.iscomplexobj(self._read(slice(1)))

    def __len__(self) -> int:
        """The number of chunks."""
        return len(self._slices())

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each chunk's flat pixel indices and float32 spectra. Imaginary parts follow the real ones."""
        for rows in self._slices():
            spectra = self._read(rows)
            if np.iscomplexobj(spectra):
                spectra = np.hstack([spectra.real, spectra.imag])
            if self.array.positions is None:
                pixels = rows.start * self.shape[1] + np.arange(len(spectra))
            else:
                pixels = self.array.positions[rows] @ (self.shape[1], 1)
            yield pixels, np.ascontiguousarray(spectra, np.float32)

    def spectra_at(self, wanted: np.ndarray) -> np.ndarray:
        """The spectra of these sorted flat indices; NaN where nothing was measured."""
        spectra = np.full((len(wanted), self.bands * (1 + self.is_complex)), np.nan, np.float32)
        for pixels, chunk in self:
            places = np.searchsorted(wanted, pixels).clip(max=len(wanted) - 1)
            found = wanted[places] == pixels
            spectra[places[found]] = chunk[found]
        return spectra

    def measured(self) -> np.ndarray:
        """The flat indices of the pixels that have a spectrum."""
        if self.array.positions is None:
            return np.arange(math.prod(self.shape))
        return np.unique(self.array.positions @ (self.shape[1], 1))

    def _slices(self) -> list[slice]:
        rows = self.array.shape[int(self.axis == 0)]
        step = max(1, _VALUES_PER_CHUNK * rows // math.prod(self.array.shape))
        return [slice(start, start + step) for start in range(0, rows, step)]

    def _read(self, rows: slice) -> np.ndarray:
        index = tuple(rows if axis == int(self.axis == 0) else slice(None) for axis in range(len(self.array.shape)))
        try:
            return np.moveaxis(self.array.read(index), self.axis, -1).reshape(-1, self.bands)
        except OSError as error:
            raise DemError(f"{self.path} cannot be read ({error}). Copy it again.") from error
