"""The report of a prediction on images."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dem.data.images import Conventions, ImageSet
from dem.data.pixel_size import TOLERANCE
from dem.estimators.targets import CALIBRATED_FROM, CONFORMAL_FROM, Classes, Number
from dem.report.cautions import doubtful_guesses
from dem.report.label_style import LabelStyle
from dem.report.page import data_tables, publish
from dem.report.regions import region_figures
from dem.report.wording import amount, counted, listing
from dem.runs.folder import Run

_MOST_LISTED = 3  # with more images or groups, the finding only sums them up


@dataclass(frozen=True)
class Predictions:
    """The predictions for each image (`table`) and each sample (`groups`), and how the `training` images were read."""

    images: ImageSet
    table: pd.DataFrame
    groups: pd.DataFrame
    metrics: dict[str, Any]
    training: Conventions
    target: Classes | Number


def publish_prediction(run: Run, result: Predictions) -> list[str]:
    """Write the report, and return its finding."""
    images, table, metrics, target = result.images, result.table, result.metrics, result.target
    noun = "image" if images.drops is None else "drop"
    if isinstance(target, Number):
        finding = _number_finding(table, metrics, target, noun)
    else:
        finding = _class_finding(table, metrics, noun)
    finding += _group_finding(result.groups, target)
    cautions = _cautions(result, run.config["data"]["pixel_size_um"]) + doubtful_guesses(images)
    tables, label_style = data_tables(images, None), LabelStyle.of(run.config, images)
    run.write_tables(tables)
    context = vars(result) | {"tables": tables, "finding": finding, "cautions": cautions}
    context |= {"is_number": isinstance(target, Number), "simulated": metrics["simulated"]}
    return publish(run, "prediction/report.html", region_figures(images, label_style), context, label_style)


def _cautions(result: Predictions, given_pixel_size: float | None) -> list[str]:
    images, metrics, target = result.images, result.metrics, result.target
    beyond = int(result.table.get("beyond_training", pd.Series()).sum())
    resampled = int(((images.table.pixel_size_um / (images.pixel_size_um or np.nan) - 1).abs() > TOLERANCE).sum())
    advice = "" if given_pixel_size else " If their files state it wrongly, set data.pixel_size_um."
    unlike = metrics["n_unlike_training"]
    only_one_size_known = bool(result.training.pixel_size_um) != bool(images.pixel_size_um)
    rough = f"Confidences are rough: calibrating them takes {CALIBRATED_FROM} held-out droplets, with their days whole."
    if isinstance(target, Number):
        rough = f"The intervals are rough: they rest on fewer than {CONFORMAL_FROM} independent errors."
    cautions = {
        f"Dilute or recalibrate for {counted(beyond, 'image')} beyond the values of the training.": beyond,
        f"Resampling changed the pixel size of {counted(resampled, 'image')}.{advice}": resampled,
        f"Do not rely on the prediction for {counted(unlike, 'image')} unlike the training set.": unlike,
        "The training did not show that a sample's droplets err independently, so a group's answer is "
        "no surer than a droplet's.": target.likeness == 1 and (result.groups.n_droplets > 1).any(),
        rough: not metrics["calibrated"],
        "The model was trained on simulated data.": metrics["simulated"],
        "The pixel size is known for only one of the training set and these images: "
        "check that it is the same.": only_one_size_known,
    }
    return [caution for caution, applies in cautions.items() if applies]


def _group_finding(groups: pd.DataFrame, target: Classes | Number) -> list[str]:
    if len(groups) > _MOST_LISTED:
        return [f"groups.csv has one answer for each of the {len(groups)} samples."]
    rows = groups.itertuples()
    return [f"{row.group}, from {counted(row.n_droplets, 'droplet')}: {_answer(row, target)}." for row in rows]


def _answer(group: Any, target: Classes | Number) -> str:
    if not group.n_droplets or group.n_unlike_training > group.n_droplets / 2:
        return "unlike the training set"
    if isinstance(target, Number):
        return _estimate(group, target.unit)
    return f"{group.prediction} (confidence {min(group.confidence, 0.99):.0%})"


def _estimate(row: Any, unit: str) -> str:
    return f"{amount(row.prediction, unit)} (95% interval {amount(row.low)} to {amount(row.high)})"


def _class_finding(table: pd.DataFrame, metrics: dict[str, Any], noun: str) -> list[str]:
    counts = table.prediction.mask(table.unlike_training, "nothing in the training set").value_counts()
    looks = (f"{count} {'looks' if count == 1 else 'look'} like {label}" for label, count in counts.items())
    finding = [f"Of {counted(len(table), noun)}, {listing(looks)}."]
    if metrics["accuracy"] is not None:
        finding.append(f"{metrics['accuracy']:.1%} of those labelled with a known class are predicted as labelled.")
    if metrics["n_unknown_labels"]:
        unknown = table[(table.label != "") & ~("p_" + table.label).isin(table.columns)]
        finding.append(
            f"The model lacks the label of {counted(len(unknown), 'image')} ({listing(unknown.label.unique())}), "
            f"so it cannot get them right. It flags {unknown.unlike_training.sum()} of them as unlike its training set."
        )
    return finding


def _number_finding(table: pd.DataFrame, metrics: dict[str, Any], target: Number, noun: str) -> list[str]:
    estimated, unit = table.dropna(subset="prediction"), target.unit
    if len(estimated) <= _MOST_LISTED:
        finding = [f"{row.path}: {_estimate(row, unit)}." for row in estimated.itertuples()]
        finding = finding or ["No image could be measured."]
    else:
        low, middle, high = estimated.prediction.quantile([0, 0.5, 1])
        finding = [
            f"The estimates of {counted(len(estimated), noun)} run from {amount(low)} to {amount(high, unit)}, "
            f"with a median of {amount(middle, unit)}."
        ]
    if metrics["mae"] is not None:
        finding.append(
            f"Where the label gives the value, the mean error is {amount(metrics['mae'], unit)}, "
            f"and {metrics['coverage']:.0%} of the intervals hold it."
        )
    if unscored := metrics["n_unknown_labels"]:
        finding.append(f"Not scored: {counted(unscored, 'image')} whose label is no number in the training's unit.")
    return finding
