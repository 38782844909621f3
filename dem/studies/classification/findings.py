"""All that a classification study found."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dem.data.images import ImageSet
from dem.data.specimens import Specimens
from dem.evaluation.checks import Checks
from dem.evaluation.cross_validation import Estimate
from dem.evaluation.leaderboard import Leaderboard
from dem.evaluation.saliency import Saliency
from dem.features.family import Family
from dem.statistics.samples import by_sample_size


@dataclass(frozen=True)
class Classification[Kind: Leaderboard]:
    """The leaderboard, the pipeline that is kept, and all else that the report shows.

    Attributes:
        candidates: The pipelines that were chosen among, the best first. That one is kept.
        estimate: The kept pipeline's accuracy or error, after allowing for that choice.
        profile: The values of the feature family whose class means are shown.
        grouping: The scores of clustering without the labels.
        contrasts: The accuracy of each class against the control.
        images: The images, with the labels by which the checks and the report group them.
        champions: The best CNN pipeline and the best handcrafted one, where there are such.
        learning_curve: The scores of the champions on smaller training sets.
        saliencies: The occlusion maps of the kept pipeline.
    """

    specimens: Specimens
    checks: Checks
    leaderboard: Kind
    candidates: list[str]
    estimate: Estimate
    families: Mapping[str, Family]
    profile: np.ndarray | None
    grouping: pd.DataFrame | None
    contrasts: pd.DataFrame | None
    images: ImageSet
    champions: dict[str, str]
    learning_curve: pd.DataFrame | None
    saliencies: list[Saliency]

    @property
    def kept(self) -> str:
        return self.candidates[0]

    @property
    def metrics(self) -> dict[str, Any]:
        leaderboard = self.leaderboard
        scores = leaderboard.columns(self.kept, self.estimate)
        return {
            "n_images": self.specimens.images.photographs,
            "simulated": self.specimens.images.simulated,
            "n_specimens": len(self.specimens),
            "pipeline": self.kept,
            **(scores if leaderboard.is_evidence else dict.fromkeys(scores)),
            **leaderboard.guess,
        }

    def sample_tables(self) -> dict[str, pd.DataFrame]:
        """How the accuracy or error changes with the droplets of a sample, if the design shows that."""
        leaderboard = self.leaderboard
        table = by_sample_size(
            leaderboard.scores[self.kept], leaderboard.truth, leaderboard.design, leaderboard.performance_of
        )
        table = table.assign(performance=table.performance.abs()).rename(columns={"performance": leaderboard.measure})
        return {"sample_sizes": table} if len(table) and leaderboard.is_evidence else {}

    def held_out(self) -> pd.DataFrame:
        tested = self.specimens.table.iloc[self.leaderboard.design.images]
        table = tested.drop(columns="image").assign(**self.leaderboard.held_out(self.kept))
        return self.specimens.images.with_cells(table, tested.image)
