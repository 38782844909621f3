"""The report of a number's estimates."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from dem.evaluation.classification import Classification
from dem.evaluation.design import ALPHA, Design
from dem.evaluation.errors import NumberLeaderboard
from dem.features.family import Family, of_each_kind
from dem.models.targets import CONFORMAL_FROM, Number
from dem.report import classification_figures, regression_figures
from dem.report.board import Board
from dem.report.page import publish
from dem.report.pipelines import network_names, outlook, with_names, with_pipeline_names
from dem.report.regions import region_figures
from dem.report.wording import amount, day_limits, if_simulated, image_cautions, in_strata, other_cause, p_value
from dem.runs.folder import Run

Regression = Classification[NumberLeaderboard]


def publish_regression(run: Run, board: Board, result: Regression, target: Number) -> list[str]:
    """Write the report, and return its finding."""
    renamed, held_out = network_names(result.families), result.held_out()
    result = with_names(result, renamed)
    parts = {name: name.partition("/")[0].split("+") for name in result.leaderboard.table.index}
    short_names = _short_names(parts, result.families)
    result = with_pipeline_names(result, short_names)
    leaderboard, images = result.leaderboard, result.images
    (factor,), error = images.factor_names, "Mean absolute error" + (f" ({target.unit})" if target.unit else "")
    name = "value" if factor == "label" else factor
    by = next((held_out[column] for column in ("day", "group") if held_out[column].nunique() > 1), None)
    if by is None:
        held_out = held_out.sort_values("value", kind="stable")
        by = images.table.label[result.specimens.table.image[held_out.index]].rename(f"true {name}")
    figures: dict[str, Any] = {
        "estimates": partial(regression_figures.estimates, held_out, target, name),
        "residuals": partial(regression_figures.residuals, held_out, by, target.unit),
        "leaderboard": partial(classification_figures.ranking, leaderboard, error, "guessing the mean"),
        "crops": partial(classification_figures.crops, result.specimens),
        **region_figures(images),
    }
    if result.learning_curve is not None:
        figures["learning"] = partial(classification_figures.learning, result.learning_curve, "mae", error)
    finding = _finding(result, target, name)
    finding[0] = if_simulated(images.simulated) + finding[0]
    cautions = _cautions(result, target) + image_cautions(images, result.checks)
    context = vars(result) | {"kept": result.kept, "renamed": renamed, "target": target, "residuals_by": by.name}
    context |= {"parts_of": {short_names[full]: names for full, names in parts.items()}}
    context |= {"finding": finding, "cautions": cautions, "outlook": outlook(result, ".3g")}
    publish(run, "regression.html", figures, board, context)
    return finding + cautions


def _short_names(parts: dict[str, list[str]], families: Mapping[str, Family]) -> dict[str, str]:
    """For each pipeline, from its `parts`. Many families together are called as in `pipelines`."""
    kinds = {tuple(families): "all"} | {names: kind for kind, names in of_each_kind(families).items()}
    short_names = {}
    for name, own in parts.items():
        kind = kinds.get(tuple(own)) if len(own) > 2 else None
        short_names[name] = f"{kind}/{name.partition('/')[2]}" if kind and kind not in families else name
    return short_names


def _finding(result: Regression, target: Number, name: str) -> list[str]:
    leaderboard, kept, design = result.leaderboard, result.kept, result.leaderboard.design
    if not leaderboard.is_evidence:
        return [
            f"The design cannot tell how well the {name} is estimated: no day can be held out, "
            "so a model may only be recognising the day.",
            f"{kept} was trained and stored. Its errors and intervals are from the days that it trained on.",
        ]
    tested = "a new droplet" if design.by == "droplet" else f"a droplet from a new {design.by}"
    error, guess = result.estimate, amount(leaderboard.guess["mae_of_mean"], target.unit)
    score = (
        f"The {name} of {tested} is estimated with a mean error of {amount(error.value, target.unit)} "
        f"(95% interval {amount(error.low)} to {amount(error.high)}), where guessing the mean gives {guess}."
    )
    p = leaderboard.beats_guessing(kept, len(result.candidates))
    if not leaderboard.can_tell:
        verdict = f"{design.strata} {design.by}s are too few to test that against guessing"
    elif p < ALPHA:
        verdict = f"That is better than guessing (p {p_value(p, '= ')})"
        score += other_cause(result.checks)
    else:
        verdict = f"That cannot be told from guessing the mean or the median (p {p_value(p, '= ')})"
    basis = f"R² = {leaderboard.table.r2[kept]:.2f}, from {in_strata(design)}, by {kept}."
    if len(result.candidates) > 1:
        basis += f" It was the best of {len(result.candidates)} pipelines, and the error above allows for that choice."
    return [score, f"{verdict}. {basis}", _example(target, leaderboard.truth), *_cnn_or_handcrafted(result, target)]


def _example(target: Number, truth: np.ndarray) -> str:
    typical = np.quantile(truth, 0.5, method="higher")
    interval = target.verdicts(np.array([[typical]]))
    low, high = amount(interval["low"][0]), amount(interval["high"][0], target.unit)
    return f"An unknown that is estimated at {amount(typical, target.unit)} gets a 95% interval of {low} to {high}."


def _cnn_or_handcrafted(result: Regression, target: Number) -> list[str]:
    if len(result.champions) < 2:
        return []
    table, pairs, names = result.leaderboard.table, result.leaderboard.pairs, list(result.champions.values())
    cnn, handcrafted = (f"{amount(table.mae[name], target.unit)} ({name})" for name in names)
    p = pairs.p_holm[pairs.a.isin(names) & pairs.b.isin(names)].item()
    verdict = "The gap is significant." if p < ALPHA else "These cannot be told apart."
    return [f"The best CNN features give {cnn}, and the best handcrafted ones {handcrafted}. {verdict}"]


def _cautions(result: Regression, target: Number) -> list[str]:
    leaderboard = result.leaderboard
    design = leaderboard.design if leaderboard.is_evidence else Design.of(result.images.table)
    cautions = day_limits(design)
    if design.by == "droplet":
        cautions.append("Without groups or days, the error is that for more droplets from these same flasks.")
    if leaderboard.is_evidence and not target.calibrated:
        cautions.append(
            f"The intervals rest on fewer than {CONFORMAL_FROM} independent errors, and so assume normal ones. "
            f"More {design.by}s make them narrower."
        )
    return cautions
