"""Applying a fixed network, batch by batch."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import nn

from dem.data.datamodule import widen
from dem.models.devices import true_float32

# Pixels of a batch: a CPU is fastest on what fits its cache, and a GPU on much at once.
_PIXELS = {"cpu": 2**18, "cuda": 2**21}
_ACTIVATIONS = 256  # rows of a batch


@contextmanager
def measuring(device: torch.device) -> Iterator[None]:
    """No gradients, and true float32, whatever the caller has turned on."""
    with torch.inference_mode(), torch.autocast(device.type, enabled=False), true_float32():
        yield


def apply(network: nn.Module, inputs: np.ndarray, device: torch.device) -> np.ndarray:
    """The network's output for each of `inputs`."""
    size = _PIXELS[device.type] // math.prod(inputs.shape[1:3]) if inputs.dtype == np.uint8 else _ACTIVATIONS
    network.to(device).eval()
    with measuring(device):
        batches = torch.from_numpy(inputs).split(max(size, 1))
        return torch.cat([network(widen(batch.to(device))).cpu() for batch in batches]).numpy()


def apply_to_each(network: nn.Module, inputs: Sequence[Any], device: torch.device) -> np.ndarray:
    """Like `apply`, for arrays that may differ in shape."""
    alike = (np.stack(list(run)) for _, run in groupby(inputs, np.shape))
    return np.concatenate([apply(network, batch, device) for batch in alike])
