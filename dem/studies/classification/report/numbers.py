"""The report of the regression study."""

import math
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dem.estimators.targets import CONFORMAL_FROM, Number
from dem.evaluation.number_leaderboard import NumberLeaderboard
from dem.labels.numbers import Numbers
from dem.report.axis import NumberAxis
from dem.report.cautions import day_limits, image_cautions, other_cause
from dem.report.label_style import LabelStyle
from dem.report.loggers import RunLoggers
from dem.report.names import capitalised
from dem.report.page import Figures, data_tables, publish
from dem.report.regions import region_figures
from dem.report.style import INK, panels, wrapped
from dem.report.wording import amount, if_simulated, in_strata, p_phrase
from dem.runs.folder import Run
from dem.statistics.design import ALPHA, Design
from dem.studies.classification.findings import Classification
from dem.studies.classification.report import figures as draw
from dem.studies.classification.report import pictures as show
from dem.studies.classification.report.pipelines import cnn_or_handcrafted, in_plain_words, template_context

Regression = Classification[NumberLeaderboard]
_MOST_NAMED = 30  # days or groups on an axis


def publish_regression(run: Run, loggers: RunLoggers, result: Regression, target: Number) -> list[str]:
    """Write the report, and return its finding."""
    held_out, tables = result.held_out(), data_tables(result.images, result.checks) | result.sample_tables()
    run.write_tables(tables)
    result = in_plain_words(result, run.config["classifier"])
    label_style = LabelStyle.of(run.config, result.specimens.images)
    leaderboard, images = result.leaderboard, result.images
    (factor,) = images.factor_names
    error = "Mean absolute error" + (f" ({target.unit})" if target.unit else "")
    name = "value" if factor == "label" else factor
    by = next((held_out[column] for column in ("day", "group") if held_out[column].nunique() > 1), None)
    if by is None:
        held_out = held_out.sort_values("value", kind="stable")
        by = images.table.label[result.specimens.table.image[held_out.index]].rename(f"true {name}")
    figures: Figures = {
        "estimates": partial(_estimates_figure, held_out, target, name),
        "residuals": partial(_residuals_figure, held_out, by, target.unit),
        "leaderboard": partial(draw.ranking, leaderboard, error, "guessing the mean"),
        "crops": partial(show.crops, result.specimens, label_style),
        **region_figures(result.specimens.images, label_style),
    }
    if result.learning_curve is not None:
        figures["learning"] = partial(draw.learning, result.learning_curve, "mae", error)
    finding = _finding(result, target, name)
    finding[0] = if_simulated(images.simulated) + finding[0]
    cautions = _cautions(result, target, label_style) + image_cautions(images, result.checks, label_style.name)
    context = template_context(result, ".3g") | {"target": target, "residuals_by": by.name, "tables": tables}
    context |= {"finding": finding, "cautions": cautions}
    return publish(run, "classification/report/numbers.html", figures, context, label_style, loggers)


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
        verdict = f"That is better than guessing ({p_phrase(p)})"
        score += other_cause(result.checks)
    else:
        verdict = f"That cannot be told from guessing the mean or the median ({p_phrase(p)})"
    basis = f"R² = {leaderboard.table.r2[kept]:.2f}, from {in_strata(design)}, by {kept}."
    if len(result.candidates) > 1:
        basis += f" It was the best of {len(result.candidates)} pipelines, and the error above allows for that choice."
    kinds = cnn_or_handcrafted(result, partial(amount, unit=target.unit))
    return [score, f"{verdict}. {basis}", _example(target, leaderboard.truth), *kinds]


def _example(target: Number, truth: np.ndarray) -> str:
    """Give the prediction interval of a typical estimate, as an example of its width."""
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


def _estimates_figure(held_out: pd.DataFrame, target: Number, name: str) -> Figure:
    """Plot each held-out estimate against the truth, over the band of true values in an estimate's interval."""
    axis = NumberAxis.of(Numbers(held_out.value.to_numpy(), target.unit))
    true, estimated = axis.place(held_out.value.to_numpy()), axis.place(held_out.prediction.to_numpy())
    ends = np.array([min(true.min(), estimated.min()), max(true.max(), estimated.max())])
    limits = ends + np.ptp(ends) * np.array([-0.05, 0.05])
    grid = np.unique([*held_out.prediction, *held_out.value])
    band = target.verdicts(grid[:, None])
    has_ties = held_out.value.duplicated().any()
    jitter = np.random.default_rng(0).uniform(-0.012, 0.012, len(true)) * np.ptp(ends) * has_ties
    figure, (axes,) = panels(1, 1, 4)
    low, high = axis.place(band["low"]), axis.place(band["high"])
    axes.fill_betweenx(axis.place(grid), low, high, color=INK, alpha=0.12, lw=0, label="95% interval of an estimate")
    axes.plot(limits, limits, color="grey", linewidth=1, label="exact")
    axes.scatter(true + jitter, estimated, s=12, color=INK, alpha=0.7, linewidths=0, label="a held-out droplet")
    axis.mark(axes, "x", f"True {name}")
    axis.mark(axes, "y", f"Estimated {name}")
    axes.set(xlim=limits, ylim=limits, aspect="equal")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _residuals_figure(held_out: pd.DataFrame, by: pd.Series, unit: str) -> Figure:
    """Plot each droplet's error, and the mean error of each day, group or value."""
    place, names = pd.factorize(by)
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(place))
    figure, (axes,) = panels(1, 1, 2.8)
    axes.axhline(0, color="grey", linewidth=1)
    axes.scatter(place + jitter, held_out.residual, s=10, color=INK, alpha=0.6, linewidths=0)
    means = held_out.residual.groupby(place).mean()
    axes.hlines(means, means.index - 0.3, means.index + 0.3, color="black")
    step = math.ceil(len(names) / _MOST_NAMED)
    axes.set_xticks(range(0, len(names), step), [wrapped(name, 20) for name in names[::step]], rotation=30, ha="right")
    axes.set(xlabel=str(by.name).capitalize(), ylabel="Estimate − truth" + (f" ({unit})" if unit else ""))
    return figure
