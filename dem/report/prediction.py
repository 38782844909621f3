"""The report of a prediction on images."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dem.data.images import Conventions, ImageSet
from dem.data.pixel_size import TOLERANCE
from dem.models.targets import CALIBRATED_FROM
from dem.report.page import publish
from dem.report.regions import region_figures
from dem.report.wording import counted, listing
from dem.runs.folder import Run


@dataclass(frozen=True)
class Predictions:
    """The `table` for these `images`, and how those of the `training` were read."""

    images: ImageSet
    table: pd.DataFrame
    metrics: dict[str, Any]
    training: Conventions


def publish_prediction(run: Run, result: Predictions) -> list[str]:
    """Write the report, and return its finding."""
    images, table, metrics, training = result.images, result.table, result.metrics, result.training
    counts = table.prediction.mask(table.unlike_training, "nothing in the training set").value_counts()
    looks = (f"{count} {'looks' if count == 1 else 'look'} like {label}" for label, count in counts.items())
    finding = [f"Of {counted(len(table), 'image')}, {listing(looks)}."]
    if metrics["accuracy"] is not None:
        finding.append(f"{metrics['accuracy']:.1%} of those labelled with a known class are predicted as labelled.")
    if metrics["n_unknown_labels"]:
        unknown = table[(table.label != "") & ~("p_" + table.label).isin(table.columns)]
        finding.append(
            f"The model lacks the label of {counted(len(unknown), 'image')} ({listing(unknown.label.unique())}), "
            f"so it cannot get them right. It flags {unknown.unlike_training.sum()} of them as unlike its training set."
        )
    known_size = training.pixel_size_um
    unlike = metrics["n_unlike_training"]
    resampled = int(((images.table.pixel_size_um / (images.pixel_size_um or np.nan) - 1).abs() > TOLERANCE).sum())
    advice = "" if run.config["data"]["pixel_size_um"] else " If their files state it wrongly, set data.pixel_size_um."
    rough = f"Confidences are rough: calibrating them takes {CALIBRATED_FROM} held-out droplets, with their days whole."
    cautions = {
        f"Resampling changed the pixel size of {counted(resampled, 'image')}.{advice}": resampled,
        f"These images are {images.scale.described}, unlike those of the training.": images.scale != training.scale,
        f"Do not rely on the prediction for {counted(unlike, 'image')} unlike the training set.": unlike,
        rough: not metrics["calibrated"],
        "The model was trained on simulated data.": metrics["simulated"],
        "The pixel size is known for only one of the training set and these images: check that it is the same.": bool(
            known_size
        )
        != bool(images.pixel_size_um),
    }
    said = [caution for caution, applies in cautions.items() if applies]
    context = {
        "images": images,
        "table": table,
        "finding": finding,
        "cautions": said,
        "simulated": metrics["simulated"],
    }
    publish(run, "prediction.html", region_figures(images), None, context)
    return finding + said
