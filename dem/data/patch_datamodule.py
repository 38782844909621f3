"""The patches of the texture study, for a Lightning script of your own."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from dem.data.augmentation import FLIPS_AND_GAMMA
from dem.data.patches import Patches
from dem.data.sampling import PatchSampler
from dem.data.source import ImageSource
from dem.data.splits import hold_out, validation_groups
from dem.imaging.picture import Preparation
from dem.runs.cache import Cache
from dem.runs.errors import DemError
from dem.runs.lazy_config import LazyConfig
from dem.runs.shipped import VAQ
from dem.statistics.design import Design


class PatchDataModule(LightningDataModule):
    """Batches of (patches, labels): uint8 (B, size, size) without their background, and indices into `classes`.

    Whole days or groups are held out, as in the study. `test_dataloader` and `predict_dataloader` give their patches
    in the order of `test_table`. So `dem.compare_variants(embeddings, data.test_table)` tests a trained network on
    droplets that it never saw. All patches are held in memory.

    Args:
        root, manifest: A folder with a subfolder for each label, or a table of images. With neither, droplets are
            simulated.
        holdout: The share that is held out. With 0 all patches train, and `predict_dataloader` gives all of `table`.
        validation: The share of the training droplets that validates.
        sampling, preparation: The settings of `dem.PatchSampler` and `dem.Preparation`, as dicts.
        augmentation: An albumentations pipeline for the training patches, or None.
        data: Further keys of the study's `data`, such as `pattern` or `polarity`.
    """

    def __init__(
        self,
        root: str | Path | None = None,
        batch_size: int = VAQ["model"]["batch_size"],
        *,
        manifest: str | Path | None = None,
        holdout: float = VAQ["model"]["holdout"],
        validation: float = 0.1,
        sampling: PatchSampler | dict[str, Any] | None = None,
        preparation: Preparation | dict[str, Any] | None = None,
        augmentation: Any = FLIPS_AND_GAMMA,
        num_workers: int = 0,
        seed: int = 0,
        cache: Cache | None = None,
        **data: Any,
    ) -> None:
        super().__init__()
        if not (0 <= holdout < 1 and 0 <= validation < 1):
            raise DemError(f"`holdout` and `validation` are shares from 0 to under 1, not {holdout} and {validation}.")
        self.source = ImageSource.model_validate({"root": root, "manifest": manifest, **data})
        self.sampler = PatchSampler.model_validate(sampling or {})
        self.preparation = Preparation.model_validate(preparation or {})
        self.transform = None if augmentation is None else LazyConfig.model_validate(augmentation).build()
        self.batch_size, self.num_workers, self.holdout, self.validation = batch_size, num_workers, holdout, validation
        self.seed, self.cache = seed, cache or Cache()

    @property
    def classes(self) -> list[str]:
        return self._design.labels

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each patch: its image, its corner `x` and `y`, and its `split`: train, validation or test."""
        table = self._patches.table.drop(columns="image")
        return table.assign(droplet=table.droplet.where(table.droplet != "", table.path), split=self._splits())

    @property
    def test_table(self) -> pd.DataFrame:
        return self.table[self.table.split == "test"].reset_index(drop=True)

    def train_dataloader(self) -> DataLoader:
        return self._loader(self.table.split == "train", is_training=True)

    def val_dataloader(self) -> DataLoader:
        return self._loader(self.table.split == "validation")

    def test_dataloader(self) -> DataLoader:
        return self._loader(self.table.split == "test")

    def predict_dataloader(self) -> DataLoader:
        return self.test_dataloader() if self.holdout else self._loader(self.table.split.notna())

    def _loader(self, chosen: pd.Series, is_training: bool = False) -> DataLoader:
        rows = np.flatnonzero(chosen)
        patches = _PatchDataset(self._patches.pixels[rows], self._labels[rows], self.transform if is_training else None)
        workers = self.num_workers
        options: dict[str, Any] = {"num_workers": workers, "persistent_workers": workers > 0}
        return DataLoader(patches, batch_size=self.batch_size, shuffle=is_training, **options)

    @cached_property
    def _patches(self) -> Patches:
        images = self.source.load(self.source.files(self.cache), self.cache)
        images.require_size(self.sampler.size, "sampling.size")
        if images.table.label.nunique() > 1:
            images.require_labels(1, "class")
        patches = Patches(images, self.preparation, self.sampler, self.cache, self.seed)
        patches.require(droplets=1, patches=1)
        return patches

    @cached_property
    def _design(self) -> Design:
        return Design.of(self._patches.images.table)

    @cached_property
    def _labels(self) -> np.ndarray:
        return pd.Index(self.classes).get_indexer(self._patches.table.label)

    def _splits(self) -> np.ndarray:
        image, rng = self._patches.table.image.to_numpy(), np.random.default_rng(self.seed)
        splits = np.full(len(image), "train", object)
        if self.holdout:
            masks = hold_out(self._labels, self._design.groups[image], self.holdout, rng)
            if masks is None:
                raise DemError(
                    f"holdout={self.holdout} leaves some class without a {self._design.by} to train on or to test. "
                    "Change it, add more, or give holdout=0."
                )
            splits[masks[0]] = "test"
        if self.validation:
            training = np.flatnonzero(splits == "train")
            validates = validation_groups(
                self._labels[training], self._design.drops[image[training]], self.validation, rng
            )
            splits[training[validates]] = "validation"
        return splits


@dataclass(frozen=True)
class _PatchDataset(Dataset):
    pixels: np.ndarray
    labels: np.ndarray
    transform: Any

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> tuple[np.ndarray, int]:
        patch = self.pixels[row]
        if self.transform is not None:
            self.transform.set_random_seed(int(torch.randint(2**31, ())))  # so that `seed_everything` decides it
            patch = np.ascontiguousarray(self.transform(image=patch)["image"])
        return patch, int(self.labels[row])
