"""What the fitted models of images share: how images are read, and the table of predictions."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from dem.data.images import IDENTITY, Conventions, ImageSet
from dem.estimators.novelty import Novelty
from dem.estimators.targets import Classes, Number
from dem.imaging.picture import Preparation
from dem.labels.droplets import droplet_codes
from dem.runs.cache import Cache
from dem.studies.model import Model
from dem.training.config import TrainerConfig
from dem.training.runner import Runner


@dataclass(frozen=True)
class Verdicts:
    """For each image: the target's `outputs`, its `novelty`, and `further` columns. NaN if it could not be measured."""

    outputs: np.ndarray
    novelty: np.ndarray
    further: dict[str, np.ndarray] = field(default_factory=dict)


class ImageModel(Model):
    takes = "images. Give them with data.root=DIR"

    seed: int
    images: Conventions
    preparation: Preparation
    target: Classes | Number
    novelty: Novelty

    def predict(self, images: ImageSet, hardware: TrainerConfig, cache: Cache) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A table with a row an image, and one with a row a group.

        An image that could not be measured has no prediction, and counts as unlike the training set.
        """
        in_trained_units = replace(images, pixel_size_um=self.images.pixel_size_um)
        verdicts = self.judge(in_trained_units, Runner(hardware, cache, self.seed))
        table = images.table[IDENTITY].assign(
            **self.target.verdicts(verdicts.outputs),
            unlike_training=~(verdicts.novelty <= 1),
            novelty=verdicts.novelty,
            **verdicts.further,
            **self.target.details(verdicts.outputs),
        )
        return images.with_cells(table), self._of_groups(table, verdicts.outputs)

    def _of_groups(self, table: pd.DataFrame, outputs: np.ndarray) -> pd.DataFrame:
        """A group that holds several labels has a row for each. The images of a droplet count as one."""
        is_measured = ~np.isnan(outputs[:, 0])
        rows = table.assign(code=np.where(is_measured, droplet_codes(table), np.nan))[table.group != ""]
        by_group = rows.groupby(["group", "label"], sort=False)
        counts = by_group.agg(n_droplets=("code", "nunique"), n_unlike_training=("unlike_training", "sum"))

        def mean(values: np.ndarray) -> np.ndarray:
            of_droplets = pd.DataFrame(values).loc[rows.index].groupby([by_group.ngroup(), rows.code]).mean()
            return of_droplets.groupby(level=0).mean().reindex(range(len(counts))).to_numpy()

        answers = self.target.of_samples(mean, outputs, counts.n_droplets.to_numpy().clip(1))
        return pd.DataFrame(answers, counts.index).join(counts).reset_index()

    @abstractmethod
    def judge(self, images: ImageSet, training: Runner) -> Verdicts: ...
