"""The figures of the classification study, one function each."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from dem.data.specimens import Specimens
from dem.evaluation.accuracy import ClassLeaderboard
from dem.evaluation.design import ALPHA
from dem.evaluation.leaderboard import Leaderboard
from dem.features.crystal import CrystalLines, CrystalRegions, working_image
from dem.imaging.picture import reduced
from dem.report.plots import draw_confusion, draw_matrix
from dem.report.style import line_style, panels, point_style, short, show_image

_BLUE, _ORANGE = (line_style(index)["color"] for index in range(2))


def ranking(leaderboard: Leaderboard, title: str, guess: str, factor: float = 1) -> Figure:
    """`title` and `guess` name the score and the line of knowing nothing. With a `factor` of 100 they are percent."""
    table, measure = leaderboard.table, leaderboard.measure
    figure, (axes,) = panels(1, 1, 1 + 0.22 * len(table))
    places, (score, low, high) = (
        np.arange(len(table)),
        factor * table.filter(regex=f"^{measure}(_low|_high)?$").T.values,
    )
    axes.hlines(places, low, high, color=_BLUE)
    axes.plot(score, places, "o", color=_BLUE, label="cross-validation", clip_on=False)
    axes.axvline(factor * next(iter(leaderboard.guess.values())), color="grey", linestyle=":", label=guess)
    axes.set_yticks(places, [short(name, 48) for name in table.index])
    axes.set(xlim=(0, 100 if factor == 100 else None), ylim=(len(table) - 0.5, -0.5), xlabel=title)
    figure.legend(loc="outside upper right", ncols=3)
    return figure


def learning(curves: pd.DataFrame, measure: str, title: str, factor: float = 1) -> Figure:
    figure, (axes,) = panels(1, 1, 2.8)
    for index, (kind, rows) in enumerate(curves.groupby("kind")):
        style, name = point_style(index), f"{kind}: {short(rows.pipeline.iloc[0], 60)}"
        axes.plot(rows.trained_on, factor * rows[measure], markersize=4, label=name, clip_on=False, **style)
        axes.fill_between(
            rows.trained_on, factor * rows.low, factor * rows.high, color=style["color"], alpha=0.15, lw=0
        )
    sizes = curves.trained_on[curves.kind == kind].round()
    axes.set(xscale="log", xlabel="Droplets in training (log scale)", ylabel=title)
    axes.set_xticks(sizes, [f"{size:.0f}" for size in sizes])
    axes.minorticks_off()
    figure.legend(loc="outside upper left")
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


def confusion(leaderboard: ClassLeaderboard, name: str) -> Figure:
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
    means = pd.DataFrame(values).groupby(leaderboard.truth).mean().set_axis(leaderboard.design.labels)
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
