"""A map of classes, and its accuracy on held-out blocks. Neighbouring pixels are alike, so single ones would leak."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dem.data.scan import Scan

MIN_BLOCKS, MIN_PIXELS = 4, 20  # what a class needs to be tested


@dataclass(frozen=True)
class ClassMap:
    labels: np.ndarray  # (y, x), the class of each pixel; 0 if it is unrecognised or missing
    classes: np.ndarray  # the class numbers, in ascending order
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
    side: int  # pixels a side of a block


def held_out_blocks(
    pixels: np.ndarray, labels: np.ndarray, shape: tuple[int, ...], seed: int
) -> tuple[np.ndarray, int]:
    """Hold out about a quarter of the blocks of each large class. Returns a mask of `pixels`, and the block side.

    Smaller classes stay in training wherever they lie.
    """
    side, rng = max(min(shape) // 16, 3), np.random.default_rng(seed)
    y, x = np.divmod(pixels, shape[1])
    block, chosen = y // side * shape[1] + x // side, np.zeros(0, int)
    blocks = {label: np.unique(block[labels == label]) for label in np.unique(labels)}
    large = [label for label in blocks if len(blocks[label]) >= MIN_BLOCKS and np.sum(labels == label) >= MIN_PIXELS]
    for label in sorted(large, key=lambda label: len(blocks[label])):
        wanted = len(blocks[label]) // 4 - np.isin(blocks[label], chosen).sum()
        chosen = np.append(chosen, rng.permutation(np.setdiff1d(blocks[label], chosen))[: max(wanted, 0)])
    held_out = np.isin(block, chosen) & np.isin(labels, large)
    return held_out & np.isin(labels, labels[~held_out]), side


def block_accuracy(predicted: np.ndarray, truth: np.ndarray, classes: np.ndarray, side: int) -> BlockAccuracy:
    """Score the predictions for the held-out pixels. An unrecognised pixel counts as wrong."""
    right = pd.Series(predicted == truth)
    by_class = right.groupby(truth).agg(pixels="size", accuracy="mean").reindex(classes)
    return BlockAccuracy(right.mean(), by_class, side)
