"""The fitted model of the classification study."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from dem.data.images import ImageSet
from dem.data.specimens import Cropping, Specimens
from dem.data.splits import split_evenly
from dem.estimators.settings import FineTuned
from dem.features.family import AnyFamily, Family
from dem.features.values import reorder_columns
from dem.runs.errors import blaming, changed_since_training
from dem.runs.settings import Settings
from dem.studies.classification.inputs import Inputs
from dem.studies.image_model import ImageModel, Verdicts
from dem.studies.texture.fractality import image_means
from dem.training.extraction import Features, extract
from dem.training.modules import split_backbone, trained_network
from dem.training.probes import probe_family, still_gives
from dem.training.runner import Runner

_ROWS_AT_ONCE = 1000  # judging copies them several times


class UsersFamily(Settings):
    """What a model remembers of a family whose code it does not hold: its `columns`, and its `probe`."""

    columns: list[str]
    probe: dict[str, float]

    @classmethod
    def among(cls, families: Mapping[str, Family], features: Mapping[str, Features]) -> dict[str, "UsersFamily"]:
        own = {name: family for name, family in families.items() if family.is_users}
        return {name: cls(columns=features[name].names, probe=probe_family(family)) for name, family in own.items()}


class ClassificationModel(ImageModel):
    """An `estimator`, on `features` or on the pixels as a `network` reads them."""

    kind = "classification"

    crop: Cropping
    features: dict[str, AnyFamily]
    users_families: dict[str, UsersFamily] = {}  # noqa: RUF012  (pydantic copies it)
    network: FineTuned | None = None
    estimator: Any

    @cached_property
    def module(self) -> Any:
        """A fine-tuned network, from uint8 images (B, size, size, 3) to a logit for each of `labels`."""
        if not self.network:
            return None
        size = self.network.size
        backbone = split_backbone(self.network, size)
        return trained_network(self.network, backbone, self.estimator.trained, (size, size, 3))

    def judge(self, images: ImageSet, runner: Runner) -> Verdicts:
        specimens = Specimens.of(images, self.preparation, self.crop, runner.cache)
        if self.network:
            inputs = Inputs.of_pixels(specimens, self.network, runner)
        else:
            inputs = Inputs.of_features(self._features(specimens, runner))
        columns = np.vstack(
            [self._novelty_and_outputs(inputs, rows) for rows in split_evenly(inputs.rows, _ROWS_AT_ONCE)]
        )
        by_image = image_means(columns, specimens.table.image.to_numpy(), len(images))
        return Verdicts(by_image[:, 1:], by_image[:, 0])

    def _novelty_and_outputs(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        with blaming("The classifier"):
            outputs = self.target.outputs(self.estimator.scores(inputs.for_estimator(rows)))
        values = inputs.values(rows)
        columns = np.column_stack([self.novelty(values), outputs])
        columns[np.isnan(values).all(axis=1)] = np.nan
        return columns

    def _features(self, specimens: Specimens, runner: Runner) -> list[Features]:
        for name, known in self.users_families.items():
            if not still_gives(self.features[name], known.probe):
                raise changed_since_training(f"features.{name}")
        features = extract(specimens, self.features, runner)
        for name, known in self.users_families.items():
            with blaming(f"features.{name}"):
                values = reorder_columns(features[name].values, features[name].names, known.columns)
            features[name] = replace(features[name], values=values)
        return list(features.values())
