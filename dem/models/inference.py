"""Applying a fixed network, batch by batch."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn


@contextmanager
def measuring(device: torch.device) -> Iterator[None]:
    """No gradients, and true float32: cuDNN would use TF32, and a caller may have turned autocast on."""
    with (
        torch.inference_mode(),
        torch.autocast(device.type, enabled=False),
        torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
    ):
        yield


def widen(inputs: torch.Tensor) -> torch.Tensor:
    """Stored activations as a network takes them. Pixels pass unchanged."""
    if not inputs.is_floating_point():
        return inputs
    layout = torch.channels_last if inputs.ndim == 4 else torch.preserve_format
    return inputs.to(torch.float32, memory_format=layout)


def apply(network: nn.Module, inputs: np.ndarray, device: torch.device) -> np.ndarray:
    """The network's output for each of `inputs`."""
    network.to(device).eval()
    with measuring(device):
        batches = torch.from_numpy(inputs).split(16 if device.type == "cpu" and inputs.dtype == np.uint8 else 256)
        return torch.cat([network(widen(batch.to(device))) for batch in batches]).cpu().numpy()
