"""Which parts of a few held-out specimens carried a classifier's decision."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dem.data.splits import interleave_labels


@dataclass(frozen=True)
class Saliency:
    """The occlusion map of one `specimen`.

    Attributes:
        named: The predicted class.
        losses: For each cell of a square grid, how much of that class's lead over the runner-up is lost without the
            cell, as a share of the largest loss or gain.
        blurred: Whether the cells were hidden by blurring, rather than left out of a network's pooling.
    """

    specimen: int
    named: int
    losses: np.ndarray
    blurred: bool

    @classmethod
    def of_each(cls, specimens: list[int], scores: np.ndarray, blurred: bool) -> list["Saliency"]:
        """Make the maps. For each specimen, `scores` has a row for the whole, and then one without each cell."""
        saliencies = []
        for specimen, of_specimen in zip(specimens, np.split(scores, len(specimens)), strict=True):
            named, runner_up = np.argsort(-of_specimen[0], kind="stable")[:2]
            lead = of_specimen[:, named] - of_specimen[:, runner_up]
            losses = (lead[0] - lead[1:]).reshape(math.isqrt(len(lead) - 1), -1)
            saliencies.append(cls(specimen, int(named), losses / max(np.abs(losses).max(), 1e-12), blurred))
        return saliencies


def worth_explaining(scores: np.ndarray, truth: np.ndarray, count: int) -> list[int]:
    """Choose `count` rows: the clearest right answers of as many classes as possible, and the clearest wrong one."""
    ranked = np.sort(scores, axis=1)
    table = pd.DataFrame(
        {"truth": truth, "right": scores.argmax(axis=1) == truth, "lead": ranked[:, -1] - ranked[:, -2]}
    )
    table = table.sort_values("lead", ascending=False, kind="stable")
    right, wrong = table[table.right], table.index[~table.right].tolist()
    shown_right = interleave_labels(right.truth)[: max(count - bool(wrong), 1)]
    return [*shown_right, *wrong][:count]
