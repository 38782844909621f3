"""The work of recognition imaging."""

from typing import TYPE_CHECKING

import numpy as np

from dem.data.scan import Scan
from dem.runs.folder import Run
from dem.studies.base import Outcome
from dem.studies.recognition.fitter import RecognitionFitter
from dem.studies.recognition.maps import block_accuracy, held_out_blocks
from dem.studies.recognition.model import RecognitionModel
from dem.studies.recognition.report import RecognitionResult, publish_recognition
from dem.studies.recognition.settings import Spectra

if TYPE_CHECKING:
    from dem.studies.recognition.study import RecognitionStudy


def conduct(study: "RecognitionStudy", scan: Scan, spectra: Spectra, run: Run) -> Outcome:
    with study.logged(run) as (loggers, runner):
        fitter = RecognitionFitter(study.model, spectra, runner)
        labelled = np.flatnonzero(spectra.labels)
        sizes = accuracy = None
        if len(labelled):
            pixels, labels = spectra.pixels[labelled], spectra.labels[labelled]
            held_out, side = held_out_blocks(pixels, labels, scan.cube.shape, study.seed)
            size, sizes = fitter.choose_size(labelled[~held_out])
            state = fitter.fit(labelled, size, "Final network")
            if held_out.any():
                trial = fitter.fit(labelled[~held_out], size, "Without held-out blocks")
                predicted = fitter.predict(trial, labelled[held_out])
                accuracy = block_accuracy(predicted, labels[held_out], scan.classes, side)
        else:
            state = fitter.cluster()

        model = RecognitionModel.of(scan, state)
        model.save(run.folder)
        result = model.map_of(scan)
        run.write_array("labels.npy", result.labels)
        metrics = result.metrics(scan) | {"accuracy": accuracy and accuracy.overall}
        finding = publish_recognition(
            run, loggers, RecognitionResult(scan, result, scan.simulated, spectra, sizes, accuracy)
        )
        loggers.summary(metrics)
    return Outcome(run.folder, metrics, finding)
