"""Recognition imaging (Nikiforov et al. 2009): a class for every pixel of a spectral cube."""

import io
import math
from pathlib import Path

import numpy as np
import pandas as pd

from dem.data.scan import Scan, ScanSource
from dem.evaluation.maps import ClassMap, block_accuracy, held_out_blocks
from dem.features.spectra import Cleaning
from dem.models.recogniser import Recogniser
from dem.models.recognition import Recognition, RecognitionFitter, Spectra
from dem.models.store import StoredModel
from dem.runs.cache import Arrays, Cache
from dem.runs.errors import DemError
from dem.runs.files import write
from dem.runs.folder import Run
from dem.runs.progress import track
from dem.studies.base import Application, ModelUser, Outcome, Study

_SAMPLE = 5_000_000  # values, at most, of the unlabelled pixels and again of the labelled ones


class RecognitionStudy(Study[Scan]):
    name: str = "spm"
    data: ScanSource = ScanSource()
    model: Recognition = Recognition()

    def load(self, cache: Cache, output_dir: Path) -> Scan:
        scan = self.data.load(cache)
        _check_classes(scan, scan.labels.ravel(), "")
        return scan

    def conduct(self, scan: Scan, run: Run) -> Outcome:
        spectra = self._sample(scan)

        from dem.report.board import Board
        from dem.report.recognition import publish_recognition

        with Board(run) as board:
            fitter = RecognitionFitter(self.model, spectra, self.trainer, run.cache, self.seed, board.curves)
            labelled, sizes, accuracy = np.flatnonzero(spectra.labels), None, None
            if len(labelled):
                held_out, side = held_out_blocks(
                    spectra.pixels[labelled], spectra.labels[labelled], scan.cube.shape, self.seed
                )
                size, sizes = fitter.choose_size(labelled[~held_out])
                state, tested = fitter.fit(labelled, size, "Final network"), labelled[held_out]
                if len(tested):
                    trial = fitter.fit(labelled[~held_out], size, "Without held-out blocks")
                    predicted = fitter.predict(trial, tested)
                    accuracy = block_accuracy(predicted, spectra.labels[tested], scan.classes, side)
            else:
                state = fitter.cluster()
            facts = {
                "bands": scan.cube.bands,
                "complex": scan.cube.is_complex,
                "simulated": scan.simulated,
                "colours": {colour: number for number, colour in scan.colours.items()},
            }
            StoredModel("recognition", facts, {"recogniser": state}).save(run.folder)
            result = _recognise(scan, state, run)
            metrics = result.metrics(scan) | {"accuracy": accuracy and accuracy.overall}
            finding = publish_recognition(run, board, scan, result, spectra, sizes, accuracy)
            board.summary(metrics)
        return Outcome(run.folder, metrics, finding)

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


class CubePrediction(ModelUser[Scan]):
    data: ScanSource

    def load(self, cache: Cache, output_dir: Path) -> Application[Scan]:
        model = StoredModel.load(self.trained)
        if model.kind != "recognition":
            raise DemError(f"The model in {self.trained} is for images. Give them with data.root=DIR.")
        scan, facts = self.data.load(cache, model.facts["bands"]), model.facts
        if (scan.cube.bands, scan.cube.is_complex) != (facts["bands"], facts["complex"]):
            kinds = ["complex" if is_complex else "real" for is_complex in (scan.cube.is_complex, facts["complex"])]
            raise DemError(
                f"{scan.cube.path} has {scan.cube.bands} {kinds[0]} bands, but the model was trained on "
                f"{facts['bands']} {kinds[1]} ones. Record the cube with the same settings, or train on it."
            )
        return Application(model, scan.numbered_like(facts["colours"]))

    def conduct(self, new: Application[Scan], run: Run) -> Outcome:
        from dem.report.recognition import publish_recognition

        scan = new.data
        result = _recognise(scan, new.model.parts["recogniser"], run)
        marked = scan.labels > 0
        accuracy = (result.labels == scan.labels)[marked].mean() if marked.any() else None
        metrics = result.metrics(scan) | {"simulated": new.model.facts["simulated"], "accuracy": accuracy}
        return Outcome(
            run.folder,
            metrics,
            publish_recognition(run, None, scan, result, simulated_model=bool(metrics["simulated"])),
        )


def _recognise(scan: Scan, state: Arrays, run: Run) -> ClassMap:
    """Classify the cube a chunk at a time, and write `labels.npy`."""
    recogniser, shape = Recogniser(state), scan.cube.shape
    labels = np.zeros(math.prod(shape), np.int32 if state["classes"].max() < 2**31 else np.int64)
    components = np.full((len(labels), min(state["axes"].shape[1], 6)), np.nan, np.float32)
    for pixels, spectra in track(scan.cube, "Recognising", len(scan.cube)):
        labels[pixels], leading = recogniser(spectra)
        components[pixels] = leading[:, :6]
    content = io.BytesIO()
    np.save(content, labels.reshape(shape))
    write(run.folder / "labels.npy", content.getvalue())
    return ClassMap(labels.reshape(shape), state["classes"], components.reshape(*shape, -1))


def _check_classes(scan: Scan, labels: np.ndarray, condition: str) -> None:
    if len(scan.classes) == 1:
        raise DemError(f"Only class {scan.classes[0]} is labelled. Mark a second one too, such as the substrate.")
    for value in scan.classes:
        if (count := np.count_nonzero(labels == value)) < 2:
            name = f"Class {value}" + (f" ({scan.colours[value]})" if scan.colours else "")
            raise DemError(
                f"{name} has {count} labelled pixel{condition}, and needs at least 2. Mark more, or erase it."
            )
