"""The report of the routine measurements."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dem.data.images import ImageSet
from dem.evaluation.checks import Checks
from dem.evaluation.design import ALPHA, Design
from dem.evaluation.effects import Effects
from dem.evaluation.statistics import Resampling
from dem.report.effects import clearest, effect_figures, power_context, term_findings, trend_findings
from dem.report.page import Figures, publish
from dem.report.regions import region_figures
from dem.report.style import line_style, panels, point_style, short
from dem.report.wording import (
    basis,
    cannot_tell,
    counted,
    design_limits,
    if_simulated,
    image_cautions,
    listing,
    number_doubts,
    other_cause,
    p_value,
    unreachable_pairs,
)
from dem.runs.folder import Run

_MAX_PLOTS = 24


@dataclass(frozen=True)
class Measurements:
    """The `values` have a row for each of `specimens`. `effects` need labels, and `contrasts` a control."""

    images: ImageSet
    checks: Checks
    specimens: pd.DataFrame
    values: pd.DataFrame
    design: Design
    effects: Effects | None = None
    contrasts: pd.DataFrame | None = None


def publish_measurement(run: Run, result: Measurements) -> list[str]:
    """Write the report, and return its finding."""
    images, checks, design = result.images, result.checks, result.design
    measurements, effects = result.values, result.effects
    shown = effects.tests.sort_values("p").measurement.unique() if effects else measurements.columns
    plotted = measurements.loc[:, measurements.columns.isin(shown[:_MAX_PLOTS])]
    finding = [f"Measured {measurements.shape[1]} features of {len(images)} images. There are no variants to compare."]
    cautions = image_cautions(images, checks)
    figures: Figures = {"measurements": partial(_strips, plotted, result.specimens, design), **region_figures(images)}
    if effects:
        finding = _finding(effects, checks) + trend_findings(effects)
        if result.contrasts is not None and design.can_tell:
            finding += _against_control(result.contrasts, run.config["data"]["control"], effects.tests)
        cautions = design_limits(design) + number_doubts(images) + cautions
        figures = {**figures, **effect_figures(effects)}
    if empty := int(measurements.isna().any(axis=1).sum()):
        cautions.append(
            f"{empty} images have no foreground, or too small a region, for some measurements. Those cells are empty."
        )
    finding[0] = if_simulated(images.simulated) + finding[0]
    context = dict(vars(result))
    context |= {"count": measurements.shape[1], "plotted": plotted.shape[1], "finding": finding, "cautions": cautions}
    context |= {"permutations": Resampling().permutations, "power": effects and power_context(effects)}
    publish(run, "measurement.html", figures, None, context)
    return finding + cautions


def _finding(effects: Effects, checks: Checks) -> list[str]:
    tests, design = effects.tests, effects.factorial.design
    found = tests[tests.p_adjusted < ALPHA]
    if effects.factorial.interaction:
        summary, details = term_findings(effects, tests)
        return [summary + ("" if found.empty else other_cause(checks)), details]
    if not design.can_tell:
        return [cannot_tell(design)]
    if not (tests.smallest_p < ALPHA).any():
        return ["The design cannot tell whether the variants differ: no measurement varies over enough of its units."]
    best = clearest(tests)
    size = f"partial η² = {best.eta_squared:.2f}" if len(design.counts) > 1 else f"η² = {best.eta_squared:.2f}"
    figures = f"{best.measurement} (adjusted p {p_value(best.p_adjusted, '= ')}, {size}; {basis(design.tested)})"
    if found.empty:
        return [
            f"No measurement differs significantly between the variants. The nearest is {figures}.",
            f"That does not show that they are equal: in {best.measurement}, this design would find a difference "
            f"of about {best.detectable:.2g} between two variants four times in five.",
        ]
    who = "These droplets differ from variant to variant" if design.by == "droplet" else "The variants differ"
    extent = f"{len(found)} of {counted(len(tests), 'measurement')}"
    return [f"{who} in {extent}, most clearly in {figures}.{other_cause(checks)}"]


def _against_control(contrasts: pd.DataFrame, control: str, tests: pd.DataFrame) -> list[str]:
    apart, finding = contrasts.label[contrasts.p_adjusted < ALPHA].unique(), []
    if len(apart) or (tests.p_adjusted < ALPHA).any():
        named = listing(apart) if len(apart) else "no single variant"
        finding.append(f"Different from the control, {control}, in a test of that pair: {named}.")
    return finding + unreachable_pairs(contrasts.groupby("label").smallest_p.min().fillna(1), contrasts.label.nunique())


def _strips(measurements: pd.DataFrame, specimens: pd.DataFrame, design: Design) -> Figure:
    """Each droplet as a dot and, where units hold several, each unit's mean as a marker of its day or group."""
    rows = len(design.labels)
    figure, axes = panels(
        measurements.shape[1], 3 if max(map(len, design.labels)) > 12 else 4, 0.75 + 0.2 * rows, sharey=True
    )
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(design.images))
    names = specimens.day.to_numpy()[design.images[np.unique(design.unit, return_index=True)[1]]]
    days = pd.unique(names) if design.by == "day" and len(set(names)) <= 16 else []
    for panel, (name, column) in zip(axes, measurements.items(), strict=True):
        values, means = column.to_numpy()[design.images], design.means(column.to_numpy())
        panel.scatter(values, design.label[design.unit] + jitter, s=4, color="grey", alpha=0.5, linewidths=0)
        handles = [
            panel.scatter(means[names == day], design.label[names == day], s=12, **point_style(k))
            for k, day in enumerate(days)
        ]
        if design.by != "droplet" and not handles:
            panel.scatter(means, design.label, s=12, color=line_style(0)["color"])
        centres = pd.Series(means).groupby(design.label).mean()
        panel.vlines(centres, centres.index - 0.35, centres.index + 0.35, color="black")
        panel.set_yticks(range(rows), map(short, design.labels))
        panel.set(xlabel=name, ylim=(rows - 0.5, -0.5))
        panel.locator_params(axis="x", nbins=4)
    if handles:
        figure.legend(handles, map(short, days), loc="outside upper center", ncols=8)
    return figure
