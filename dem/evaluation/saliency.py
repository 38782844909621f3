"""Which parts of a few held-out specimens carried a classifier's decision."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dem.data.occlusion import GRID, VERSIONS


@dataclass(frozen=True)
class Saliency:
    """Of one `specimen`.

    Attributes:
        named: The class that it was given.
        losses: (GRID, GRID): how much of that class's lead over the next is lost when a cell is blurred. The median
            cell has 0, since any blur is unlike the training, and the largest loss is 1.
    """

    specimen: int
    named: int
    losses: np.ndarray

    @classmethod
    def of_each(cls, specimens: list[int], scores: np.ndarray) -> list["Saliency"]:
        """From the `scores` of their `Occluded` versions."""
        found = []
        for specimen, own in zip(specimens, scores.reshape(len(specimens), VERSIONS, -1), strict=True):
            named, runner_up = np.argsort(-own[0], kind="stable")[:2]
            lead = own[:, named] - own[:, runner_up]
            losses = (np.median(lead[1:]) - lead[1:]).reshape(GRID, GRID)
            found.append(cls(specimen, int(named), losses / max(losses.max(), 1e-12)))
        return found


def worth_explaining(scores: np.ndarray, truth: np.ndarray, count: int) -> list[int]:
    """Rows: the clearest right answers of as many classes as possible, and the clearest wrong one."""
    ranked = np.sort(scores, axis=1)
    table = pd.DataFrame(
        {"truth": truth, "right": scores.argmax(axis=1) == truth, "lead": ranked[:, -1] - ranked[:, -2]}
    )
    table = table.sort_values("lead", ascending=False, kind="stable")
    right, wrong = table[table.right], table.index[~table.right].tolist()
    in_turns = right.groupby("truth").cumcount().sort_values(kind="stable").index.tolist()
    shown_right = in_turns[: max(count - bool(wrong), 1)]
    return [*shown_right, *wrong][:count]
