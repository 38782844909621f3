"""The effects of the factors on the measurements, in words and as a figure."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dem.report.axis import NumberAxis
from dem.report.label_style import LabelStyle
from dem.report.names import capitalised, measurement_name, term_name
from dem.report.plots import draw_means, in_view, shifts
from dem.report.power import power_figure
from dem.report.style import INK, Figures, panels, wrapped
from dem.report.wording import basis, counted, listing, p_phrase
from dem.statistics.design import ALPHA
from dem.statistics.effects import TEXTURE, Effects
from dem.statistics.model_matrix import testable

_MOST_PLOTS = 12
_MOST_TRENDS = 3  # that a sentence names


def effect_figures(effects: Effects, label_style: LabelStyle) -> Figures:
    """The power figure, and for two factors or a numeric one, the response of the clearest measurements."""
    figures: Figures = {"power": partial(power_figure, effects.power)} if effects.power else {}
    factors = effects.factorial.factors
    if len(factors) == 2 or factors[0].numbers:
        shown = clearest_first(effects.tests[effects.tests.measurement != TEXTURE]).measurement.unique()[:_MOST_PLOTS]
        means = effects.means[effects.means.measurement.isin(shown)]
        figures["response"] = partial(_response_figure, means, label_style)
    return figures


def term_findings(effects: Effects, tests: pd.DataFrame) -> list[str]:
    """Two paragraphs on the `tests` of two factors: a summary, and a sentence on each factor and their interaction."""
    factorial, found, details = effects.factorial, [], []
    for term, rows in tests.groupby("term", sort=False):
        design = testable(factorial.terms[term])
        name = term_name(str(term))
        if not (rows.smallest_p < ALPHA).any():
            reason = "it is not replicated" if not len(design) else "no measurement varies"
            details.append(f"The design cannot test {name}: {reason}.")
            continue
        best, count = clearest_first(rows).iloc[0], (rows.p_adjusted < ALPHA).sum()
        if count:
            found.append(name if len(rows) == 1 else f"{name} ({count} of {counted(len(rows), 'measurement')})")
        subject = "The interaction" if term == factorial.interaction else f"The effect of {name}"
        verdict = f"{subject} is {'' if count else 'not '}significant"
        nearest = f"; it is {'clearest' if count else 'nearest'} in {measurement_name(best.measurement)}"
        where = nearest if len(rows) > 1 else ""
        p = f"{'' if len(rows) == 1 else 'adjusted '}{p_phrase(best.p_adjusted)}"
        size = f"partial {'R²' if best.measurement == TEXTURE else 'η²'} = {best.eta_squared:.2f}"
        details.append(f"{verdict}{where} ({p}, {size}; {basis(design)}).")
    first, second = (factor.name for factor in factorial.factors)
    who = "These droplets differ" if factorial.design.by == "droplet" else "The preparations differ"
    summary = f"{who} by {listing(found)}." if found else f"No effect of {first} or {second} was found."
    return [summary, " ".join(details)]


def clearest_first(tests: pd.DataFrame) -> pd.DataFrame:
    return tests.sort_values(["p_adjusted", "p", "eta_squared"], ascending=[True, True, False])


def trend_findings(effects: Effects) -> list[str]:
    """For each numeric factor, a sentence on the measurements that rise or fall with it."""
    findings = []
    for name in effects.factorial.trends:
        rows = effects.tests[effects.tests.term == name].dropna(subset="p_trend")
        factor = "the label's value" if name == "label" else name
        if not testable(effects.factorial.trends[name]).can_tell or rows.empty:
            findings.append(f"The design cannot tell whether there is a trend with {factor}.")
            continue
        found = rows[rows.p_trend_adjusted < ALPHA].sort_values(["p_trend_adjusted", "p_trend"], kind="stable")
        trends = [
            f"{_trend_phrase(row.measurement, row.trend)} ({p_phrase(row.p_trend_adjusted)})"
            for row in found[:_MOST_TRENDS].itertuples()
        ]
        more = f" In all, {len(found)} measurements have a trend." if len(found) > _MOST_TRENDS else ""
        none = f"No steady rise or fall with {factor} was found ({p_phrase(rows.p_trend_adjusted.min())})."
        findings.append(f"As {factor} rises, {listing(trends)}.{more}" if trends else none)
    return findings


def _trend_phrase(measurement: str, trend: float) -> str:
    if measurement == TEXTURE:
        return "the texture shifts steadily"
    return f"{measurement_name(measurement)} {'rises' if trend > 0 else 'falls'}"


def _response_figure(means: pd.DataFrame, label_style: LabelStyle) -> Figure:
    """Plot each measurement along one factor, with a line for each level of the other."""
    along, across = label_style.along, label_style.across
    axis = NumberAxis.of(along.numbers) if along.numbers else None
    levels = along.levels if axis else label_style.levels(along)
    places = axis.place(along.numbers.values) if axis and along.numbers else np.arange(len(levels), dtype=float)
    lines = [(levels, {"color": INK, "marker": "o"})]
    if across:
        lines = [
            ([label_style.label_of(step, level) for step in levels], label_style.line_options(level))
            for level in label_style.levels(across)
        ]
    count, first_joined = means.measurement.nunique(), int(bool(axis and axis.has_gap))
    figure, axes = panels(count, 3, 2.1 if count > 3 else 2.8)
    for panel, (name, rows) in zip(axes, means.groupby("measurement", sort=False), strict=True):
        for (labels, style), shift in zip(lines, shifts(len(lines), room=np.ptp(places) / 10), strict=True):
            line, x = rows.set_index("label").reindex(labels), places + shift
            draw_means(panel, x[first_joined:], line[first_joined:], style)
            if first_joined:  # a dotted line crosses the gap between zero and the log scale
                draw_means(panel, x[:2], line[:2], style | {"linestyle": ":"})
        panel.set(ylabel=wrapped(label_style.title(str(name)), 26), ylim=in_view(rows))
        if axis:
            axis.mark(panel, "x", capitalised(along.name))
        else:
            panel.set_xticks(places, label_style.wrapped_names(levels, 16), rotation=30, ha="right")
            panel.set_xlabel(capitalised(along.name))
    if across:
        label_style.add_legend(figure, label_style.levels(across), capitalised(across.name))
    return figure
