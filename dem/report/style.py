"""The look of every figure: fit for print, and legible with any kind of colour vision."""

import math
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

WIDTH = 7.2  # inches: two columns of a journal
STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 200,
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "dem",
    "text.parse_math": False,  # a label may hold $
}
_OKABE_ITO = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#999999"
_DASHES, _MARKERS = ("-", "--", "-.", ":"), "os^Dv<>P"


def line_style(index: int) -> dict[str, Any]:
    """For the category `index`. Past eight, colours repeat with other dashes."""
    return {"color": _OKABE_ITO[index % 8], "linestyle": _DASHES[index // 8 % 4]}


def point_style(index: int) -> dict[str, Any]:
    return {"color": _OKABE_ITO[index % 8], "marker": _MARKERS[(index + index // 8) % 8]}


def ordered_colours(count: int) -> np.ndarray:
    """For categories with an order, such as clusters from less to more fractal."""
    return matplotlib.colormaps["plasma"](np.linspace(0.15, 0.85, count))


def ink_on(colour: Any) -> str:
    """Black or white, whichever reads better."""
    return "black" if np.dot(colour[:3], (0.3, 0.59, 0.11)) > 0.5 else "white"


def panels(count: int, columns: int, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    """`count` axes in rows of `height` inches."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure((WIDTH, rows * height))
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def rows_height(rows: int, each: float) -> float:
    """Inches for labelled rows. Many move closer, down to the height of their text."""
    return max(min(rows * each, 6), rows * 0.125)


def short(label: str, limit: int = 30) -> str:
    """A label that leaves room for the plot. Its two ends usually tell it from the others."""
    return label if len(label) <= limit else f"{label[: limit // 2 - 1]}…{label[-limit // 2 :]}"


def show_image(axes: Axes, pixels: np.ndarray, title: str = "", **options: Any) -> Any:
    grey: dict[str, Any] = {"cmap": "gray", "vmin": 0, "vmax": 255} if pixels.ndim == 2 else {}
    axes.set_axis_off()
    axes.set_title(title, fontsize=7)
    return axes.imshow(pixels, **grey | options)
