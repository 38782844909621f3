"""The DataModules that feed a study's networks: one for training, and one for applying fixed networks."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched, groupby, pairwise
from typing import NamedTuple

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler

from dem.data.augmentation import augment
from dem.runs.threads import in_background

Order = tuple[np.ndarray, int | None]  # the rows of a batch, and the epoch, which is None in validation
Batch = tuple[np.ndarray, np.ndarray]
Load = Callable[[int, list[str]], Mapping[str, Sequence[np.ndarray]]]  # from a `Request` to each network's inputs


@dataclass(frozen=True)
class StoredViews(Dataset):
    """Inputs (views, rows, ...) that are ready. A row shows another view in each epoch, and the first in validation."""

    views: np.ndarray
    labels: np.ndarray

    def __getitem__(self, order: Order) -> Batch:
        rows, epoch = order
        view = 0 if epoch is None else (rows + epoch) % len(self.views)
        return self.views[view, rows], self.labels[rows]


@dataclass(frozen=True)
class FreshViews(Dataset):
    """Images that are augmented anew in each epoch. It holds all that a worker is sent."""

    pixels: np.ndarray
    labels: np.ndarray
    transform: Callable[..., dict[str, np.ndarray]]
    seed: int

    def __getitem__(self, order: Order) -> Batch:
        rows, epoch = order
        images = self.pixels[rows] if epoch is None else augment(self.transform, self.pixels, rows, self.seed, epoch)
        return images, self.labels[rows]


@dataclass
class Batches(Sampler):
    """Shuffled batches of even size, so that none is dropped or tiny. The processes of a run share each.

    A batch depends on the seed and the epoch alone, so that a resumed training ends as an unbroken one would.

    Attributes:
        epoch_size: How many rows an epoch draws, if not each once.
    """

    rows: np.ndarray
    batch_size: int
    seed: int
    epoch_size: int | None = None
    rank: int = 0
    ranks: int = 1
    epoch: int = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return -(-self._drawn // self.batch_size)

    def __iter__(self) -> Iterator[Order]:
        order = np.random.default_rng([self.seed, self.epoch]).permutation(self._drawn)
        if self.epoch_size:  # so that more rows than an epoch's all get their turn
            order = (order + self.epoch * self.epoch_size) % len(self.rows)
        for batch in np.array_split(self.rows[order], len(self)):
            own = batch[self.rank :: self.ranks]
            yield own if len(own) else batch[:1], self.epoch

    def weight(self, index: int) -> float:
        """The weight of this process's part of a batch. DDP averages the gradients, though parts differ in size."""
        size = self._drawn // len(self) + (index < self._drawn % len(self))
        return self.ranks * len(range(self.rank, size, self.ranks)) / size

    @property
    def _drawn(self) -> int:
        return self.epoch_size or len(self.rows)


class TrainingDataModule(LightningDataModule):
    """Batches of (inputs, labels): patches or crops, what the frozen layers made of them, or spectra."""

    def __init__(self, examples: Dataset, batches: Batches, validation: np.ndarray, workers: int = 0) -> None:
        super().__init__()
        self.examples, self.batches, self.validation, self.workers = examples, batches, validation, workers

    def train_dataloader(self) -> DataLoader:
        on_gpu = self.trainer is not None and self.trainer.strategy.root_device.type == "cuda"
        return DataLoader(
            self.examples,
            batch_size=None,
            sampler=self.batches,
            num_workers=self.workers,
            persistent_workers=self.workers > 0,
            pin_memory=self.workers > 0 and on_gpu,
            generator=torch.Generator(),  # or it would draw from the module's random stream
        )

    def val_dataloader(self) -> DataLoader:
        """Every rank validates all rows, so none is padded."""
        size = self.batches.batch_size
        orders = [(self.validation[first : first + size], None) for first in range(0, len(self.validation), size)]
        return DataLoader(self.examples, batch_size=None, sampler=orders, generator=torch.Generator())

    def on_after_batch_transfer(self, batch: list[Tensor], dataloader_idx: int) -> tuple[Tensor, Tensor]:
        inputs, labels = batch
        return as_float32(inputs), labels


class Request(NamedTuple):
    """An item, such as the crops of one image, and the names of the networks that are to see it."""

    item: int
    networks: list[str]


class PredictionDataModule(LightningDataModule):
    """Batches that hold, for each network's name, its inputs as stacks of arrays of one shape.

    Args:
        load: Loads one request. It runs in the thread pool.
        batch_size: The number of requests in a batch.
    """

    def __init__(self, load: Load, requests: list[Request], batch_size: int) -> None:
        super().__init__()
        self.load, self.batches = load, list(batched(requests, batch_size))
        self.allow_zero_length_dataloader_with_multiple_devices = True  # there may be fewer items than processes

    def predict_dataloader(self) -> Iterable[dict[str, list[Tensor]]]:
        return _Prefetching(self.load, self.batches)


@dataclass(frozen=True)
class _Prefetching:
    """A loader whose threads load the next batch while the networks work on this one."""

    load: Load
    batches: Sequence[Sequence[Request]]

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[dict[str, list[Tensor]]]:
        started = ([in_background(self.load, *request) for request in batch] for batch in [*self.batches, ()])
        for loading, _ in pairwise(started):
            inputs: dict[str, list[np.ndarray]] = {}
            for of_item in loading:
                for name, arrays in of_item.result().items():
                    inputs.setdefault(name, []).extend(arrays)
            yield {name: _stacks(arrays) for name, arrays in inputs.items()}


def _stacks(arrays: list[np.ndarray]) -> list[Tensor]:
    return [torch.from_numpy(np.stack(list(alike))) for _, alike in groupby(arrays, np.shape)]


def as_float32(inputs: Tensor) -> Tensor:
    """Activations are stored in half precision, and a network takes them in float32. Pixels pass unchanged."""
    if not inputs.is_floating_point():
        return inputs
    layout = torch.channels_last if inputs.ndim == 4 else torch.preserve_format
    return inputs.to(torch.float32, memory_format=layout)
