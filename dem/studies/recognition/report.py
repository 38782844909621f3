"""The report of recognition imaging, and of a prediction on a cube."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from dem.data.scan import Scan
from dem.report.page import Figures, publish
from dem.report.wording import if_simulated, listing
from dem.runs.folder import Run
from dem.studies.recognition import figures as draw
from dem.studies.recognition.maps import MIN_BLOCKS, MIN_PIXELS, BlockAccuracy, ClassMap
from dem.studies.recognition.settings import Spectra

if TYPE_CHECKING:
    from dem.report.loggers import RunLoggers


@dataclass(frozen=True)
class RecognitionResult:
    """A cube's map of classes, with what its report needs to know of the training.

    Attributes:
        simulated: The model was trained on simulated data.
        spectra: The spectra that the model was trained on; None in a prediction.
        sizes: The network sizes that were tried; None without labels.
    """

    scan: Scan
    map: ClassMap
    simulated: bool
    spectra: Spectra | None = None
    sizes: pd.DataFrame | None = None
    accuracy: BlockAccuracy | None = None


def publish_recognition(run: Run, loggers: "RunLoggers | None", result: RecognitionResult) -> list[str]:
    """Write the report, and return its finding."""
    scan, class_map = result.scan, result.map
    spectra, sizes, accuracy = result.spectra, result.sizes, result.accuracy
    figures: Figures = {
        "overlay": partial(draw.overlay, scan, class_map),
        "classes": partial(draw.class_maps, class_map),
    }
    if spectra:
        labels = spectra.labels if sizes is not None else class_map.labels.ravel()[spectra.pixels]
        figures["spectra"] = partial(draw.mean_spectra, scan, spectra, labels, class_map.classes)
        figures["eigenvalues"] = partial(draw.eigenvalues, spectra)
        figures["components"] = partial(draw.components, class_map, spectra)

    measured = max(int((~class_map.missing).sum()), 1)
    table = pd.DataFrame({"value": class_map.classes}, class_map.classes)
    table["share"] = [(class_map.labels == value).sum() / measured for value in class_map.classes]
    table["labelled"] = [(scan.labels == value).sum() for value in class_map.classes]
    table = table.join(accuracy.by_class) if accuracy else table
    table = table.assign(colour=pd.Series(scan.colours)) if scan.colours else table

    shares = listing(f"{row.share:.1%} are class {row.value}" for row in table.itertuples())
    shares = shares if len(table) <= 6 else f"{table.share.sum():.1%} are in one of {len(table)} classes"
    unknown = max(1 - table.share.sum(), 0)
    finding = [f"{if_simulated(scan.simulated)}Of {measured:,} pixels, {shares}; {unknown:.1%} are unrecognised."]
    cautions = ["The model was trained on simulated data."] if result.simulated and not spectra else []
    if spectra and sizes is None:
        finding.append("No pixel was labelled, so the classes are k-means clusters of the spectra.")
    elif spectra:
        if accuracy:
            finding.append(
                f"In spatial blocks that were held out, {accuracy.overall:.1%} of the labelled pixels get their class."
            )
        if len(untested := table.value[table.accuracy.isna()] if accuracy else table.value):
            cautions.append(
                f"The accuracy of class {listing(untested)} is not known: testing a class takes {MIN_PIXELS} labelled "
                f"pixels in {MIN_BLOCKS} blocks. Mark more, in several places."
            )
    if missing := int(class_map.missing.sum()):
        cautions.append(f"{missing:,} pixels were not measured or hold NaN. They were left out, and are 0 in the map.")
    if spectra and (dead := int(spectra.cleaning.dead.sum())):
        cautions.append(f"{dead} bands are mostly NaN, and were left out.")
    run.write_tables({"classes": table} if sizes is None else {"classes": table, "sizes": sizes})
    context = {"scan": scan, "table": table, "sizes": sizes, "accuracy": accuracy, "trained": bool(spectra)}
    context |= {"finding": finding, "cautions": cautions, "simulated": result.simulated}
    publish(run, "recognition/report.html", figures, context, loggers=loggers)
    return finding + cautions
