"""A network that is fine-tuned again and again on one set of images, from the same pretrained weights."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from dem.data.augmentation import augment
from dem.data.datamodules import Batches, FreshViews, PatchDataModule, StoredViews
from dem.data.pixels import CachedPixels
from dem.data.splits import in_parts, spare
from dem.nn.split_backbone import SplitBackbone
from dem.runs.cache import Arrays
from dem.runs.errors import DemError, blaming, changed_since_training
from dem.runs.files import digest
from dem.runs.lazy_config import WITH_CODE
from dem.runs.progress import track
from dem.training.fine_tuning import OUR_MODULE, FineTuning
from dem.training.prediction import apply
from dem.training.probes import probe_picture
from dem.training.runner import Runner

_CHUNK = 128  # images a cached step
_MOST_FOR_SCALING = 2000  # training rows
_VALIDATED_FROM = 8  # training droplets a class, on average; with fewer, each is needed to learn from


@dataclass(frozen=True)
class TrainedWeights:
    """The state of a module with this many `classes`.

    Attributes:
        seconds: That its training took.
        probe: Of a user's module: its logits for a fixed picture, which show if its code has changed.
    """

    classes: int
    weights: Arrays
    seconds: float = 0
    probe: np.ndarray | None = None


class FineTuner:
    """Runs the trunk once, and then trains any number of classifiers on what it stored.

    Args:
        pixels: uint8 (N, size, size), or with 3 channels.
        droplets: For each image, the droplet that it shows. By default each has its own.
    """

    def __init__(
        self,
        settings: FineTuning,
        pixels: np.ndarray | CachedPixels,
        training: Runner,
        droplets: np.ndarray | None = None,
    ) -> None:
        self.settings, self.training = settings, training
        self.droplets = np.arange(len(pixels)) if droplets is None else droplets
        self._shape = pixels.shape[1:]
        self.network = SplitBackbone(settings, pixels.shape[1], training.hardware.device)
        self.fresh_views = settings.trained_stages == "all"
        views = settings.stored_views
        method = settings.model_dump(include=set(FineTuning.model_fields) - {"backbone"}, context=WITH_CODE)

        sample = self.network.activations(pixels[:1])
        self.stored = np.empty((views, len(pixels), *sample.shape[1:]), sample.dtype)
        self.embeddings = np.empty((len(pixels), self.network.embedding_width), np.float32)
        self.seconds = 0.0  # that the frozen layers took
        jobs = [(view, rows) for rows in _chunks(len(pixels)) for view in range(views)]
        rank = training.hardware.rank
        jobs = jobs[rank:] + jobs[:rank]  # ranks then share the work through the cache
        contents = {}
        for view, rows in track(jobs, "Running the frozen layers", len(jobs)):
            images = augment(self._transform, pixels, rows, training.seed, view) if view else pixels[rows]
            content = digest(images)
            step = self._encoded(images, content, embed=view == 0)
            self.stored[view, rows] = step["activations"]
            self.seconds += float(step["seconds"])
            if view == 0:
                self.embeddings[rows] = step["embeddings"]
                contents[rows[0]] = content
        self._key = digest(self.network.key, method, sorted(contents.items()))

    def fit(self, rows: np.ndarray, labels: np.ndarray, classes: int, title: str = "Training") -> TrainedWeights:
        """A classifier that is trained and validated on these rows alone."""
        training = self.training
        validation = self._validation(rows, labels, classes)
        all_labels = np.full(len(self.droplets), -1)
        all_labels[rows] = labels
        batches = Batches(rows[~validation], self.settings.batch_size, training.seed)
        if self.fresh_views:
            images = FreshViews(self.stored[0], all_labels, self._transform, training.seed)
            data = PatchDataModule(images, batches, rows[validation], training.hardware.workers)
        else:
            data = PatchDataModule(StoredViews(self._views, all_labels), batches, rows[validation])
        make_module = partial(self._module, classes, batches.rows)
        key = self._key, rows, labels, validation, classes
        parts = self.settings.module, self.settings.optimizer, self.settings.augmentation
        trained = TrainedWeights(
            int(classes), *training.fit(make_module, data, self.settings.epochs, key, title, parts)
        )
        return (
            trained
            if self.settings.module == OUR_MODULE
            else replace(trained, probe=self._probe(self._restored(trained)))
        )

    def logits(self, trained: TrainedWeights, rows: np.ndarray) -> np.ndarray:
        parts = in_parts(rows, 1024)  # so that the store is never copied whole
        return self._logits(trained, (self.stored[0, part] for part in parts))

    def logits_of(self, trained: TrainedWeights, images: np.ndarray) -> np.ndarray:
        """For other images of the same size."""
        chunks = (images[rows] for rows in _chunks(len(images)))
        return self._logits(trained, (self._encoded(c, digest(c), embed=False)["activations"] for c in chunks))

    def _logits(self, trained: TrainedWeights, activations: Iterable[np.ndarray]) -> np.ndarray:
        module = self._restored(trained)
        if trained.probe is not None and not np.allclose(self._probe(module), trained.probe, rtol=0.02, atol=0.02):
            raise changed_since_training(self.settings.module.name)
        with blaming(self.settings.module.name):
            return np.concatenate([apply(module, part, self.network.device) for part in activations])

    def embed(self, images: np.ndarray) -> np.ndarray:
        """The pretrained embeddings of other images of the same size."""
        chunks = (images[rows] for rows in _chunks(len(images)))
        return np.concatenate([self._encoded(chunk, digest(chunk), embed=True)["embeddings"] for chunk in chunks])

    def _validation(self, rows: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
        """Which of the training `rows` validate instead: whole droplets."""
        droplets, share = self.droplets[rows], self.settings.validation
        is_needed = self.training.watches_validation
        is_large = len(np.unique(droplets)) >= _VALIDATED_FROM * classes
        if share and (is_large or is_needed):
            rng = np.random.default_rng(self.training.seed)
            if (validation := spare(labels, droplets, share, rng)).any():
                return validation
        if is_needed:
            cause = "too few droplets train to spare any" if share else "`validation` is 0"
            raise DemError(f"A callback monitors a validation curve, but {cause}. Let it monitor `loss`.")
        return np.zeros(len(rows), bool)

    def _restored(self, trained: TrainedWeights) -> LightningModule:
        with blaming(self.settings.module.name):
            module = self._module(trained.classes)
            module.load_state_dict({name: torch.tensor(array) for name, array in trained.weights.items()})
        return module

    def _probe(self, module: LightningModule) -> np.ndarray:
        colour = probe_picture(self._shape[0])
        picture = colour if len(self._shape) == 3 else colour[..., 0].copy()
        with blaming(self.settings.module.name):
            return apply(module, self.network.activations(picture[None]), self.network.device)

    def _module(self, classes: int, rows: np.ndarray | None = None) -> LightningModule:
        """One that is to be trained on these `rows`, or else to be given its weights."""
        settings = self.settings
        if rows is None:
            tail = self.network.fresh_tail()
        else:
            step = -(-len(rows) // _MOST_FOR_SCALING)
            sample = self.stored[0, rows[::step]] if self.network.pools_texture else None
            tail = self.network.fresh_tail(self.training.hardware.compile, sample, len(rows))
        module = settings.module.build(
            backbone=tail,
            width=self.network.width,
            classes=classes,
            optimizer=self.training.optimizer(settings.optimizer),
            learning_rate=settings.learning_rate,
            head_learning_rate=settings.head_learning_rate,
            label_smoothing=settings.label_smoothing,
        )
        if not isinstance(module, LightningModule) or isinstance(settings.module.root, LightningModule):
            raise DemError(
                f"`module` must name a subclass of pytorch_lightning.LightningModule, unlike {settings.module.name}."
            )
        return module

    def _encoded(self, images: np.ndarray, content: str, embed: bool) -> Arrays:
        def encode() -> Arrays:
            start = time.perf_counter()
            result = {"activations": self.network.activations(images)}
            if embed:
                result["embeddings"] = self.network.embeddings(result["activations"])
            return result | {"seconds": np.array(time.perf_counter() - start)}

        return self.training.cache.step("activations", (self.network.key, content, embed), encode)

    @cached_property
    def _transform(self) -> Any:
        return self.settings.augmentation.build()

    @cached_property
    def _views(self) -> np.ndarray | Tensor:
        """On the device if that is asked for, and they take less than half of its free memory."""
        device = self.network.device
        fits = device.type != "cuda" or 2 * self.stored.nbytes < torch.cuda.mem_get_info(device)[0]
        return torch.from_numpy(self.stored).to(device) if self.training.hardware.resident and fits else self.stored


def _chunks(count: int) -> list[np.ndarray]:
    return in_parts(np.arange(count), _CHUNK)
