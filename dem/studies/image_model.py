"""What the fitted models of images share: how images are read, and the table of predictions."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import tifffile

from dem.data.images import IDENTITY, Conventions, ImageSet
from dem.data.source import ImageSource
from dem.estimators.novelty import Novelty
from dem.estimators.targets import Classes, Number
from dem.imaging.picture import Preparation, grey_or_rgb
from dem.labels.droplets import droplet_codes
from dem.runs.cache import Cache
from dem.runs.errors import DemError
from dem.studies.base import list_new_images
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

    @property
    def labels(self) -> list[str]:
        """The classes, in the order of `module`'s logits. A model of a number has none."""
        return self.target.labels if isinstance(self.target, Classes) else []

    def predict(
        self, images: Any = None, cache: Cache | None = None, accelerator: Any = "auto", **data: Any
    ) -> pd.DataFrame:
        """The table of `python -m dem.predict`, with nothing written but the cache.

        Args:
            images: A folder, or a list of files or arrays. Each of a list gets its row, in order.
            data: Other keys of the study's `data`, such as `manifest`.
        """
        runner = Runner(TrainerConfig(accelerator=accelerator), cache or Cache(), self.seed)
        with TemporaryDirectory() as scratch:
            if images is None or (isinstance(images, str | Path) and not Path(images).is_file()):
                source = ImageSource.model_validate({"root": images, **data})
                files = list_new_images(source, runner.cache, runner.cache.folder)
            else:
                manifest = _manifest_of(images, Path(scratch))
                source = ImageSource.model_validate({"manifest": manifest, "copies": "keep", **data})
                files = source.files(runner.cache, unknowns=True)
            return self.tables(source.load(files, runner.cache, like=self.images), runner)[0]

    def tables(self, images: ImageSet, runner: Runner) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The predictions with a row for each image, and those with a row for each group.

        An image that could not be measured has no prediction, and counts as unlike the training set.
        """
        in_trained_units = replace(images, pixel_size_um=self.images.pixel_size_um)
        verdicts = self.judge(in_trained_units, runner)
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
        droplet = pd.Series(droplet_codes(table), table.index)
        is_unlike = table.unlike_training.groupby(droplet).transform("mean") > 0.5
        is_measured = ~np.isnan(outputs[:, 0])
        rows = table.assign(code=droplet.where(is_measured), unlike_code=droplet.where(is_unlike))[table.group != ""]
        by_group = rows.groupby(["group", "label"], sort=False)
        counts = by_group.agg(n_droplets=("code", "nunique"), n_unlike_training=("unlike_code", "nunique"))

        def mean(values: np.ndarray) -> np.ndarray:
            of_droplets = pd.DataFrame(values).loc[rows.index].groupby([by_group.ngroup(), rows.code]).mean()
            return of_droplets.groupby(level=0).mean().reindex(range(len(counts))).to_numpy()

        answers = self.target.of_samples(mean, outputs, counts.n_droplets.to_numpy().clip(1))
        return pd.DataFrame(answers, counts.index).join(counts).reset_index()

    @abstractmethod
    def judge(self, images: ImageSet, runner: Runner) -> Verdicts: ...


def predict_images(
    run: str | Path,
    root: str | Path | None = None,
    cache: Cache | None = None,
    trust: Sequence[str] = (),
    accelerator: str = "auto",
    **data: Any,
) -> pd.DataFrame:
    """Short for `dem.load_model(run, trust).predict(root, ...)`."""
    return ImageModel.load(run, trust).predict(root, cache, accelerator, **data)


def _manifest_of(images: Any, folder: Path) -> Path:
    """List files or arrays in a manifest, so that they are read as all images are. Arrays are named by position."""
    is_one_array = isinstance(images, np.ndarray) and (images.ndim == 2 or images.shape[2:] in ((3,), (4,)))
    paths: list[str | Path] = []
    for number, image in enumerate([images] if is_one_array or isinstance(images, str | Path) else images):
        if isinstance(image, str | Path):
            paths.append(Path(image).expanduser().absolute())
        else:
            paths.append(f"{number}.tif")
            tifffile.imwrite(folder / f"{number}.tif", grey_or_rgb(np.asarray(image)))
    if not paths:
        raise DemError("The list of images is empty.")
    pd.DataFrame({"path": paths}).to_csv(folder / "images.csv", index=False)
    return folder / "images.csv"
