"""A network that is fine-tuned again and again on one set of images, from the same pretrained weights."""

import time
from collections.abc import Callable
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from dem.data.views import augment
from dem.models.finetuning import FineTuning
from dem.models.hardware import Hardware
from dem.models.inference import apply, widen
from dem.models.training import CurveLog, Learner, load_weights, train
from dem.runs.cache import Arrays, Cache
from dem.runs.errors import DemError
from dem.runs.files import digest
from dem.runs.progress import track

Batches = Callable[[np.ndarray, int], np.ndarray | Tensor]  # the inputs of some rows in an epoch
_CHUNK = 128  # images a cached step


class CutNetwork:
    """A backbone as a frozen trunk and a tail to train."""

    def __init__(self, settings: FineTuning, size: int, device: torch.device) -> None:
        self.key = settings.backbone.key(), settings.trained_stages, device.type
        encoder = settings.backbone.build(size)
        if settings.backbone.key() != self.key[0]:
            raise DemError(f"{settings.backbone.fetch()} was changed during the run. Run the same command again.")
        self.trunk, self.tail = encoder.cut(settings.trained_stages)
        self.width, self.device = encoder.width, device

    def activations(self, pixels: np.ndarray) -> np.ndarray:
        """The trunk's output, in half precision."""
        return (
            pixels if isinstance(self.trunk, nn.Identity) else apply(self.trunk, pixels, self.device).astype(np.float16)
        )

    def embeddings(self, activations: np.ndarray) -> np.ndarray:
        """Of the pretrained network, scaled to length 1."""
        embeddings = apply(self.tail, activations, self.device)
        return embeddings / np.maximum(np.linalg.norm(embeddings, axis=1, keepdims=True), 1e-12)

    def classifier(self, classes: int) -> nn.Sequential:
        """A fresh copy of the tail, with a head that prefers no class."""
        head = nn.Linear(self.width, classes)
        nn.init.zeros_(head.weight)
        nn.init.zeros_(head.bias)
        return nn.Sequential(deepcopy(self.tail), head)

    def restored(self, weights: Arrays) -> nn.Module:
        classifier = self.classifier(len(weights["1.bias"]))
        load_weights(classifier, weights)
        return classifier


