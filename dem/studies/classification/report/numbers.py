"""The report of a number's estimates."""

from functools import partial

import numpy as np

from dem.estimators.targets import CONFORMAL_FROM, Number
from dem.evaluation.number_leaderboard import NumberLeaderboard
from dem.report.label_style import LabelStyle
from dem.report.loggers import RunLoggers
from dem.report.names import capitalised
from dem.report.page import Figures, data_tables, publish
from dem.report.regions import region_figures
from dem.report.wording import amount, day_limits, if_simulated, image_cautions, in_strata, other_cause, p_value
from dem.runs.folder import Run
from dem.statistics.design import ALPHA, Design
from dem.studies.classification.findings import Classification
from dem.studies.classification.report import figures as class_figures
from dem.studies.classification.report import number_figures, pictures
from dem.studies.classification.report.pipelines import cnn_or_handcrafted, in_plain_words, pipelines_context

Regression = Classification[NumberLeaderboard]


def publish_regression(run: Run, loggers: RunLoggers, result: Regression, target: Number) -> list[str]:
    """Write the report, and return its finding."""
    held_out, tables = result.held_out(), data_tables(result.images, result.checks) | result.sample_tables()
    run.write_tables(tables)
    result, label_style = (
        in_plain_words(result, run.config["classifier"]),
        LabelStyle.of(run.config, result.specimens.images),
    )
    leaderboard, images = result.leaderboard, result.images
    (factor,), error = images.factor_names, "Mean absolute error" + (f" ({target.unit})" if target.unit else "")
    name = "value" if factor == "label" else factor
    by = next((held_out[column] for column in ("day", "group") if held_out[column].nunique() > 1), None)
    if by is None:
        held_out = held_out.sort_values("value", kind="stable")
        by = images.table.label[result.specimens.table.image[held_out.index]].rename(f"true {name}")
    figures: Figures = {
        "estimates": partial(number_figures.estimates, held_out, target, name),
        "residuals": partial(number_figures.residuals, held_out, by, target.unit),
        "leaderboard": partial(class_figures.ranking, leaderboard, error, "guessing the mean"),
        "crops": partial(pictures.crops, result.specimens, label_style),
        **region_figures(result.specimens.images, label_style),
    }
    if result.learning_curve is not None:
        figures["learning"] = partial(class_figures.learning, result.learning_curve, "mae", error)
    finding = _finding(result, target, name)
    finding[0] = if_simulated(images.simulated) + finding[0]
    cautions = _cautions(result, target, label_style) + image_cautions(images, result.checks, label_style.name)
    context = pipelines_context(result, ".3g") | {"target": target, "residuals_by": by.name, "tables": tables}
    publish(
        run,
        "classification/report/numbers.html",
        figures,
        context | {"finding": finding, "cautions": cautions},
        label_style,
        loggers,
    )
    return finding + cautions


def _finding(result: Regression, target: Number, name: str) -> list[str]:
    leaderboard, kept, design = result.leaderboard, result.kept, result.leaderboard.design
    if not leaderboard.is_evidence:
        return [
            f"The design cannot tell how well the {name} is estimated: no day can be held out, "
            "so a model may only be recognising the day.",
            f"{capitalised(kept)} was stored. Its errors and intervals are from the days that it trained on.",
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
    kinds = cnn_or_handcrafted(result, partial(amount, unit=target.unit))
    return [score, f"{verdict}. {basis}", _example(target, leaderboard.truth), *kinds]


def _example(target: Number, truth: np.ndarray) -> str:
    typical = np.quantile(truth, 0.5, method="higher")
    interval = target.verdicts(np.array([[typical]]))
    low, high = amount(interval["low"][0]), amount(interval["high"][0], target.unit)
    return f"An unknown that is estimated at {amount(typical, target.unit)} gets a 95% interval of {low} to {high}."


def _cautions(result: Regression, target: Number, label_style: LabelStyle) -> list[str]:
    leaderboard = result.leaderboard
    design = leaderboard.design if leaderboard.is_evidence else Design.of(result.images.table)
    cautions = day_limits(design, label_style.name)
    if design.by == "droplet":
        cautions.append("Without groups or days, the error is that for more droplets from these same flasks.")
    if leaderboard.is_evidence and not target.calibrated:
        cautions.append(
            f"The intervals rest on fewer than {CONFORMAL_FROM} independent errors, and so assume normal ones. "
            f"More {design.by}s make them narrower."
        )
    return cautions
