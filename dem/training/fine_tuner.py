"""A network that is fine-tuned again and again on one set of images, from the same pretrained weights."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from pytorch_lightning import LightningModule
from torch import nn

from dem.data.augmentation import FixedViews
from dem.data.datamodules import Batches, FreshViews, StoredViews, TrainingDataModule
from dem.data.pixels import CachedPixels
from dem.data.splits import validation_groups
from dem.nn.split_backbone import UnitEmbedding
from dem.runs.errors import DemError
from dem.runs.files import digest
from dem.statistics.scaling import Scaling
from dem.training.fine_tuning import OUR_MODULE, FineTuning
from dem.training.fitting import fit, optimizer_factory
from dem.training.modules import TrainedWeights, new_module, split_backbone, trained_network
from dem.training.prediction import FixedNetwork, Items, Outputs, apply, predict
from dem.training.probes import probe_network
from dem.training.runner import Runner

_MOST_FOR_SCALING = 2000  # training rows
_VALIDATED_FROM = 8  # training droplets a class, on average; with fewer, each is needed to learn from


class FineTuner:
    """Runs the frozen layers once, and then trains any number of classifiers on their outputs, the *activations*.

    Args:
        pixels: uint8 (N, size, size), or with 3 channels.
        droplets: For each image, the droplet that it shows. By default each has its own.

    Attributes:
        activations: (views, N, ...). If no layer is frozen, they are the pixels.
        embeddings: The pretrained network's own embedding of each image, scaled to length 1.
        seconds: The time that the frozen layers took.
    """

    def __init__(
        self,
        settings: FineTuning,
        pixels: np.ndarray | CachedPixels,
        runner: Runner,
        droplets: np.ndarray | None = None,
    ) -> None:
        self.settings, self.runner = settings, runner
        self.droplets = np.arange(len(pixels)) if droplets is None else droplets
        self._image_shape = pixels.shape[1:]
        self._network_key = settings.backbone.key(), settings.trained_stages, settings.pooling
        self.network = split_backbone(settings, size=pixels.shape[1])
        if settings.backbone.key() != self._network_key[0]:
            raise DemError(f"{settings.backbone.fetch()} was changed during the run. Run the same command again.")

        views = Items.of_array(
            FixedViews(pixels, settings.stored_views, settings.augmentation, runner.seed), keyed=True
        )
        outputs = self._through_trunk(views, "Running the frozen layers")
        self.activations = outputs.values.reshape(-1, len(pixels), *outputs.values.shape[1:])
        self.embeddings = self._embeddings_of(self.activations[0])
        self.seconds = float(outputs.seconds.sum())
        method = settings.model_dump(include=set(FineTuning.model_fields) - {"backbone"})
        self._key = digest(self._network_key, method, views.keys)

    def fit(self, rows: np.ndarray, labels: np.ndarray, classes: int, title: str = "Training") -> TrainedWeights:
        """A classifier that is trained and validated on these rows alone."""
        settings, runner, classes = self.settings, self.runner, int(classes)
        validation = self._validation(rows, labels, classes)
        all_labels = np.full(len(self.droplets), -1)
        all_labels[rows] = labels
        batches = Batches(rows[~validation], settings.batch_size, runner.seed)
        if settings.trained_stages == "all":
            images = FreshViews(self.activations[0], all_labels, settings.augmentation.build(), runner.seed)
            data = TrainingDataModule(images, batches, rows[validation], runner.config.workers)
        else:
            data = TrainingDataModule(StoredViews(self.activations, all_labels), batches, rows[validation])
        make_module = partial(self._module_to_train, classes, batches.rows)
        key = self._key, rows, labels, validation, classes
        parts = settings.module, settings.optimizer, settings.augmentation
        trained = TrainedWeights(classes, *fit(runner, make_module, data, settings.epochs, key, title, parts))
        if settings.module == OUR_MODULE:
            return trained
        whole = trained_network(settings, self.network, trained, self._image_shape)
        return replace(trained, probe=probe_network(settings.module.name, whole, self._image_shape))

    def logits(self, trained: TrainedWeights, rows: np.ndarray) -> np.ndarray:
        """The logits of some of the tuner's own images."""
        return self._logits(trained, _Rows(self.activations[0], rows))

    def logits_of(self, trained: TrainedWeights, images: np.ndarray) -> np.ndarray:
        """The logits of other images of the same size."""
        return self._logits(trained, self._through_trunk(Items.of_array(images, keyed=True)).values)

    def embed(self, images: np.ndarray) -> np.ndarray:
        """The pretrained embeddings of other images of the same size."""
        return self._embeddings_of(self._through_trunk(Items.of_array(images, keyed=True)).values)

    def _through_trunk(self, images: Items, title: str | None = None) -> Outputs:
        trunk = FixedNetwork(lambda: self.network.fast_trunk, self._network_key, np.float16)
        if isinstance(self.network.trunk, nn.Identity):  # pixels are neither cached again nor converted
            trunk = FixedNetwork(nn.Identity)
        return predict(self.runner, {"The backbone": trunk}, images, title)["The backbone"]

    def _embeddings_of(self, activations: np.ndarray) -> np.ndarray:
        is_worth_caching = bool(self.settings.trained_stages)
        key = (self._network_key, "embedding") if is_worth_caching else None
        networks = {"The backbone": FixedNetwork(partial(UnitEmbedding, self.network), key)}
        return predict(self.runner, networks, Items.of_array(activations, is_worth_caching))["The backbone"].values

    def _logits(self, trained: TrainedWeights, activations: Any) -> np.ndarray:
        whole = trained_network(self.settings, self.network, trained, self._image_shape)
        return apply(self.runner, self.settings.module.name, whole.classifier, activations)

    def _validation(self, rows: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
        """A mask of the `rows` that validate and do not train. They are whole droplets."""
        droplets, share = self.droplets[rows], self.settings.validation
        is_needed = self.runner.watches_validation
        is_large = len(np.unique(droplets)) >= _VALIDATED_FROM * classes
        if share and (is_large or is_needed):
            rng = np.random.default_rng(self.runner.seed)
            if (validation := validation_groups(labels, droplets, share, rng)).any():
                return validation
        if is_needed:
            cause = "too few droplets train to spare any" if share else "`validation` is 0"
            raise DemError(f"A callback monitors a validation curve, but {cause}. Let it monitor `loss`.")
        return np.zeros(len(rows), bool)

    def _module_to_train(self, classes: int, rows: np.ndarray) -> LightningModule:
        settings = self.settings
        tail: Any = self.network.new_tail(settings.batch_size if self.runner.config.compile else None)
        if self.network.pools_texture:
            sample = self.activations[0, rows[:: math.ceil(len(rows) / _MOST_FOR_SCALING)]]
            scaling = Scaling.standardising(apply(self.runner, "The backbone", self.network.tail, sample))
            tail[-1].fit(scaling.shift, scaling.scale, len(rows))
        return new_module(settings, tail, classes, optimizer_factory(self.runner, settings.optimizer))


@dataclass(frozen=True)
class _Rows:
    """Some rows of a large array, which are copied only a few at a time."""

    array: np.ndarray
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: np.ndarray) -> np.ndarray:
        return self.array[self.rows[places]]
