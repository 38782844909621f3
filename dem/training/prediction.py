"""Applying a fixed network, batch by batch."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import nn

from dem.data.datamodules import widen
from dem.nn.jobs import run_jobs
from dem.runs.threads import core_count
from dem.training.devices import true_float32

# Pixels of a batch: a CPU is fastest on what fits its cache, and a GPU on much at once.
_PIXELS = {"cpu": 2**18, "cuda": 2**21}
_IMAGES = {"cpu": 5, "cuda": 16}  # of a job
_ACTIVATIONS = {"cpu": 2**20, "cuda": 2**23}  # values of a batch


@contextmanager
def measuring(device: torch.device) -> Iterator[None]:
    """No gradients, and true float32, whatever the caller has turned on."""
    with torch.inference_mode(), torch.autocast(device.type, enabled=False), true_float32():
        yield


def apply(network: nn.Module, inputs: np.ndarray, device: torch.device) -> np.ndarray:
    """The network's output for each of `inputs`."""
    network.to(device).eval()
    with measuring(device):
        jobs = [(network, batch, device) for batch in _batches(inputs, device, multiple=core_count())]
        return np.concatenate(run_jobs(_output, jobs, side_by_side=device.type == "cpu"))


def in_parts(work: Callable[[list[int]], None], images: list[int], device: torch.device, title: str | None) -> None:
    """Call `work`, which uses `apply_to_each`, with a few `images` at a time and on all cores."""
    size = min(_IMAGES[device.type], -(-len(images) // core_count()))
    jobs = [(images[first : first + size],) for first in range(0, len(images), size)]
    with measuring(device):
        run_jobs(work, jobs, side_by_side=True, title=title)


def apply_to_each(network: nn.Module, inputs: Sequence[Any], device: torch.device) -> np.ndarray:
    """Within `in_parts`: the output of a network that is on the device, for arrays that may differ in shape."""
    alike = (np.stack(list(run)) for _, run in groupby(inputs, np.shape))
    return np.concatenate([_output(network, batch, device) for some in alike for batch in _batches(some, device)])


def _batches(inputs: np.ndarray, device: torch.device, multiple: int = 1) -> Sequence[torch.Tensor]:
    """Of even size. On a CPU their number is a `multiple`."""
    if inputs.dtype == np.uint8:
        size = _PIXELS[device.type] // math.prod(inputs.shape[1:3])
    else:
        size = _ACTIVATIONS[device.type] // math.prod(inputs.shape[1:])
    count = math.ceil(len(inputs) / max(size, 1))
    if device.type == "cpu":
        count = min(math.ceil(count / multiple) * multiple, len(inputs))
    return torch.from_numpy(inputs).tensor_split(count)


def _output(network: nn.Module, batch: torch.Tensor, device: torch.device) -> np.ndarray:
    return network(widen(batch.to(device))).numpy(force=True)
