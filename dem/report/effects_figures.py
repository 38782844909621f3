"""The figures of the factors' effects, and of the power of other plans."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dem.report.axis import NumberAxis
from dem.report.label_style import LabelStyle
from dem.report.names import capitalised, term_name
from dem.report.plots import draw_means, in_view, shifts
from dem.report.style import INK, greys, panels, wrapped
from dem.statistics.measurements import POWER
from dem.statistics.power import Power


def response(means: pd.DataFrame, label_style: LabelStyle) -> Figure:
    """Each measurement along one factor, with a line for each level of the other."""
    along, across = label_style.along, label_style.across
    if along.numbers:
        axis, levels = NumberAxis.of(along.numbers), along.levels
        places = axis.place(along.numbers.values)
    else:
        axis, levels = None, label_style.levels(along)
        places = np.arange(len(levels), dtype=float)
    lines = [(levels, {"color": INK, "marker": "o"})]
    if across:
        lines = [
            ([label_style.label_of(a, own) for a in levels], label_style.line_options(own))
            for own in label_style.levels(across)
        ]
    count, first_joined = means.measurement.nunique(), int(bool(axis and axis.has_gap))
    figure, axes = panels(count, 3, 2.1 if count > 3 else 2.8)
    for panel, (name, rows) in zip(axes, means.groupby("measurement", sort=False), strict=True):
        for (labels, style), shift in zip(lines, shifts(len(lines), room=np.ptp(places) / 10), strict=True):
            own, x = rows.set_index("label").reindex(labels), places + shift
            draw_means(panel, x[first_joined:], own[first_joined:], style)
            if first_joined:
                draw_means(panel, x[:2], own[:2], style | {"linestyle": ":"})
        panel.set(ylabel=wrapped(label_style.title(str(name)), 26), ylim=in_view(rows))
        if axis:
            axis.mark(panel, "x", capitalised(along.name))
        else:
            panel.set_xticks(
                places, [wrapped(label_style.name(level), 16) for level in levels], rotation=30, ha="right"
            )
            panel.set_xlabel(capitalised(along.name))
    if across:
        label_style.add_legend(figure, label_style.levels(across), capitalised(across.name))
    return figure


def power(plans: Power) -> Figure:
    """Against the number of replicates, with a line for each number of droplets, and a band around the pilot's."""
    terms, pilot = plans.table.groupby("term", sort=False), plans.plan
    figure, axes = panels(len(terms), 3, 2.7, sharey=True)
    for panel, (term, rows) in zip(axes, terms, strict=True):
        lines = rows.groupby(within_names(rows, plans.by), sort=False)
        for colour, (name, line) in zip(greys(len(lines)), lines, strict=True):
            panel.plot(line.replicates, 100 * line.power, ".-", color=colour, label=name, clip_on=False)
            if (line.groups.iloc[0], line.droplets.iloc[0]) == (pilot.groups, pilot.droplets):
                panel.fill_between(line.replicates, 100 * line.low, 100 * line.high, color=colour, alpha=0.15, lw=0)
        panel.axhline(100 * POWER, color="grey", linestyle=":", linewidth=1)
        panel.set(xlabel=f"{plans.by.capitalize()}s of each", ylim=(0, 100), xticks=rows.replicates.unique())
        panel.set_title(capitalised(term_name(str(term))) if len(terms) > 1 else "")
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
