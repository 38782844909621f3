"""Loading a scan: a spectral cube with the user's labels and topography."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from dem.data.simulators.bacteria import BacteriaSimulator
from dem.io.arrays import find_array
from dem.io.cube import Cube
from dem.io.painting import read_painting
from dem.io.reader import read_image
from dem.runs.cache import Cache
from dem.runs.errors import DemError
from dem.runs.files import digest, file_digest
from dem.runs.settings import Settings, UserPath

MAX_CLASSES = 64
_PICTURES = ".png", ".bmp", ".gif", ".jpg", ".jpeg"


@dataclass(frozen=True)
class Scan:
    """The input of the recognition study.

    Attributes:
        labels: The class of each pixel; 0 is unlabelled.
        colours: For a mask painted in colour, the colour of each class.
    """

    cube: Cube
    labels: np.ndarray
    colours: dict[int, str]
    topography: np.ndarray | None
    simulated: bool
    content: str  # a digest of the cube

    @property
    def classes(self) -> np.ndarray:
        return np.setdiff1d(self.labels, 0)

    def numbered_like(self, colours: dict[str, int]) -> "Scan":
        """Renumber painted classes by a model's `colours`. A colour that the model does not know is unlabelled."""
        if not (self.colours and colours):
            return self
        numbers = np.array([0, *(colours.get(colour, 0) for colour in self.colours.values())])
        by_number = {number: colour for colour, number in colours.items()}
        return replace(self, labels=numbers[self.labels], colours=by_number)

    def digest(self) -> str:
        return digest(self.content, self.labels, self.topography)


class ScanSource(Settings):
    """A cube with its labels and topography or, with no cube, the simulator.

    Attributes:
        dataset, labels_dataset, topography_dataset: Which array to take, from a file that holds several.
        rectangles: Labels as (class, x, y, width, height), drawn over any from the file.
    """

    cube: UserPath | None = None
    dataset: str | None = None
    spectral_axis: Literal[-1, 0, 1, 2] | None = None
    labels: UserPath | None = None
    labels_dataset: str | None = None
    rectangles: tuple[tuple[PositiveInt, NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt], ...] = ()
    topography: UserPath | None = None
    topography_dataset: str | None = None
    simulator: BacteriaSimulator = BacteriaSimulator()

    def load(self, cache: Cache, bands: int | None = None) -> Scan:
        """`bands` is the length of the spectra that a model expects."""
        if self.cube:
            return self._read(self.cube, bands, simulated=False)
        if self.labels or self.topography:
            raise DemError("data.labels and data.topography need the cube that they belong to: data.cube=FILE.")
        file = cache.file("simulated", ("scan", self.simulator), ".h5", self.simulator.file)
        parts = {"labels": None if self.rectangles else file, "labels_dataset": "labels"}
        parts |= {"topography": file, "topography_dataset": "topography"}
        return self.model_copy(update=parts)._read(file, bands, simulated=True)

    def _read(self, path: Path, bands: int | None, simulated: bool) -> Scan:
        array = find_array(path, 3, self.dataset, "data.dataset")
        labels, colours = _read_labels(self.labels, self.labels_dataset) if self.labels else (None, {})
        cube = Cube.of(path, array, self.spectral_axis, None if labels is None else labels.shape, bands)
        topography = None
        if self.topography and self.topography.suffix.lower() in _PICTURES:
            topography = np.atleast_3d(read_image(self.topography)).mean(axis=2)
        elif self.topography:
            topography = _read_map(self.topography, self.topography_dataset, "data.topography_dataset")
        for file, values in ((self.labels, labels), (self.topography, topography)):
            if values is not None and values.shape != cube.shape:
                raise DemError(
                    f"{file} has the shape {values.shape}, but the cube has {cube.shape} pixels. They must match."
                )

        labels = np.zeros(cube.shape, np.int64) if labels is None else labels
        for rectangle in self.rectangles:
            value, x, y, width, height = rectangle
            if y + height > cube.shape[0] or x + width > cube.shape[1]:
                raise DemError(
                    f"The rectangle {list(rectangle)} of data.rectangles, [class, x, y, width, height], leaves the "
                    f"cube, which is {cube.shape[1]} wide and {cube.shape[0]} high."
                )
            labels[y : y + height, x : x + width] = value
        content = digest(sorted(map(file_digest, {path, *array.other_files})), self.dataset, cube.axis)
        return Scan(cube, labels, colours, topography, simulated, content)


def _read_map(path: Path, name: str | None, key: str) -> np.ndarray:
    return find_array(path, 2, name, key).read(np.s_[:, :])


def _read_labels(path: Path, name: str | None) -> tuple[np.ndarray, dict[int, str]]:
    is_picture = path.suffix.lower() in _PICTURES
    values, colours = read_painting(path) if is_picture else (_read_map(path, name, "data.labels_dataset"), {})
    values = np.nan_to_num(values)
    if np.iscomplexobj(values) or values.min() < 0 or (values != np.rint(values)).any():
        raise DemError(f"{path} must hold whole numbers from 0 up, where 0 is unlabelled.")
    if not values.any():
        raise DemError(f"{path} labels no pixel. Mark some, or leave data.labels out to get a k-means map.")
    if (count := np.count_nonzero(np.unique(values))) > MAX_CLASSES:
        raise DemError(
            f"{path} has {count} different values, above the limit of {MAX_CLASSES} classes. "
            "Paint in a few plain colours, and save as PNG."
        )
    return values.astype(np.int64), colours
