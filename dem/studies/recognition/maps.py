"""A map of classes, and how to score one where neighbouring pixels are alike."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dem.data.scan import Scan

MIN_BLOCKS, MIN_PIXELS = 4, 20  # of a class that is tested


@dataclass(frozen=True)
class ClassMap:
    labels: np.ndarray
    classes: np.ndarray
    components: np.ndarray  # (y, x, component); NaN where there is no whole spectrum

    @property
    def missing(self) -> np.ndarray:
        return np.isnan(self.components[..., 0])

    def metrics(self, scan: Scan) -> dict[str, Any]:
        return {
            "n_images": 1,
            "simulated": scan.simulated,
            "n_pixels": self.labels.size,
            "n_missing": int(self.missing.sum()),
            "n_unrecognised": int(((self.labels == 0) & ~self.missing).sum()),
        }


@dataclass(frozen=True)
class BlockAccuracy:
    overall: float
    by_class: pd.DataFrame  # `pixels` and `accuracy`, which is NaN for a class that is too small to test
    side: int


def held_out_blocks(
    pixels: np.ndarray, labels: np.ndarray, shape: tuple[int, ...], seed: int
) -> tuple[np.ndarray, int]:
    """Which labelled pixels to hold out, and the side of a block: whole blocks, about a quarter of each large class.

    Smaller classes stay in training wherever they lie.
    """
    side, rng = max(min(shape) // 16, 3), np.random.default_rng(seed)
    y, x = np.divmod(pixels, shape[1])
    block, chosen = y // side * shape[1] + x // side, np.zeros(0, int)
    own = {label: np.unique(block[labels == label]) for label in np.unique(labels)}
    large = [label for label in own if len(own[label]) >= MIN_BLOCKS and np.sum(labels == label) >= MIN_PIXELS]
    for label in sorted(large, key=lambda label: len(own[label])):
        wanted = len(own[label]) // 4 - np.isin(own[label], chosen).sum()
        chosen = np.append(chosen, rng.permutation(np.setdiff1d(own[label], chosen))[: max(wanted, 0)])
    held_out = np.isin(block, chosen) & np.isin(labels, large)
    return held_out & np.isin(labels, labels[~held_out]), side


def block_accuracy(predicted: np.ndarray, truth: np.ndarray, classes: np.ndarray, side: int) -> BlockAccuracy:
    """An unrecognised pixel counts as wrong."""
    right = pd.Series(predicted == truth)
    by_class = right.groupby(truth).agg(pixels="size", accuracy="mean").reindex(classes)
    return BlockAccuracy(right.mean(), by_class, side)
