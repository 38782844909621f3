"""The fitted model of recognition imaging."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from dem.data.scan import Scan, ScanSource
from dem.runs.cache import Arrays, Cache
from dem.runs.errors import DemError
from dem.runs.progress import track
from dem.studies.model import Model
from dem.studies.recognition.maps import ClassMap
from dem.studies.recognition.recogniser import Recogniser

_MAPPED_COMPONENTS = 6  # how many principal components a map keeps for the figures


class RecognitionModel(Model):
    """Assigns a class to each spectrum of a cube.

    Attributes:
        bands, complex: How many bands the training cube had, and whether its values were complex.
        colours: For labels that were painted, the class of each colour.
        recogniser: The state of a `Recogniser`.
    """

    kind = "recognition"
    takes = "a cube. Give it one with data.cube=FILE"

    bands: int
    complex: bool
    colours: dict[str, int]
    recogniser: Arrays

    @classmethod
    def of(cls, scan: Scan, recogniser: Arrays) -> "RecognitionModel":
        return cls(
            simulated=scan.simulated,
            bands=scan.cube.bands,
            complex=scan.cube.is_complex,
            colours={colour: number for number, colour in scan.colours.items()},
            recogniser=recogniser,
        )

    def read(self, source: ScanSource, cache: Cache) -> Scan:
        """Load a new cube, and check that it has the same bands as the training cube."""
        scan = source.load(cache, self.bands)
        if (scan.cube.bands, scan.cube.is_complex) != (self.bands, self.complex):
            kinds = ["complex" if is_complex else "real" for is_complex in (scan.cube.is_complex, self.complex)]
            raise DemError(
                f"{scan.cube.path} has {scan.cube.bands} {kinds[0]} bands, but the model was trained on "
                f"{self.bands} {kinds[1]} ones. Record the cube with the same settings, or train on it."
            )
        return scan.numbered_like(self.colours)

    def predict(self, cube: str | Path, **data: Any) -> np.ndarray:
        """The class of each pixel of a cube's file, and 0 where none is recognised. `data` has further keys."""
        return self.map_of(self.read(ScanSource.model_validate({"cube": cube, **data}), Cache())).labels

    def map_of(self, scan: Scan) -> ClassMap:
        """Classify every pixel. The cube is read a chunk at a time, so it need not fit the memory."""
        recogniser, shape, classes = Recogniser(self.recogniser), scan.cube.shape, self.recogniser["classes"]
        labels = np.zeros(math.prod(shape), np.int32 if classes.max() < 2**31 else np.int64)
        components = np.full((len(labels), min(recogniser.n_leading, _MAPPED_COMPONENTS)), np.nan, np.float32)
        for pixels, spectra in track(scan.cube, "Recognising", len(scan.cube)):
            labels[pixels], leading = recogniser(spectra)
            components[pixels] = leading[:, :_MAPPED_COMPONENTS]
        return ClassMap(labels.reshape(shape), classes, components.reshape(*shape, -1))
