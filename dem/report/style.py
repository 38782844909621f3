"""The look of every figure: fit for print, and legible with any kind of colour vision.

A colour means one thing. Labels have `HUES`, clusters their own ramp, and the LCFD viridis. All else is black or grey.
"""

import math
import re
from collections.abc import Callable
from itertools import count as count_from
from string import ascii_lowercase
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

Figures = dict[str, Callable[[], Figure]]  # by file name, the function that draws each figure

WIDTH = 7.2  # inches: two columns of a journal
INK = "#222222"
OUTLINE = "#ADFF2F"  # around what was measured
STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 200,
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "dem",
    "text.parse_math": False,  # a label may hold $
}
# The colour-blind-safe palette of Okabe and Ito, and then some colours of Paul Tol's.
HUES = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"),
    *("#882255", "#999933", "#44AA99", "#661100", "#DDCC77", "#117733"),
)
DASHES, MARKERS = ("-", "--", "-.", ":"), "os^Dv<>P"
_CLUSTERS = LinearSegmentedColormap.from_list("clusters", ["#5E35B1", "#E0195A", "#FFBFA0"])
_PANEL = "panel"
_BREAKS = re.compile(r"(?<=[ _/])(?![^(]{0,16}\))")  # where a line may end: not inside a unit
_LONGEST = 90  # characters: a longer label is shortened


def cluster_colours(count: int) -> np.ndarray:
    """RGBA colours for `count` clusters, which are numbered from less to more fractal."""
    return _CLUSTERS(np.linspace(0, 1, count))


def greys(count: int) -> np.ndarray:
    """RGBA greys from light to dark, for ordered categories other than labels and clusters."""
    return matplotlib.colormaps["gray"](np.linspace(0.25, 0.75, count)[::-1])


def ink_on(colour: Any) -> str:
    """Black or white, whichever is easier to read on a background of this RGB `colour`."""
    return "black" if np.dot(colour[:3], (0.3, 0.59, 0.11)) > 0.5 else "white"


def panels(count: int, columns: int, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    """A new figure with `count` panels, in rows that are `height` inches tall."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure((WIDTH, rows * height))
    axes = list(figure.subplots(rows, columns, squeeze=False, subplot_kw={"label": _PANEL}, **options).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def letter_panels(figure: Figure) -> None:
    """Mark the panels a, b, c and so on, if the figure has more than one."""
    axes = [panel for panel in figure.axes if panel.get_label() == _PANEL]
    letters = (letter * repeats for repeats in count_from(1) for letter in ascii_lowercase)
    for panel, letter in zip(axes if len(axes) > 1 else [], letters, strict=False):
        lines_above = panel.get_title("left").count("\n")
        place = {"xycoords": "axes fraction", "xytext": (-4, 6 + 9.5 * lines_above), "textcoords": "offset points"}
        panel.annotate(letter, (0, 1), ha="right", fontsize=9, fontweight="bold", **place)  # type: ignore[arg-type]


def name_rows(axes: Axes, names: list[str]) -> None:
    """Label the rows at y = 0, 1, 2 and so on, from the top down."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)


def rows_height(rows: int, each: float) -> float:
    """The height in inches of labelled rows, at `each` a row. Many rows move closer, down to the height of text."""
    return max(min(rows * each, 6), rows * 0.125)


def wrapped(text: str, width: int = 30) -> str:
    """Break text into lines of about `width` characters, between words. A very long text keeps only its two ends.

    >>> wrapped("NaHCO3_CaCl2 | 10 mM", 6).split("\\n")
    ['NaHCO3_', 'CaCl2', '| 10', 'mM']
    """
    if len(text) > _LONGEST:
        text = f"{text[: _LONGEST // 2]} … {text[-_LONGEST // 2 :]}"
    lines = [""]
    for word in _BREAKS.split(text):
        if lines[-1] and len((lines[-1] + word).rstrip()) > width:
            lines.append("")
        lines[-1] += word
    return "\n".join(line.rstrip() for line in lines)


def show_image(axes: Axes, pixels: np.ndarray, title: str = "", **options: Any) -> Any:
    grey: dict[str, Any] = {"cmap": "gray", "vmin": 0, "vmax": 255} if pixels.ndim == 2 else {}
    axes.set_axis_off()
    axes.set_title(title)
    return axes.imshow(pixels, **grey | options)
