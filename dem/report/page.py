"""`report.html`: one self-contained page, from a template and its figures."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import matplotlib
import pandas as pd
import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from dem import __version__
from dem.evaluation.checks import FLAGS
from dem.evaluation.design import counts_table
from dem.report import wording
from dem.report.style import STYLE
from dem.runs.files import write
from dem.runs.folder import Run
from dem.runs.progress import track

if TYPE_CHECKING:
    from dem.report.board import Board

Figures = Mapping[str, Callable[[], Figure]]


def publish(run: Run, template: str, figures: Figures, board: "Board | None", context: Mapping[str, Any]) -> None:
    """Draw each figure once, for `figures/`, the page and TensorBoard, and write the page."""
    pictures = {}
    for name, draw in track(figures.items(), "Drawing figures" if figures else "", len(figures)):
        files = _render(draw)
        for suffix, content in files.items():
            write(run.folder / "figures" / f"{name}.{suffix}", content)
        pictures[name] = f"data:image/png;base64,{base64.b64encode(files['png']).decode()}"
        if board:
            board.figure(name)
    environment = Environment(loader=PackageLoader("dem.report"), autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"cell": _cell, "listing": wording.listing}
    environment.globals |= {
        "pictures": pictures,
        "config": run.config,
        "config_text": yaml.safe_dump(run.config, sort_keys=False, allow_unicode=True),
        "version": __version__,
        "device": run.device,
        "counts_table": counts_table,
        "counted": wording.counted,
        "changed_parts": wording.changed_parts,
        "flags": FLAGS,
        "describe_design": wording.describe_design,
    }
    write(run.folder / "report.html", environment.get_template(template).render(context))


def _render(draw: Callable[[], Figure]) -> dict[str, bytes]:
    png, svg = io.BytesIO(), io.BytesIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")  # about labels in rare scripts, or very many
        figure = draw()
        for _ in range(2):  # the ticks change with the layout, and then need another
            ConstrainedLayoutEngine().execute(figure)
        with matplotlib.rc_context({"figure.constrained_layout.use": False}):
            figure.set_layout_engine(None)  # with any engine, saving draws the figure twice
        figure.savefig(png, format="png", pil_kwargs={"compress_level": 3})
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return {"png": png.getvalue(), "svg": svg.getvalue()}


def _cell(value: Any, spec: str = "") -> str:
    """`spec` is a format, or "p" for a p-value."""
    if pd.isna(value):
        return "–"
    return wording.p_value(value) if spec == "p" else format(value, spec).replace("-", "−" if spec else "-")
