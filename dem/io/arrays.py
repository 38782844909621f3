"""The arrays in a scientific file: npy, npz, MATLAB, TIFF, ENVI or HDF5. Large ones are read a slice at a time."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import tifffile

from dem.io.formats.base import import_extra
from dem.io.formats.tiff import is_tiff
from dem.runs.errors import DemError, bullets

MAX_GIGABYTES = 4  # for the formats that can only be read whole

Scale = tuple[str, np.ndarray]  # the name of an axis, with its unit, and its values


@dataclass(frozen=True)
class StoredArray:
    """An array in a file, not yet read.

    Attributes:
        read: Reads the part that a NumPy index selects.
        spectral_axis, scales: The axis of the spectra, and the values along each axis, if the file states them.
        page_axis: The axis of a TIFF's pages, which is likely to be the spectral one.
        positions: The y and x of each row of a USID table (pycroscopy's layout, with one row per pixel).
        other_files: Other files that hold its values.
    """

    shape: tuple[int, ...]
    read: Callable[[Any], np.ndarray]
    spectral_axis: int | None = None
    scales: dict[int, Scale] = field(default_factory=dict)
    positions: np.ndarray | None = None
    page_axis: int | None = None
    other_files: tuple[Path, ...] = ()

    @property
    def rank(self) -> int:
        return len(self.shape) if self.positions is None else 3


def find_array(path: Path, rank: int, name: str | None, key: str) -> StoredArray:
    """Find the file's only array with `rank` axes, or the one called `name`. Errors name the config `key`."""
    if not path.is_file():
        raise DemError(f"{path} is not a file. Check the path.")
    try:
        arrays = _list_arrays(path)
    except DemError:
        raise
    except Exception as error:  # each format has its own ways of failing
        raise DemError(f"{path} cannot be read as npy, npz, mat, TIFF, ENVI or HDF5 ({error}).") from error
    fitting = {label: array for label, array in arrays.items() if array.rank == rank and min(array.shape) > 1}
    chosen = name.strip("/") if name else next(iter(fitting), None)
    if chosen in fitting and (name or len(set(map(id, fitting.values()))) == 1):
        return fitting[chosen]
    listed = bullets(f"{label} {array.shape}" for label, array in list((fitting or arrays).items())[:30])
    if not fitting:
        raise DemError(f"{path} holds no numeric array with {rank} axes, only:{listed}Save one that has.")
    raise DemError(f"Choose the array of {path} with {key}=NAME, from:{listed}")


def _list_arrays(path: Path) -> dict[str, StoredArray]:
    suffix = path.suffix.lower()
    if h5py.is_hdf5(path):
        return _hdf5_arrays(path, transposed=suffix == ".mat")
    if suffix == ".npy":  # mapped afresh for each slice, so that what has been read leaves the memory
        return {path.stem: StoredArray(np.load(path, "r").shape, lambda index: np.array(np.load(path, "r")[index]))}
    if is_tiff(path):
        with tifffile.TiffFile(path) as tiff:
            return _tiff_arrays(path, tiff)
    headers = [file for file in (path.with_suffix(".hdr"), Path(f"{path}.hdr")) if file.is_file()]
    if headers and suffix not in (".mat", ".npz"):
        return _envi_arrays(headers[0], None if suffix == ".hdr" else path)
    _check_size(path, path.stat().st_size)
    if suffix == ".mat":
        from scipy.io import loadmat

        arrays = dict(_flatten_matlab("", loadmat(path, simplify_cells=True)))
    else:
        with np.load(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.zip.infolist()))
            arrays = dict(archive)
    numeric = {name: a for name, a in arrays.items() if isinstance(a, np.ndarray) and a.dtype.kind in "biufc"}
    return {name: StoredArray(array.shape, array.__getitem__) for name, array in numeric.items()}


def _flatten_matlab(name: str, item: Any) -> Iterator[tuple[str, Any]]:
    """Yield everything inside nested MATLAB structs and cells, named by a path such as `scan/1/cube`."""
    if isinstance(item, list) or (isinstance(item, np.ndarray) and item.dtype.hasobject):
        item = dict(enumerate(item, 1))
    if isinstance(item, dict):
        for key, part in item.items():
            yield from _flatten_matlab(f"{name}/{key}".lstrip("/"), part)
    else:
        yield name, item


def _envi_arrays(header: Path, values: Path | None) -> dict[str, StoredArray]:
    from spectral.io import envi

    with warnings.catch_warnings(action="ignore"):  # about capitals in the header
        image = envi.open(str(header), values and str(values))
    if Path(image.filename).stat().st_size < image.offset + math.prod(image.shape) * image.sample_size:
        raise EOFError(f"{image.filename} is shorter than its header says")
    missing = image.metadata.get("data ignore value")

    def read(index: Any) -> np.ndarray:
        part = np.array(image.open_memmap(interleave="bip")[index])
        return part if missing is None else np.where(part == float(missing), np.nan, part)

    files = header, Path(image.filename)
    if image.nbands == 1:
        return {header.stem: StoredArray(image.shape[:2], lambda index: read(index)[..., 0], other_files=files)}
    title = f"Wavelength ({image.bands.band_unit})" if image.bands.band_unit else "Wavelength"
    scales = {2: (title, np.array(image.bands.centers))} if image.bands.centers else {}
    return {header.stem: StoredArray(image.shape, read, 2, scales, other_files=files)}


