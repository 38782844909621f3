"""The report of a prediction on images."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dem.data.images import Conventions, ImageSet
from dem.data.pixel_size import TOLERANCE
from dem.estimators.targets import CALIBRATED_FROM, CONFORMAL_FROM, Classes, Number
from dem.report.label_style import LabelStyle
from dem.report.page import data_tables, publish
from dem.report.regions import region_figures
from dem.report.wording import amount, counted, doubtful_guesses, listing
from dem.runs.folder import Run

_MOST_LISTED = 3


@dataclass(frozen=True)
class Predictions:
    """The `table` for these `images`, that of their `groups`, and how those of the `training` were read."""

    images: ImageSet
    table: pd.DataFrame
    groups: pd.DataFrame
    metrics: dict[str, Any]
    training: Conventions
    target: Classes | Number


def publish_prediction(run: Run, result: Predictions) -> list[str]:
    """Write the report, and return its finding."""
    images, table, metrics, training = result.images, result.table, result.metrics, result.training
    target = result.target
    is_number, noun = isinstance(target, Number), "image" if images.drops is None else "drop"
    finding = (
        _of_numbers(table, metrics, target, noun) if isinstance(target, Number) else _of_classes(table, metrics, noun)
    )
    finding += _of_groups(result.groups, target)
    known_size = training.pixel_size_um
    unlike = metrics["n_unlike_training"]
    resampled = int(((images.table.pixel_size_um / (images.pixel_size_um or np.nan) - 1).abs() > TOLERANCE).sum())
    advice = "" if run.config["data"]["pixel_size_um"] else " If their files state it wrongly, set data.pixel_size_um."
    rough = f"Confidences are rough: calibrating them takes {CALIBRATED_FROM} held-out droplets, with their days whole."
    if is_number:
        rough = f"The intervals are rough: they rest on fewer than {CONFORMAL_FROM} independent errors."
    beyond = int(table.get("beyond_training", pd.Series()).sum())
    cautions = {
        f"Dilute or recalibrate for {counted(beyond, 'image')} beyond the values of the training.": beyond,
        f"Resampling changed the pixel size of {counted(resampled, 'image')}.{advice}": resampled,
        f"Do not rely on the prediction for {counted(unlike, 'image')} unlike the training set.": unlike,
        "The training did not show that a sample's droplets err independently, so a group's answer is "
        "no surer than a droplet's.": target.likeness == 1 and (result.groups.n_droplets > 1).any(),
        rough: not metrics["calibrated"],
        "The model was trained on simulated data.": metrics["simulated"],
        "The pixel size is known for only one of the training set and these images: check that it is the same.": bool(
            known_size
        )
        != bool(images.pixel_size_um),
    }
    said = [caution for caution, applies in cautions.items() if applies] + doubtful_guesses(images)
    tables, label_style = data_tables(images, None), LabelStyle.of(run.config, images)
    run.write_tables(tables)
    context = {
        "tables": tables,
        "images": images,
        "table": table,
        "groups": result.groups,
        "is_number": is_number,
        "unit": target.unit if isinstance(target, Number) else "",
        "finding": finding,
        "cautions": said,
        "simulated": metrics["simulated"],
    }
    publish(run, "prediction/report.html", region_figures(images, label_style), context, label_style)
    return finding + said


def _of_groups(groups: pd.DataFrame, target: Classes | Number) -> list[str]:
    def answer(row: Any) -> str:
        if not row.n_droplets or row.n_unlike_training > row.n_droplets / 2:
            return "unlike the training set"
        if isinstance(target, Number):
            return f"{amount(row.prediction, target.unit)} (95% interval {amount(row.low)} to {amount(row.high)})"
        return f"{row.prediction} (confidence {min(row.confidence, 0.99):.0%})"

    if len(groups) > _MOST_LISTED:
        return [f"groups.csv has one answer for each of the {len(groups)} samples."]
    return [f"{row.group}, from {counted(row.n_droplets, 'droplet')}: {answer(row)}." for row in groups.itertuples()]


def _of_classes(table: pd.DataFrame, metrics: dict[str, Any], noun: str) -> list[str]:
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


def _of_numbers(table: pd.DataFrame, metrics: dict[str, Any], target: Number, noun: str) -> list[str]:
    estimated, unit = table.dropna(subset="prediction"), target.unit
    if len(estimated) <= _MOST_LISTED:
        finding = [
            f"{row.path}: {amount(row.prediction, unit)} (95% interval {amount(row.low)} to {amount(row.high)})."
            for row in estimated.itertuples()
        ] or ["No image could be measured."]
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
