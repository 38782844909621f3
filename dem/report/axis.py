"""An axis for doses and other numbers: logarithmic where that spaces them better, with room for a zero."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from dem.labels.numbers import Numbers

_MOST_TICKS = 7


@dataclass(frozen=True)
class NumberAxis:
    """Maps values to positions. On a log axis with a zero, the part below the smallest positive level is linear.

    Attributes:
        gap: The length of that linear part, in natural logarithms; 0 if there is none.
    """

    levels: np.ndarray
    unit: str
    is_log: bool
    gap: float

    @classmethod
    def of(cls, numbers: Numbers) -> "NumberAxis":
        levels = np.unique(numbers.values)
        has_gap = numbers.are_geometric and levels[0] == 0
        # The gap is a little wider than the mean step between the positive levels, of which it counts at most 6.
        gap = np.log(levels[-1] / levels[1]) / min(len(levels) - 2, 6) * 1.3 if has_gap else 0
        return cls(levels, numbers.unit, numbers.are_geometric, gap)

    @property
    def has_gap(self) -> bool:
        return self.gap > 0

    def place(self, values: np.ndarray) -> np.ndarray:
        """The positions of `values` on the axis."""
        if not self.is_log:
            return np.asarray(values, float)
        ratios = values / self.levels[self.levels > 0][0]
        if self.has_gap:
            return np.where(ratios < 1, self.gap * (ratios - 1), np.log(np.maximum(ratios, 1)))
        return np.log(np.maximum(ratios, 0.1))

    def mark(self, axes: Axes, side: Literal["x", "y"], name: str) -> None:
        """Give one side of `axes` its ticks and its title."""
        ticks, axis = self._ticks(), axes.xaxis if side == "x" else axes.yaxis
        axis.set_ticks(self.place(ticks), [f"{tick:g}" for tick in ticks])
        notes = ", ".join(filter(None, [self.unit, "log scale" if self.is_log else ""]))
        axis.set_label_text(f"{name} ({notes})" if notes else name)
        if self.has_gap:
            x, y = (-self.gap / 2, 0) if side == "x" else (0, -self.gap / 2)
            along = axes.get_xaxis_transform() if side == "x" else axes.get_yaxis_transform()
            box = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
            axes.text(x, y, "//", transform=along, ha="center", va="center", bbox=box)

    def _ticks(self) -> np.ndarray:
        places = self.place(self.levels)
        if len(self.levels) <= _MOST_TICKS and np.diff(places).min() > np.ptp(places) / 12:
            return self.levels
        low, high = self.levels[int(self.has_gap)], self.levels[-1]
        locator = LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)) if self.is_log else MaxNLocator(5)
        ticks = np.asarray(locator.tick_values(low, high))
        return np.append(self.levels[: int(self.has_gap)], ticks[(ticks >= low) & (ticks <= high)])
