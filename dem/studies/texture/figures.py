"""The plots of the texture study, one function each."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from dem.data.splits import evenly_spaced
from dem.report.label_style import LabelStyle
from dem.report.names import capitalised
from dem.report.plots import draw_confusion
from dem.report.style import cluster_colours, greys, ink_on, name_rows, panels, rows_height
from dem.studies.texture.evaluator import VariantFindings
from dem.studies.texture.fractality import Comparison

MOST_SHOWN = 12  # rows of a gallery, and entries in the legend of a panel
_MOST_BARS = 25  # more bars have no room for intervals, and are stacked
_MOST_BANDS = 4  # more histograms in a panel are drawn without their intervals


def overview(variants: VariantFindings, droplets: pd.DataFrame, label_style: LabelStyle) -> Figure:
    """Plot the units on the two leading components of their embeddings, and each droplet's LCFD against foreground."""
    figure, (left, right) = panels(2, 2, 2.8)
    design = variants.design
    vectors, lengths, _ = np.linalg.svd(variants.embeddings, full_matrices=False)
    explained = lengths**2 / max((lengths**2).sum(), 1e-12)
    for label in label_style.labels:
        style, of_label = label_style.line_options(label), droplets[droplets.label == label]
        style.update(linestyle="", markersize=4)
        left.plot(*(vectors * lengths)[design.label == design.labels.index(label), :2].T, **style)
        right.plot(of_label.foreground_fraction, of_label.lcfd_mean, **style)
    left.set_title(f"Texture of the {design.noun}")
    left.set(xlabel=f"Component 1 ({explained[0]:.0%})", ylabel=f"Component 2 ({explained[1]:.0%})")
    right.set(title="Droplets", xlabel="Foreground fraction", ylabel="Mean LCFD")
    label_style.add_legend(figure)
    return figure


def rounds(patches: pd.DataFrame, clusters: int, label_style: LabelStyle) -> Figure:
    """For each clustering round, count the patches that it predicted by their variant and their cluster."""
    if len(label_style.labels) > 1:
        rows, names = patches.label, label_style.labels
    else:
        rows, names = "family " + patches.family.astype(str), [f"family {k}" for k in sorted(set(patches.family))]
    numbers = sorted(patches["round"].unique())
    columns = 2 if 7 <= clusters <= MOST_SHOWN else 3
    figure, axes = panels(len(numbers), columns, 0.8 + rows_height(len(names), 0.22), sharey=True)
    for panel, number in zip(axes, numbers, strict=True):
        in_round = patches["round"] == number
        counts = pd.crosstab(rows[in_round], patches.cluster[in_round])
        counts = counts.reindex(index=names, columns=range(1, clusters + 1), fill_value=0)
        draw_confusion(panel, counts.rename(index=label_style.name))
        panel.set(title=f"Round {number}", xlabel="Cluster")
    return figure


def histograms(comparisons: dict[str, Comparison], label_style: LabelStyle) -> Figure:
    """Plot the LCFD histograms, with a panel for the variants and one for each kind of cluster."""
    figure, axes = panels(len(comparisons), 2, 2.2, sharex=True, sharey=True)
    for panel, (title, comparison) in zip(axes, comparisons.items(), strict=True):
        names = comparison.summary.name.tolist()
        colours = cluster_colours(len(names)) if title == "CNN clusters" else greys(len(names))
        handles = {}
        for name, colour in zip(names, colours, strict=True):
            bins = comparison.histograms[comparison.histograms.name == name]
            if bins.share.isna().any():
                continue
            colour = label_style.colour(name) if title == "variants" else colour
            edges = np.append(bins.lcfd_from, bins.lcfd_to.max())
            handles[name] = panel.stairs(100 * bins.share, edges, linewidth=1.1, color=colour)
            if title in ("variants", "CNN clusters") and len(names) <= _MOST_BANDS and bins.low.notna().all():
                panel.stairs(100 * bins.high, edges, baseline=100 * bins.low, fill=True, color=colour, alpha=0.15, lw=0)
        if title != "variants":
            named = evenly_spaced(list(handles), MOST_SHOWN)
            numbers = [name.split()[-1] for name in named]
            lines, columns = [handles[name] for name in named], math.ceil(len(named) / 3)
            panel.legend(lines, numbers, ncols=columns, handlelength=1, fontsize=7, columnspacing=1)
        panel.set(title=capitalised(title), xlabel="LCFD", ylabel="Foreground pixels (%)")
        panel.tick_params(labelbottom=True, labelleft=True)
    if "variants" in comparisons:
        label_style.add_legend(figure)
    return figure


def composition(variants: VariantFindings, label_style: LabelStyle) -> Figure:
    """Plot each variant's shares of the CNN clusters, and of the label-free k-means families."""
    tables = label_style.arranged(variants.composition), label_style.arranged(variants.family_composition)
    bars = max(map(len, tables))
    side_by_side = bars <= _MOST_BARS
    height = rows_height(bars, 0.17) if side_by_side else rows_height(len(label_style.labels), 0.25)
    figure, (left, right) = panels(2, 2, 1 + height, sharey=True)
    _draw_shares(left, tables[0], cluster_colours(tables[0].name.nunique()), side_by_side)
    _draw_shares(right, tables[1], greys(tables[1].name.nunique()), side_by_side)
    left.set_title("CNN clusters")
    right.set_title("Label-free families")
    name_rows(left, label_style.wrapped_names(label_style.labels, 26))
    return figure


def _draw_shares(axes: Axes, table: pd.DataFrame, colours: np.ndarray, side_by_side: bool) -> None:
    """Draw the shares as bars side by side, with their intervals, or else as stacked bars."""
    rows = np.arange(table.label.nunique())
    starts, thickness = np.zeros(len(rows)), 0.8 / len(colours)
    for number, ((_, cluster), colour) in enumerate(zip(table.groupby("name", sort=False), colours, strict=True)):
        shares = 100 * cluster.share.fillna(0).to_numpy()
        if side_by_side:
            places = rows - 0.4 + thickness * (number + 0.5)
            axes.barh(places, shares, thickness, color=colour)
            axes.hlines(places, 100 * cluster.low, 100 * cluster.high, color="black", linewidth=0.6)
            continue
        axes.barh(rows[shares > 0], shares[shares > 0], left=starts[shares > 0], color=colour, edgecolor="white")
        for row, middle in zip(rows[shares >= 9], (starts + shares / 2)[shares >= 9], strict=True):
            axes.text(middle, row, str(number + 1), ha="center", va="center", color=ink_on(colour), in_layout=False)
        starts = starts + shares
    handles = [Patch(color=colour, label=str(number)) for number, colour in enumerate(colours, 1)]
    axes.legend(handles=evenly_spaced(handles, MOST_SHOWN), loc="upper left", bbox_to_anchor=(1, 1), handlelength=1)
    axes.set(xlim=(0, 100), xlabel="Share of patches (%)")
