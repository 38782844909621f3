"""The figures of the factors' effects, and of the power of other plans."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dem.data.factors import JOINT, Factor
from dem.evaluation.measurements import POWER
from dem.evaluation.power import Power
from dem.report.axis import NumberAxis
from dem.report.style import ordered_colours, panels, point_style, short


def response(means: pd.DataFrame, factors: Sequence[Factor]) -> Figure:
    """Each measurement against a factor of numbers, or else the second, with a line for each level of the other."""
    along = max(reversed(factors), key=lambda factor: (factor.has_trend, factor.numbers is not None))
    other = next((factor for factor in factors if factor is not along), None)
    lines = (
        {level: _labels(along, level, along is factors[0]) for level in other.levels} if other else {"": along.levels}
    )
    axis = NumberAxis.of(along.numbers) if along.numbers else None
    places = axis.place(along.numbers.values) if axis and along.numbers else np.arange(len(along.levels), dtype=float)
    shifts = np.ptp(places) * 0.015 * (np.arange(len(lines)) - (len(lines) - 1) / 2)  # so that intervals keep apart
    count = means.measurement.nunique()
    figure, axes = panels(count, 3, 2.1 if count > 3 else 2.8)
    for panel, (name, rows) in zip(axes, means.groupby("measurement", sort=False), strict=True):
        handles = []
        for index, (labels, shift) in enumerate(zip(lines.values(), shifts, strict=True)):
            own, x, style = rows.set_index("label").reindex(labels), places + shift, point_style(index)
            joined = slice(1 if axis and axis.has_gap else 0, None)
            panel.vlines(x, own.low, own.high, color=style["color"], linewidth=1)
            panel.plot(x[:2], own["mean"][:2], ":", color=style["color"], linewidth=1)
            panel.plot(x[joined], own["mean"][joined], color=style["color"], linewidth=1)
            handles += panel.plot(x, own["mean"], linestyle="", markersize=3.5, **style)
        panel.set_ylabel(short(str(name)))
        if axis:
            axis.mark(panel, "x", along.name)
        else:
            panel.set_xticks(places, [short(level, 16) for level in along.levels], rotation=30, ha="right")
            panel.set_xlabel(along.name)
    if other:
        figure.legend(handles, map(short, lines), title=other.name, loc="outside upper center", ncols=4)
    return figure


def _labels(along: Factor, other_level: str, comes_first: bool) -> list[str]:
    return [JOINT.join((level, other_level) if comes_first else (other_level, level)) for level in along.levels]


def power(plans: Power) -> Figure:
    """Against the number of replicates, with a line for each number of droplets, and a band around the pilot's."""
    terms, pilot = plans.table.groupby("term", sort=False), plans.plan
    figure, axes = panels(len(terms), 3, 2.7, sharey=True)
    for panel, (term, rows) in zip(axes, terms, strict=True):
        lines = rows.groupby(within_names(rows, plans.by), sort=False)
        for colour, (name, line) in zip(ordered_colours(len(lines)), lines, strict=True):
            panel.plot(line.replicates, 100 * line.power, ".-", color=colour, label=name, clip_on=False)
            if (line.groups.iloc[0], line.droplets.iloc[0]) == (pilot.groups, pilot.droplets):
                panel.fill_between(line.replicates, 100 * line.low, 100 * line.high, color=colour, alpha=0.15, lw=0)
        panel.axhline(100 * POWER, color="grey", linestyle=":", linewidth=1)
        panel.set(xlabel=f"{plans.by.capitalize()}s of each", ylim=(0, 100), xticks=rows.replicates.unique())
        panel.set_title(str(term) if len(terms) > 1 else "")
    axes[0].set_ylabel("Power (%)")
    if len(lines) > 1:
        figure.legend(*panel.get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def within_names(rows: pd.DataFrame, by: str) -> np.ndarray:
    """What each plan has in one day or group."""
    if by == "droplet":
        return np.full(len(rows), "power")
    droplets = [f"{count} droplet{'s' if count > 1 else ''}" for count in rows.droplets]
    return np.where(rows.groups > 1, rows.groups.astype(str) + " groups of " + droplets, droplets)
