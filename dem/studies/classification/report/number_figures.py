"""The figures of a number's estimates, one function each."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dem.estimators.targets import Number
from dem.labels.numbers import Numbers
from dem.report.axis import NumberAxis
from dem.report.style import INK, panels, wrapped

_MOST_NAMED = 30  # days or groups


def estimates(held_out: pd.DataFrame, target: Number, name: str) -> Figure:
    """Each held-out estimate against the truth, and the band of true values that an estimate's interval takes in."""
    axis = NumberAxis.of(Numbers(held_out.value.to_numpy(), target.unit))
    true, estimated = axis.place(held_out.value.to_numpy()), axis.place(held_out.prediction.to_numpy())
    ends = np.array([min(true.min(), estimated.min()), max(true.max(), estimated.max())])
    limits = ends + np.ptp(ends) * np.array([-0.05, 0.05])
    grid = np.unique([*held_out.prediction, *held_out.value])
    band = target.verdicts(grid[:, None])
    jitter = (
        np.random.default_rng(0).uniform(-0.012, 0.012, len(true)) * np.ptp(ends) * held_out.value.duplicated().any()
    )
    figure, (axes,) = panels(1, 1, 4)
    low, high = axis.place(band["low"]), axis.place(band["high"])
    axes.fill_betweenx(axis.place(grid), low, high, color=INK, alpha=0.12, lw=0, label="95% interval of an estimate")
    axes.plot(limits, limits, color="grey", linewidth=1, label="exact")
    axes.scatter(true + jitter, estimated, s=12, color=INK, alpha=0.7, linewidths=0, label="a held-out droplet")
    axis.mark(axes, "x", f"True {name}")
    axis.mark(axes, "y", f"Estimated {name}")
    axes.set(xlim=limits, ylim=limits, aspect="equal")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def residuals(held_out: pd.DataFrame, by: pd.Series, unit: str) -> Figure:
    """Each droplet's error, and the mean of each day, group or value."""
    place, names = pd.factorize(by)
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(place))
    figure, (axes,) = panels(1, 1, 2.8)
    axes.axhline(0, color="grey", linewidth=1)
    axes.scatter(place + jitter, held_out.residual, s=10, color=INK, alpha=0.6, linewidths=0)
    means = held_out.residual.groupby(place).mean()
    axes.hlines(means, means.index - 0.3, means.index + 0.3, color="black")
    step = -(-len(names) // _MOST_NAMED)
    axes.set_xticks(range(0, len(names), step), [wrapped(name, 20) for name in names[::step]], rotation=30, ha="right")
    axes.set(xlabel=str(by.name).capitalize(), ylabel="Estimate − truth" + (f" ({unit})" if unit else ""))
    return figure
