"""All that a classification study found."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dem.data.specimens import Specimens
from dem.evaluation.checks import Checks
from dem.evaluation.leaderboard import Leaderboard
from dem.evaluation.validation import Estimate
from dem.features.family import Family


@dataclass(frozen=True)
class Classification:
    """The leaderboard, the pipeline that is kept, and what goes with them.

    Attributes:
        candidates: The pipelines that were chosen among. The first is kept.
        estimate: Its accuracy, after allowing for that choice.
        profile: The values of the family whose class means are shown.
        contrasts: Each class against the control.
    """

    specimens: Specimens
    checks: Checks
    leaderboard: Leaderboard
    candidates: list[str]
    estimate: Estimate
    families: Mapping[str, Family]
    profile: np.ndarray | None
    grouping: pd.DataFrame | None
    contrasts: pd.DataFrame | None

    @property
    def kept(self) -> str:
        return self.candidates[0]

    @property
    def metrics(self) -> dict[str, Any]:
        row, estimate = self.leaderboard.table.loc[self.kept], self.estimate
        scores = {"accuracy": estimate.accuracy, "accuracy_low": estimate.low, "accuracy_high": estimate.high}
        if "accuracy_new_day" in row:
            scores["accuracy_new_day"] = estimate.accuracy
        scores |= row.filter(["critical_miss_rate"]).to_dict()
        return {
            "n_images": len(self.specimens.images),
            "simulated": self.specimens.images.simulated,
            "n_specimens": len(self.specimens),
            "pipeline": self.kept,
            **(scores if self.leaderboard.is_evidence else dict.fromkeys(scores)),
            "chance": self.leaderboard.chance,
        }

    def held_out(self) -> pd.DataFrame:
        leaderboard = self.leaderboard
        tested = self.specimens.table.drop(columns="image").iloc[leaderboard.design.images]
        named = leaderboard.scores[self.kept].mean(axis=0).argmax(axis=1)
        return tested.assign(
            prediction=np.array(leaderboard.design.labels)[named], share_right=leaderboard.correct[self.kept].to_numpy()
        )
