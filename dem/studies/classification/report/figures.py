"""The plots of the classification study, one function each."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dem.evaluation.leaderboard import Leaderboard
from dem.report.label_style import LabelStyle
from dem.report.names import capitalised
from dem.report.plots import draw_confusion, draw_matrix
from dem.report.style import DASHES, INK, MARKERS, greys, name_rows, panels, wrapped
from dem.statistics.design import ALPHA


def ranking(leaderboard: Leaderboard, title: str, guess: str, factor: float = 1) -> Figure:
    """Plot each pipeline's score, times `factor`. `title` names the score, and `guess` the line of the baseline."""
    table, measure = leaderboard.table, leaderboard.measure
    figure, (axes,) = panels(1, 1, 0.9 + 0.22 * len(table))
    score, low, high = (factor * table[measure + end] for end in ("", "_low", "_high"))
    places = np.arange(len(table))
    axes.hlines(places, low, high, color=INK, linewidth=1)
    axes.plot(score, places, "o", color=INK, markersize=4, label="cross-validation", clip_on=False)
    axes.axvline(factor * next(iter(leaderboard.guess.values())), color="grey", linestyle=":", label=guess)
    name_rows(axes, [wrapped(capitalised(name), 66) for name in table.index])
    axes.set(xlim=(0, 100 if factor == 100 else None), xlabel=title)
    figure.legend(loc="outside upper right", ncols=3)
    return figure


def learning(curves: pd.DataFrame, measure: str, title: str, factor: float = 1) -> Figure:
    """Plot the learning curves: the `measure`, times `factor`, against the number of training droplets."""
    figure, (axes,) = panels(1, 1, 2.8)
    for index, (kind, rows) in enumerate(curves.groupby("kind")):
        name = f"{capitalised(str(kind))}: {rows.pipeline.iloc[0]}"
        style: dict[str, Any] = {"color": INK, "marker": MARKERS[index], "linestyle": DASHES[index]}
        style["fillstyle"] = "none" if index else "full"
        places = rows.trained_on * 1.015 ** (2 * index - 1)  # so that the intervals keep apart
        axes.plot(places, factor * rows[measure], markersize=4, linewidth=1, label=name, clip_on=False, **style)
        axes.vlines(places, factor * rows.low, factor * rows.high, color=INK, linewidth=0.7)
    sizes = curves.trained_on[curves.kind == kind].round()
    axes.set(xscale="log", xlabel="Droplets in training (log scale)", ylabel=title)
    axes.set_xticks(sizes, [f"{size:.0f}" for size in sizes])
    axes.minorticks_off()
    figure.legend(loc="outside upper left")
    return figure


def pairs(leaderboard: Leaderboard) -> Figure:
    """Show by how many points each pipeline leads each one below it, shaded where that is significant."""
    names = leaderboard.table.index
    lead, p = (
        leaderboard.pairs.pivot(index="a", columns="b", values=column).loc[names[:-1], names[1:]]
        for column in ("difference", "p_holm")
    )
    lead.index = [f"{rank}. {capitalised(name)}" for rank, name in enumerate(names[:-1], 1)]
    lead.columns = range(2, len(names) + 1)
    figure, (axes,) = panels(1, 1, 0.8 + 0.22 * len(names))
    draw_matrix(axes, 100 * lead, np.where(p.isna(), np.nan, np.where(p < ALPHA, 0.8, 0.12)), "{:.0f}")
    axes.set_xlabel("Against the pipeline of this rank")
    return figure


def confusion(counts: pd.DataFrame, label_style: LabelStyle) -> Figure:
    figure, (axes,) = panels(1, 1, min(2 + 0.3 * len(counts), 7))
    counts = counts.loc[label_style.labels, label_style.labels]
    draw_confusion(axes, counts.rename(index=label_style.name, columns=label_style.name))
    axes.set(xlabel="Predicted class", ylabel="True class", aspect="equal")
    return figure


def by_class(shares: pd.DataFrame, label_style: LabelStyle) -> Figure:
    """Show `shares` as a matrix of percentages, with a column for each class."""
    shares = shares[label_style.labels].rename(index=capitalised, columns=label_style.name)
    names_height = min(0.045 * max(map(len, shares.columns)), 1.8)
    figure, (axes,) = panels(1, 1, 0.4 + names_height + 0.22 * len(shares))
    draw_matrix(axes, 100 * shares, shares.to_numpy(), "{:.0f}", "Share of the class")
    return figure


def trees(by_trees: dict[str, np.ndarray]) -> Figure:
    figure, (axes,) = panels(1, 1, 2.6)
    for (name, accuracy), colour, dashes in zip(by_trees.items(), greys(len(by_trees)), cycle(DASHES), strict=False):
        counts = np.arange(len(accuracy)) + 1
        axes.plot(counts, 100 * accuracy, label=capitalised(name), color=colour, linestyle=dashes)
    axes.set(xlabel="Trees", ylabel="Accuracy (%)")
    axes.legend()
    return figure


def profiles(values: np.ndarray, leaderboard: Leaderboard, label_style: LabelStyle) -> Figure:
    """Plot each class's mean feature vector, and the correlations between those."""
    means = pd.DataFrame(values).groupby(leaderboard.truth).mean()
    means = means.set_axis(leaderboard.design.labels).loc[label_style.labels]
    figure, (left, right) = panels(2, 2, 2.8, width_ratios=(3, 2))
    for label, row in zip(label_style.labels, means.to_numpy(), strict=True):
        left.plot(np.arange(len(row)) + 1, row, markersize=2, linewidth=1, **label_style.line_options(label))
    left.set(xlabel="Feature", ylabel="Class mean")
    correlations = means.rename(index=label_style.name).T.corr()
    draw_matrix(right, correlations, correlations.to_numpy().clip(0), "{:.2f}", "r, where positive")
    right.set_title("Correlation")
    label_style.add_legend(figure)
    return figure
