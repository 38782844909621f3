"""The strip plots of the measurement study: each measurement of each droplet, by variant."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dem.report.label_style import LabelStyle
from dem.report.style import INK, MARKERS, name_rows, panels, rows_height, wrapped
from dem.statistics.design import Design

_PAGE_HEIGHT = 9.3  # inches
_NAME_WIDTH = 36  # characters in a line of a variant's name
_OPEN: dict[str, Any] = {"color": INK, "fillstyle": "none", "linestyle": "", "markersize": 3.5, "markeredgewidth": 0.4}
_ARROWHEAD: dict[str, Any] = {"color": "black", "markersize": 3, "clip_on": False, "in_layout": False}


def most_strips(label_style: LabelStyle) -> int:
    """How many measurements fit on a page."""
    columns, height = _layout(label_style)
    return columns * max(int(_PAGE_HEIGHT / height), 1)


def _layout(label_style: LabelStyle) -> tuple[int, float]:
    """The number of panels in a row, and the height of a row in inches."""
    names = label_style.wrapped_names(label_style.labels, _NAME_WIDTH) or [""]
    lines = max(name.count("\n") + 1 for name in names)
    each = 0.12 * lines + (0.08 if len(names) <= 6 else 0.02)
    return 3 if max(map(len, names)) > 12 else 4, 0.75 + rows_height(len(names), each)


def strips(
    measurements: pd.DataFrame,
    specimens: pd.DataFrame,
    design: Design,
    means: pd.DataFrame | None,
    label_style: LabelStyle,
) -> Figure:
    """Plot each droplet as a dot, each unit's mean as an open marker, and each variant's mean as a cross."""
    labels = [label for label in [*label_style.labels, ""] if label in design.labels]
    figure, axes = panels(measurements.shape[1], *_layout(label_style), sharey=True)
    places, row = np.arange(len(labels)), pd.Index(labels).get_indexer(design.labels)[design.label]
    colours = to_rgba_array([label_style.colour(label) for label in labels])[row[design.droplet_unit]]
    jittered = row[design.droplet_unit] + np.random.default_rng(0).uniform(-0.3, 0.3, len(design.droplet_unit))
    units = _units_by_day(design, specimens)
    for panel, (name, column) in zip(axes, measurements.items(), strict=True):
        panel.scatter(design.of_droplets(column.to_numpy()), jittered, s=7, color=colours, alpha=0.7, linewidths=0)
        for marker, of_day in zip(MARKERS, units.values(), strict=False):
            panel.plot(design.means(column.to_numpy())[of_day], row[of_day], marker=marker, **_OPEN)
        panel.set(xlabel=wrapped(label_style.title(str(name)), 22), xlim=panel.get_xlim())
        if means is not None:
            of_labels = means[means.measurement == name].set_index("label").reindex(labels)
            panel.vlines(of_labels["mean"], places - 0.35, places + 0.35, color="black", linewidth=1)
            panel.hlines(places, of_labels.low, of_labels.high, color="black", linewidth=0.6)
            left, right = panel.get_xlim()  # an arrowhead marks an interval that runs on beyond the panel
            for edge, head, beyond in ((left, "<", of_labels.low < left), (right, ">", of_labels.high > right)):
                panel.plot(np.full(beyond.sum(), edge), places[beyond], head, **_ARROWHEAD)
        name_rows(panel, label_style.wrapped_names(labels, _NAME_WIDTH))
        panel.locator_params(axis="x", nbins=3)
    if len(units) > 1:
        handles = [Line2D([], [], marker=marker, **_OPEN) for marker in MARKERS[: len(units)]]
        columns = 8 if max(map(len, units)) < 8 else 4
        figure.legend(handles, map(wrapped, units), loc="outside upper center", ncols=columns)
    return figure


def _units_by_day(design: Design, specimens: pd.DataFrame) -> dict[str, np.ndarray]:
    """A mask of the units of each day. With no days or too many, one mask holds all; droplets as units get none."""
    day = specimens.day.to_numpy()[design.images[np.unique(design.unit, return_index=True)[1]]]
    if design.by == "day" and len(set(day)) <= len(MARKERS):
        return {name: day == name for name in pd.unique(day)}
    return {} if design.by == "droplet" else {"": np.ones(len(design), bool)}
