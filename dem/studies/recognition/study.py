"""The settings of the recognition study, and its checks of the data. `analysis.py` does the work."""

from pathlib import Path

import numpy as np
import pandas as pd

from dem.data.scan import Scan, ScanSource
from dem.runs.cache import Cache
from dem.runs.errors import DemError
from dem.runs.folder import Run
from dem.studies.base import Outcome, Study
from dem.studies.lightning_settings import LightningSettings
from dem.studies.recognition.settings import Recognition, Spectra
from dem.studies.recognition.spectra import Cleaning

_SAMPLE = 5_000_000  # values, at most, of the unlabelled pixels and again of the labelled ones


class RecognitionStudy(LightningSettings, Study[Scan]):
    """Trains on the labelled pixels of a cube, and maps all of it.

    Attributes:
        data: The cube and its labels.
        model: The projection and the network.
    """

    name: str = "spm"
    data: ScanSource = ScanSource()
    model: Recognition = Recognition()

    def load(self, cache: Cache, output_dir: Path) -> Scan:
        scan = self.data.load(cache)
        _check_classes(scan, scan.labels.ravel(), "")
        return scan

    def conduct(self, scan: Scan, run: Run) -> Outcome:
        spectra = self._sample(scan)
        from dem.studies.recognition.analysis import conduct

        return conduct(self, scan, spectra, run)

    def _sample(self, scan: Scan) -> Spectra:
        """The labelled pixels and a random sample of the others, thinned so that any cube fits the memory."""
        cube, rng = scan.cube, np.random.default_rng(self.seed)
        pixels = rng.permutation(cube.measured())
        labels, budget = scan.labels.ravel()[pixels], _SAMPLE // (cube.bands * (1 + cube.is_complex))
        rank = pd.Series(pixels).groupby(labels).cumcount().to_numpy()
        pixels = np.sort(pixels[rank < np.where(labels, max(budget // max(len(scan.classes), 1), 200), budget)])
        raw, labels = cube.spectra_at(pixels), scan.labels.ravel()[pixels]
        cleaning = Cleaning.fit(raw, labels, self.model.despike)
        cleaned = cleaning(raw)
        whole = ~np.isnan(cleaned.lengths)
        if cube.bands < 3 or whole.sum() < self.model.clusters or not cleaned.values.any():
            raise DemError(
                f"{cube.path} holds too few whole spectra that differ, or fewer than 3 bands. Is it the right array?"
            )
        _check_classes(scan, labels[whole], " with a whole spectrum")
        return Spectra(raw[whole], cleaned[whole], labels[whole], pixels[whole], cleaning)


def _check_classes(scan: Scan, labels: np.ndarray, condition: str) -> None:
    if len(scan.classes) == 1:
        raise DemError(f"Only class {scan.classes[0]} is labelled. Mark a second one too, such as the substrate.")
    for value in scan.classes:
        if (count := np.count_nonzero(labels == value)) < 2:
            name = f"Class {value}" + (f" ({scan.colours[value]})" if scan.colours else "")
            raise DemError(
                f"{name} has {count} labelled pixel{condition}, and needs at least 2. Mark more, or erase it."
            )
