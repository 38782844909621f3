"""The arrays in a scientific file: npy, npz, MATLAB, TIFF or HDF5. Large ones are read a slice at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import tifffile

from dem.data.reader import is_tiff
from dem.runs.errors import DemError, bullets

MAX_GIGABYTES = 4  # for the formats that can only be read whole

Scale = tuple[str, np.ndarray]  # the name of an axis, with its unit, and its values


@dataclass(frozen=True)
class StoredArray:
    """An array in a file, not yet read.

    Attributes:
        read: Takes an index, as an array does.
        spectral_axis, scales: If the file states them.
        page_axis: Of a TIFF, the likely spectral axis.
        positions: For a USID table with a row a pixel, the y and x of each row.
    """

    shape: tuple[int, ...]
    read: Callable[[Any], np.ndarray]
    spectral_axis: int | None = None
    scales: dict[int, Scale] = field(default_factory=dict)
    positions: np.ndarray | None = None
    page_axis: int | None = None

    @property
    def rank(self) -> int:
        return len(self.shape) if self.positions is None else 3


def find_array(path: Path, rank: int, name: str | None, key: str) -> StoredArray:
    """The file's one array of this `rank`, or the one called `name`, which the config key `key` gives."""
    if not path.is_file():
        raise DemError(f"{path} is not a file. Check the path.")
    try:
        arrays = _arrays(path)
    except DemError:
        raise
    except Exception as error:  # each format has its own ways of failing
        raise DemError(f"{path} cannot be read as npy, npz, mat, TIFF or HDF5 ({error}).") from error
    fitting = {label: array for label, array in arrays.items() if array.rank == rank and min(array.shape) > 1}
    if (chosen := name.strip("/") if name else next(iter(fitting), None)) in fitting and (name or len(fitting) == 1):
        return fitting[chosen]
    listed = bullets(f"{label} {array.shape}" for label, array in list((fitting or arrays).items())[:30])
    if not fitting:
        raise DemError(f"{path} holds no numeric array with {rank} axes, only:{listed}Save one that has.")
    raise DemError(f"Choose the array of {path} with {key}=NAME, from:{listed}")


def _arrays(path: Path) -> dict[str, StoredArray]:
    suffix = path.suffix.lower()
    if h5py.is_hdf5(path):
        return _in_hdf5(path, transposed=suffix == ".mat")
    if suffix == ".npy":  # mapped afresh for each slice, so that what has been read leaves the memory
        return {path.stem: StoredArray(np.load(path, "r").shape, lambda index: np.array(np.load(path, "r")[index]))}
    if is_tiff(path):
        with tifffile.TiffFile(path) as tiff:
            return _in_tiff(path, tiff)
    _check_size(path, path.stat().st_size)
    if suffix == ".mat":
        from scipy.io import loadmat

        arrays = loadmat(path)
    else:
        with np.load(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.zip.infolist()))
            arrays = dict(archive)
    numeric = {name: a for name, a in arrays.items() if isinstance(a, np.ndarray) and a.dtype.kind in "biufc"}
    return {name: StoredArray(array.shape, array.__getitem__) for name, array in numeric.items()}


def _in_tiff(path: Path, tiff: tifffile.TiffFile) -> dict[str, StoredArray]:
    _check_size(path, sum(series.nbytes for series in tiff.series))
    if len(tiff.series) > 1 and len({series.shape for series in tiff.series}) == 1 and tiff.series[0].ndim == 2:
        found = {"pages": (np.array([series.asarray() for series in tiff.series]), "IYX")}
    else:
        found = {f"series{number}": (series.asarray(), series.axes) for number, series in enumerate(tiff.series)}
    return {
        name: StoredArray(a.shape, a.__getitem__, page_axis=_tiff_axis(a.shape, axes))
        for name, (a, axes) in found.items()
    }


def _tiff_axis(shape: tuple[int, ...], axes: str) -> int | None:
    """A page is a band, unless an unnamed array of (side, side, bands) was saved as it was."""
    if axes == "QYX" and shape[0] == shape[1] != shape[2]:
        return 2
    return next((axis for axis, name in enumerate(axes) if name not in "YX"), None)


def _in_hdf5(path: Path, transposed: bool) -> dict[str, StoredArray]:
    """MATLAB 7.3 files are HDF5 with the axes reversed."""
    arrays = {}

    def visit(name: str, item: Any) -> None:
        if not isinstance(item, h5py.Dataset) or not (item.dtype.kind in "biufc" or _complex_fields(item.dtype)):
            return
        read = partial(_read_hdf5, path, name, transposed)
        if "Position_Indices" in item.attrs and item.ndim == 2:
            values = item.file[item.attrs["Spectroscopic_Values"]]
            scale = {1: (_title(values.attrs, "labels"), values[0])} if len(values) == 1 else {}
            if (positions := _positions(item.file[item.attrs["Position_Indices"]])) is not None:
                is_map = item.shape[1] == 1
                arrays[name] = (
                    _placed(item[:, 0], positions) if is_map else StoredArray(item.shape, read, 1, scale, positions)
                )
            return
        scales = {axis: dimension[0] for axis, dimension in enumerate(item.dims) if len(dimension)}
        spectral = [
            axis for axis, scale in scales.items() if _text(scale.attrs.get("dimension_type")).lower() == "spectral"
        ]
        named = {axis: (_title(scale.attrs, "name"), scale[:]) for axis, scale in scales.items()}
        arrays[name] = StoredArray(
            item.shape[:: -1 if transposed else 1], read, spectral[0] if len(spectral) == 1 else None, named
        )

    with h5py.File(path) as file:
        file.visititems(visit)
    return arrays


def _placed(values: np.ndarray, positions: np.ndarray) -> StoredArray:
    """A USID table of one value a pixel, as a map."""
    shape = tuple((positions.max(axis=0) + 1).tolist())

    def read(index: Any) -> np.ndarray:
        grid = np.full(shape, np.nan)
        grid[positions[:, 0], positions[:, 1]] = values
        return grid[index]

    return StoredArray(shape, read)


def _read_hdf5(path: Path, name: str, transposed: bool, index: tuple[slice, ...]) -> np.ndarray:
    with h5py.File(path) as file:
        values = file[name][index[::-1]].T if transposed else file[name][index]
    if fields := _complex_fields(values.dtype):
        return values[fields[0]] + 1j * values[fields[1]]
    return values


def _complex_fields(dtype: np.dtype) -> tuple[str, ...] | None:
    names = dtype.names or ()
    return names if [name[0].lower() for name in names] == ["r", "i"] else None


def _positions(indices: h5py.Dataset) -> np.ndarray | None:
    """USID lists the fastest axis, usually x, first. None unless there are two."""
    if indices.shape[1] != 2:
        return None
    y_first = _text(indices.attrs.get("labels")).lower().startswith("y")
    return indices[:].astype(np.int64)[:, :: 1 if y_first else -1]


def _title(attributes: Any, name: str) -> str:
    unit = _text(attributes.get("units"))
    return (_text(attributes.get(name)) or "Band") + (f" ({unit})" if unit else "")


def _text(attribute: Any) -> str:
    first = next(iter(np.ravel(attribute)), None)
    return first.decode(errors="replace") if isinstance(first, bytes) else str(first or "")


def _check_size(path: Path, size: int) -> None:
    if size > MAX_GIGABYTES * 1e9:
        raise DemError(f"{path} is above the limit of {MAX_GIGABYTES} GB for its format. Save it as HDF5 or npy.")