class FineTuner:
    """Runs the trunk once, and then trains any number of classifiers on what it stored."""

    def __init__(
        self,
        settings: FineTuning,
        pixels: np.ndarray,
        hardware: Hardware,
        cache: Cache,
        seed: int,
        log: CurveLog = lambda *_: None,
    ) -> None:
        self.settings, self.hardware, self.cache, self.seed, self.log = settings, hardware, cache, seed, log
        self.network = CutNetwork(settings, pixels.shape[1], hardware.device)
        self.fresh_views = settings.trained_stages == "all"
        views = 1 if self.fresh_views else settings.views
        self.key = digest(self.network.key, views, seed, pixels)

        sample = self.network.activations(pixels[:1])
        self.stored = np.empty((views, len(pixels), *sample.shape[1:]), sample.dtype)
        self.embeddings = np.empty((len(pixels), self.network.width), np.float32)
        self.seconds = 0.0  # that the frozen layers took
        jobs = [(view, rows) for rows in _chunks(len(pixels)) for view in range(views)]
        jobs = jobs[hardware.rank :] + jobs[: hardware.rank]  # ranks then share the work through the cache
        for view, rows in track(jobs, "Running the frozen layers", len(jobs)):
            images = augment(pixels, rows, seed, view) if view else pixels[rows]
            step = self._encoded(images, embed=view == 0)
            self.stored[view, rows] = step["activations"]
            self.seconds += float(step["seconds"])
            if view == 0:
                self.embeddings[rows] = step["embeddings"]

    def fit(self, rows: np.ndarray, labels: np.ndarray, classes: int, title: str | None = None) -> nn.Module:
        """A classifier trained on these rows alone."""
        learner = ClassifierModule(
            self.network.classifier(classes),
            self._inputs,
            rows,
            labels,
            self.settings,
            self.hardware,
            self.seed,
        )
        recipe = self.settings.model_dump(include=set(FineTuning.model_fields) - {"backbone"})
        train(learner, (self.key, recipe, rows, labels, classes), title, self.hardware, self.cache, self.log)
        return learner.classifier

    def logits(self, classifier: nn.Module, rows: np.ndarray) -> np.ndarray:
        parts = np.array_split(rows, -(-len(rows) // 1024))  # so that the store is never copied whole
        return np.concatenate([apply(classifier, self.stored[0, part], self.network.device) for part in parts])

    def embed(self, images: np.ndarray) -> np.ndarray:
        """The pretrained embeddings of other images of the same size."""
        return np.concatenate([self._encoded(images[rows], embed=True)["embeddings"] for rows in _chunks(len(images))])

    def _encoded(self, images: np.ndarray, embed: bool) -> Arrays:
        def encode() -> Arrays:
            start = time.perf_counter()
            result = {"activations": self.network.activations(images)}
            if embed:
                result["embeddings"] = self.network.embeddings(result["activations"])
            return result | {"seconds": np.array(time.perf_counter() - start)}

        return self.cache.step("activations", (self.network.key, images, embed), encode)

    def _inputs(self, rows: np.ndarray, epoch: int) -> np.ndarray | Tensor:
        if self.fresh_views:
            return augment(self.stored[0], rows, self.seed, epoch)
        return self._views[(rows + epoch) % len(self.stored), rows]

    @cached_property
    def _views(self) -> np.ndarray | Tensor:
        """On the device if that is asked for, and they take less than half of its free memory."""
        device = self.network.device
        fits = device.type != "cuda" or 2 * self.stored.nbytes < torch.cuda.mem_get_info(device)[0]
        return torch.from_numpy(self.stored).to(device) if self.hardware.resident and fits else self.stored


def _chunks(count: int) -> list[np.ndarray]:
    return np.array_split(np.arange(count), -(-count // _CHUNK))


class ClassifierModule(Learner):
    """Cross-entropy training of a tail and its head.

    The layers stay in evaluation mode: a few dozen steps on small batches would spoil BatchNorm's statistics.
    """

    def __init__(
        self,
        classifier: nn.Sequential,
        inputs: Batches,
        rows: np.ndarray,
        labels: np.ndarray,
        settings: FineTuning,
        hardware: Hardware,
        seed: int,
    ) -> None:
        super().__init__(len(rows), settings.epochs, settings.batch_size, seed)
        self.classifier, self.settings = classifier, settings
        # Compiled, it is a function rather than a module, so that the weights keep their names.
        self._forward = (
            torch.compile(classifier.forward, mode="reduce-overhead", dynamic=False)
            if hardware.compile
            else classifier.forward
        )
        self.examples = _Examples(inputs, rows, labels)
        self.workers = hardware.workers if settings.trained_stages == "all" else 0

    def train_dataloader(self) -> DataLoader:
        batches = [(places, self.current_epoch) for places in self.batch_rows()]
        return DataLoader(
            self.examples,
            batch_size=None,
            sampler=batches,
            num_workers=self.workers,
            pin_memory=self.workers > 0 and self.device.type == "cuda",
        )

    def training_step(self, batch: tuple[Tensor, Tensor], index: int) -> Tensor:
        inputs, labels = batch
        logits = self._forward(widen(inputs))
        loss = nn.functional.cross_entropy(logits, labels)
        return self.record(index, loss, logits.argmax(dim=1) == labels)

    def configure_optimizers(self) -> Any:
        tail, head = self.classifier
        trained = [parameter for parameter in tail.parameters() if parameter.requires_grad]
        groups: list[dict[str, object]] = [
            {"params": trained, "lr": self.settings.learning_rate},
            {"params": list(head.parameters()), "lr": self.settings.head_learning_rate},
        ]
        return self.optimise(groups, weight_decay=0.01)


class _Examples(Dataset):
    """Whole batches, by their places among the training rows and the epoch."""

    def __init__(self, inputs: Batches, rows: np.ndarray, labels: np.ndarray) -> None:
        self.inputs, self.rows, self.labels = inputs, rows, labels.astype(np.int64)

    def __getitem__(self, batch: tuple[np.ndarray, int]) -> tuple[np.ndarray | Tensor, np.ndarray]:
        places, epoch = batch
        return self.inputs(self.rows[places], epoch), self.labels[places]
