"""Writes `report.html`, one self-contained page, from a template and its figures."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import matplotlib
import pandas as pd
import yaml
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from dem import __version__
from dem.data.images import ImageSet
from dem.evaluation.checks import FLAGS, Checks
from dem.report import wording
from dem.report.label_style import LabelStyle
from dem.report.names import capitalised, measurement_name
from dem.report.power import power_sections
from dem.report.profiles import ring_table
from dem.report.style import STYLE, Figures, letter_panels
from dem.runs.files import write
from dem.runs.folder import Run
from dem.runs.progress import track
from dem.statistics.design import counts_table

if TYPE_CHECKING:
    from dem.report.loggers import RunLoggers


def publish(
    run: Run,
    template: str,
    figures: Figures,
    context: Mapping[str, Any],
    label_style: LabelStyle | None = None,
    loggers: "RunLoggers | None" = None,
) -> list[str]:
    """Write the figures and `report.html`, and return the `finding` and `cautions` of the `context`, to be printed."""
    pictures = {}
    for name, draw in track(figures.items(), "Drawing figures" if figures else "", len(figures)):
        files = _render(draw)
        for suffix, content in files.items():
            write(run.folder / "figures" / f"{name}.{suffix}", content)
        pictures[name] = f"data:image/png;base64,{base64.b64encode(files['png']).decode()}"
        if loggers:
            loggers.figure(name)
    loader = ChoiceLoader([PackageLoader("dem.report"), PackageLoader("dem", "studies")])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters |= {
        "cell": _cell,
        "p_phrase": wording.p_phrase,
        "listing": wording.listing,
        "capitalised": capitalised,
        "plain": measurement_name,
    }
    environment.globals |= {
        "pictures": pictures,
        "label_style": label_style,
        "sections": [],  # the templates append each heading, for the table of contents
        "config": run.config,
        "config_text": yaml.safe_dump(run.config, sort_keys=False, allow_unicode=True),
        "version": __version__,
        "device": run.device,
        "side_by_side": _side_by_side,
        "counted": wording.counted,
        "changed_parts": wording.changed_parts,
        "flags": FLAGS,
        "describe_design": wording.describe_design,
        "power_sections": power_sections,
        "ring_table": ring_table,
    }
    write(run.folder / "report.html", environment.get_template(template).render(context))
    return context["finding"] + context["cautions"]


def data_tables(images: ImageSet, checks: Checks | None) -> dict[str, pd.DataFrame]:
    """The tables of a report's section on its images: counts, drops, guesses and quality checks."""
    tables = {"counts": counts_table(images.table)} if images.labels else {}
    if images.drops is not None:
        tables["drops"] = images.drops[["path", "x", "y", "left_out"]]
    if images.guesses:
        tables["guesses"] = pd.DataFrame(guess.model_dump() for guess in images.guesses)
    if checks:
        factors = ["label", "day"] if images.table.day.any() else ["label"]
        tables["quality"] = pd.concat(checks.by(images.table[factor]).assign(of=factor) for factor in factors)
        if checks.photography is not None and not checks.photography.empty:
            tables["photography"] = checks.photography
        if not checks.marks.empty:
            tables["fixed_marks"] = checks.marks
    return tables


def _render(draw: Callable[[], Figure]) -> dict[str, bytes]:
    """Draw a figure in the common style, and return its PNG and SVG files by suffix."""
    png, svg = io.BytesIO(), io.BytesIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")  # about labels in rare scripts, or very many
        figure = draw()
        letter_panels(figure)
        for _ in range(2):  # the ticks change with the layout, and then need another
            ConstrainedLayoutEngine().execute(figure)
        with matplotlib.rc_context({"figure.constrained_layout.use": False}):
            figure.set_layout_engine(None)  # with any engine, saving draws the figure twice
            figure.savefig(png, format="png", pil_kwargs={"compress_level": 3})
            figure.savefig(svg, format="svg", metadata={"Date": None})
    return {"png": png.getvalue(), "svg": svg.getvalue()}


def _side_by_side(means: pd.DataFrame) -> pd.DataFrame:
    """Turn a table of `label_means` into cells of "mean ± SD", with a column "of LABEL" for each label."""
    cells = [f"{_cell(row.mean, '.3g')} ± {_cell(row.sd, '.2g')}" for row in means.itertuples()]
    by_label = pd.Series(cells, pd.MultiIndex.from_arrays([means.measurement, "of " + means.label]))
    return by_label.unstack(sort=False).reset_index()


def _cell(value: Any, spec: str = "") -> str:
    """Format the value of a table cell. `spec` is a format specification, or "p" for a p-value."""
    if pd.isna(value):
        return "–"
    if spec == "p":
        return wording.p_value(value)
    if spec.endswith("g") and "e+" in format(value, spec) and abs(value) < 1e9:
        spec = spec.partition(".")[0].removesuffix("g") + ",.0f"
    return format(value, spec).replace("-", "−" if spec else "-")
