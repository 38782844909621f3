"""What feeds the Trainer. A batch depends on the seed and the epoch alone, so a resumed training ends the same."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler

from dem.data.augmentation import augment

Order = tuple[np.ndarray, int | None]  # some rows, and the epoch; None in validation
Batch = tuple[np.ndarray | Tensor, np.ndarray | Tensor]


@dataclass(frozen=True)
class StoredViews(Dataset):
    """Inputs (views, rows, ...) that are ready. A row takes its views in turn, and is validated on the first."""

    views: np.ndarray | Tensor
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
    """Shuffled batches of even size, so that none is dropped or tiny. The ranks of a run share each.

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
        """Of this rank's part of a batch. DDP averages the ranks' gradients, so an uneven part counts by its size."""
        size = self._drawn // len(self) + (index < self._drawn % len(self))
        return self.ranks * len(range(self.rank, size, self.ranks)) / size

    @property
    def _drawn(self) -> int:
        return self.epoch_size or len(self.rows)


class PatchDataModule(LightningDataModule):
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
        return widen(inputs), labels


def widen(inputs: Tensor) -> Tensor:
    """Stored activations as a network takes them. Pixels pass unchanged."""
    if not inputs.is_floating_point():
        return inputs
    layout = torch.channels_last if inputs.ndim == 4 else torch.preserve_format
    return inputs.to(torch.float32, memory_format=layout)