def _tiff_arrays(path: Path, tiff: tifffile.TiffFile) -> dict[str, StoredArray]:
    _check_size(path, sum(series.nbytes for series in tiff.series))
    if len(tiff.series) > 1 and len({series.shape for series in tiff.series}) == 1 and tiff.series[0].ndim == 2:
        pages = np.array([series.asarray() for series in tiff.series])
        return {"pages": StoredArray(pages.shape, pages.__getitem__, page_axis=0)}
    return {f"series{number}": _tiff_series(series) for number, series in enumerate(tiff.series)}


def _tiff_series(series: tifffile.TiffPageSeries) -> StoredArray:
    """Each page is taken for a band, unless an array of (side, side, bands) was saved without naming its axes."""
    array = series.asarray()
    page_axis = next((axis for axis, name in enumerate(series.axes) if name not in "YX"), None)
    has_bands_last = series.axes == "QYX" and array.shape[0] == array.shape[1] != array.shape[2]
    return StoredArray(array.shape, array.__getitem__, page_axis=2 if has_bands_last else page_axis)


def _hdf5_arrays(path: Path, transposed: bool) -> dict[str, StoredArray]:
    """MATLAB 7.3 files are HDF5 with the axes reversed."""
    arrays = {}

    def visit(name: str, item: h5py.Dataset) -> None:
        if not item.shape or not item.size or not (item.dtype.kind in "biufc" or _complex_fields(item.dtype)):
            return
        read = partial(_read_hdf5, path, name, transposed)
        if "Position_Indices" in item.attrs and item.ndim == 2:
            values = item.file[item.attrs["Spectroscopic_Values"]]
            scale = {1: (_axis_title(values.attrs, "labels"), values[0])} if len(values) == 1 else {}
            positions = _usid_positions(item.file[item.attrs["Position_Indices"]])
            if positions is not None and item.shape[1] == 1:
                arrays[name] = _usid_map(item[:, 0], positions)
            elif positions is not None:
                arrays[name] = StoredArray(item.shape, read, 1, scale, positions)
            return
        scales = {axis: dimension[0] for axis, dimension in enumerate(item.dims) if len(dimension)}
        spectral = [
            axis for axis, scale in scales.items() if _text(scale.attrs.get("dimension_type")).lower() == "spectral"
        ]
        named = {axis: (_axis_title(scale.attrs, "name"), scale[:]) for axis, scale in scales.items()}
        shape, axis = item.shape[:: -1 if transposed else 1], spectral[0] if len(spectral) == 1 else None
        arrays[name] = StoredArray(shape, read, axis, named, other_files=(Path(item.file.filename),))

    with h5py.File(path) as file:
        first_names: dict[object, str] = {}
        for name, item in _data_sets(file, "", ()):
            if (first := first_names.setdefault(item.id, name)) == name:
                visit(name, item)
            elif first in arrays:
                arrays[name] = arrays[first]  # a second name for the same array
    return arrays


def _data_sets(group: h5py.Group, prefix: str, ancestors: tuple[object, ...]) -> Iterator[tuple[str, h5py.Dataset]]:
    """Yield every data set below `group`. Links are followed, unless they are broken or circular."""
    for name in group:
        try:
            item = group.get(name)
        except RuntimeError:  # a link to itself
            continue
        if isinstance(item, h5py.Dataset):
            yield prefix + name, item
        elif isinstance(item, h5py.Group) and item.id not in (*ancestors, group.id):
            yield from _data_sets(item, f"{prefix}{name}/", (*ancestors, group.id))


def _usid_map(values: np.ndarray, positions: np.ndarray) -> StoredArray:
    """Lay out a USID table of one value per pixel as an image, with NaN where nothing was measured."""
    shape = tuple((positions.max(axis=0) + 1).tolist())

    def read(index: Any) -> np.ndarray:
        grid = np.full(shape, np.nan)
        grid[positions[:, 0], positions[:, 1]] = values
        return grid[index]

    return StoredArray(shape, read)


def _read_hdf5(path: Path, name: str, transposed: bool, index: tuple[slice, ...]) -> np.ndarray:
    with h5py.File(path) as file:
        item = file[name]
        filters = item.id.get_create_plist()
        if not all(h5py.h5z.filter_avail(filters.get_filter(k)[0]) for k in range(filters.get_nfilters())):
            import_extra("hdf5plugin", path)  # importing it adds its filters
        values = item[index[::-1]].T if transposed else item[index]
    if fields := _complex_fields(values.dtype):
        return values[fields[0]] + 1j * values[fields[1]]
    return values


def _complex_fields(dtype: np.dtype) -> tuple[str, ...] | None:
    names = dtype.names or ()
    return names if [name[0].lower() for name in names] == ["r", "i"] else None


def _usid_positions(indices: h5py.Dataset) -> np.ndarray | None:
    """Return the y and x of each row, or None unless there are two axes. USID usually lists x first."""
    if indices.shape[1] != 2:
        return None
    y_first = _text(indices.attrs.get("labels")).lower().startswith("y")
    return indices[:].astype(np.int64)[:, :: 1 if y_first else -1]


def _axis_title(attributes: Any, name: str) -> str:
    unit = _text(attributes.get("units"))
    return (_text(attributes.get(name)) or "Band") + (f" ({unit})" if unit else "")


def _text(attribute: Any) -> str:
    first = next(iter(np.ravel(attribute)), None)
    return first.decode(errors="replace") if isinstance(first, bytes) else str(first or "")


def _check_size(path: Path, size: int) -> None:
    if size > MAX_GIGABYTES * 1e9:
        raise DemError(f"{path} is above the limit of {MAX_GIGABYTES} GB for its format. Save it as HDF5 or npy.")
