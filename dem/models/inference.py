"""Applying a fixed network, batch by batch."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import nn

from dem.models.hardware import Hardware

Store = Callable[[int, np.ndarray, float], None]  # takes a batch's number, its output, and the seconds that it took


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


def predict_batches(network: nn.Module, batches: Iterable[np.ndarray], store: Store, hardware: Hardware) -> None:
    """Stream `batches` through `network`. Each output goes to `store` at once, so an interruption loses one at most."""
    trainer = hardware.trainer(training=False)
    trainer.predict(FeatureExtractor(network, store), map(torch.from_numpy, batches), return_predictions=False)


class FeatureExtractor(LightningModule):
    def __init__(self, network: nn.Module, store: Store) -> None:
        super().__init__()
        self.network, self.store = network, store

    def predict_step(self, batch: torch.Tensor, index: int) -> None:
        start = time.perf_counter()
        with measuring(self.device):
            self.store(index, self.network(batch).cpu().numpy(), time.perf_counter() - start)
