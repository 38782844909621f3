"""Plots that more than one study draws."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dem.report.style import ink_on, point_style, short

_DIGITS_ACROSS = 110  # a whole figure


def draw_matrix(axes: Axes, table: pd.DataFrame, shade: np.ndarray, text: str, scale: str | None = None) -> None:
    """The numbers of `table`, on cells coloured by `shade` from 0 to 1.

    Where the numbers have no room, a colour bar named `scale` stands in for them.
    """
    image = axes.imshow(shade, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    slanted = max(len(str(name)) for name in table.columns) > 3
    options: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    step = 1 + int(3 * table.shape[1] / (_DIGITS_ACROSS * axes.get_position().width * 1.5))  # so that names keep apart
    axes.set_xticks(range(0, table.shape[1], step), [short(str(name)) for name in table.columns[::step]], **options)
    axes.set_yticks(range(table.shape[0]), [short(str(name)) for name in table.index])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    cells = {at: text.format(value) for at, value in np.ndenumerate(table.to_numpy()) if not np.isnan(shade[at])}
    digits = table.shape[1] * (1 + max(map(len, cells.values()), default=0))
    if digits <= _DIGITS_ACROSS * axes.get_position().width:
        for (row, column), number in cells.items():
            ink = ink_on(image.cmap(float(shade[row, column])))
            axes.text(column, row, number, ha="center", va="center", color=ink, fontsize=7)
    elif scale:
        axes.figure.colorbar(image, label=scale, shrink=0.7)


def draw_confusion(axes: Axes, counts: pd.DataFrame) -> None:
    """Counts or mean counts, shaded by their share of the row."""
    shares = counts.to_numpy() / np.maximum(counts.to_numpy().sum(axis=1, keepdims=True), 1)
    draw_matrix(axes, counts.round(1), shares, "{:g}", "Share of the row")


def draw_points(axes: Axes, points: np.ndarray, codes: np.ndarray, labels: Sequence[str], legend: bool = True) -> None:
    """A scatter plot by label, with its legend beside it."""
    x, y = points.T
    handles = [
        axes.scatter(x[codes == code], y[codes == code], s=16, **point_style(code)) for code in range(len(labels))
    ]
    if legend:
        axes.legend(
            handles,
            map(short, labels),
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            ncols=1 + len(labels) // 18,
        )
