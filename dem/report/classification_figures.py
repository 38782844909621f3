"""The figures of the classification study, one function each."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from dem.data.specimens import Specimens
from dem.evaluation.design import ALPHA
from dem.evaluation.leaderboard import Leaderboard
from dem.features.crystal import CrystalLines, CrystalRegions, working_image
from dem.imaging.picture import reduced
from dem.report.plots import draw_confusion, draw_matrix
from dem.report.style import line_style, panels, short, show_image

_BLUE, _ORANGE = (line_style(index)["color"] for index in range(2))


def ranking(leaderboard: Leaderboard) -> Figure:
    table = leaderboard.table
    figure, (axes,) = panels(1, 1, 1 + 0.22 * len(table))
    places = np.arange(len(table))
    axes.hlines(places, 100 * table.accuracy_low, 100 * table.accuracy_high, color=_BLUE)
    axes.plot(100 * table.accuracy, places, "o", color=_BLUE, label="cross-validation", clip_on=False)
    axes.axvline(100 * leaderboard.chance, color="grey", linestyle=":", label="chance")
    axes.set_yticks(places, [short(name, 48) for name in table.index])
    axes.set(xlim=(0, 100), ylim=(len(table) - 0.5, -0.5), xlabel="Accuracy (%)")
    figure.legend(loc="outside upper right", ncols=3)
    return figure


def pairs(leaderboard: Leaderboard) -> Figure:
    """The lead of each pipeline over each below it, in points, shaded where it is significant."""
    names = leaderboard.table.index
    lead, p = (
        leaderboard.pairs.pivot(index="a", columns="b", values=v).loc[names[:-1], names[1:]]
        for v in ("difference", "p_holm")
    )
    figure, (axes,) = panels(1, 1, 2.2 + 0.2 * len(names))
    draw_matrix(axes, 100 * lead, np.where(p.isna(), np.nan, np.where(p < ALPHA, 0.8, 0.08)), "{:.0f}")
    return figure


def confusion(leaderboard: Leaderboard, name: str) -> Figure:
    figure, (axes,) = panels(1, 1, min(2 + 0.3 * len(leaderboard.design.labels), 7))
    draw_confusion(axes, leaderboard.confusion(name))
    axes.set(xlabel="Predicted class", ylabel="True class", aspect="equal")
    return figure


def by_class(shares: pd.DataFrame) -> Figure:
    """Percentages, with a column a class."""
    figure, (axes,) = panels(1, 1, 1.6 + 0.22 * len(shares))
    draw_matrix(axes, 100 * shares, shares.to_numpy(), "{:.0f}", "Share of the class")
    return figure


def trees(by_trees: dict[str, np.ndarray]) -> Figure:
    figure, (axes,) = panels(1, 1, 2.6)
    for index, (name, accuracy) in enumerate(by_trees.items()):
        axes.plot(np.arange(len(accuracy)) + 1, 100 * accuracy, label=name, **line_style(index))
    axes.set(xlabel="Trees", ylabel="Accuracy (%)")
    axes.legend()
    return figure


def profiles(values: np.ndarray, leaderboard: Leaderboard) -> Figure:
    """Each class's mean feature vector, and the correlations between them."""
    means = pd.DataFrame(values).groupby(leaderboard.labels).mean().set_axis(leaderboard.design.labels)
    figure, (left, right) = panels(2, 2, 3, width_ratios=(3, 2))
    lines = [left.plot(np.arange(len(row)) + 1, row, **line_style(k))[0] for k, row in enumerate(means.to_numpy())]
    left.legend(lines, map(short, means.index))
    left.set(xlabel="Feature", ylabel="Class mean")
    correlations = means.T.corr()
    draw_matrix(right, correlations, correlations.to_numpy().clip(0), "{:.2f}", "r, where positive")
    right.set_title("Correlation")
    return figure


def crops(specimens: Specimens) -> Figure:
    """Images from every class, with what is measured in them outlined."""
    shown = _examples(specimens, 18)
    table = specimens.images.table
    figure, axes = panels(len(shown), 6, 0.35 + 1.15 * (table.height / table.width)[shown].max())
    for panel, image in zip(axes, shown, strict=True):
        pixels = specimens.images.picture(image, specimens.preparation).shown
        title = textwrap.fill(short(table.label[image]), 16)
        show_image(panel, reduced(pixels, 400), title, extent=(0, *pixels.shape[1::-1], 0))
        for x, y, width, height in specimens.boxes[image]:
            panel.add_patch(Rectangle((x, y), width, height, fill=False, edgecolor=_ORANGE, linewidth=1))
    return figure


def geometry(specimens: Specimens, regions: CrystalRegions, lines: CrystalLines) -> Figure:
    """What the crystal features count."""
    shown = _examples(specimens, 4)
    figure, axes = panels(4 * len(shown), 4, 1.5)
    for row, index in enumerate(shown):
        original, masks, linked, straight = axes[4 * row : 4 * row + 4]
        image = working_image(specimens.crops(index)[0])
        graphs, corners, hough = lines.find(image)
        show_image(original, image, short(specimens.images.table.label[index]))
        show_image(masks, 127 * np.sum(regions.masks(image), axis=0), "95th and 99th percentile")
        for panel, segments, title in (
            (linked, graphs.lines, "Linked edges"),
            (straight, hough, "Hough lines and corners"),
        ):
            show_image(panel, image // 2, title)
            panel.add_collection(LineCollection(list(segments), color="#F0E442", linewidth=0.6))
        straight.plot(*corners.T, "+", color="white", markersize=3, markeredgewidth=0.5, scalex=False, scaley=False)
    return figure


def _examples(specimens: Specimens, count: int) -> list[int]:
    """The first image of each class, then the second, and so on."""
    table = specimens.images.table
    return sorted(table.groupby("label").cumcount().sort_values(kind="stable").index[:count])
