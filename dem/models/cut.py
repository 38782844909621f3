"""A backbone as a frozen trunk and a tail to train."""

from copy import deepcopy
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from dem.models.finetuning import FineTuning
from dem.models.inference import apply
from dem.runs.errors import DemError


class CutNetwork:
    def __init__(self, settings: FineTuning, size: int, device: torch.device) -> None:
        self.key = settings.backbone.key(), settings.trained_stages, device.type
        encoder = settings.backbone.build(size)
        if settings.backbone.key() != self.key[0]:
            raise DemError(f"{settings.backbone.fetch()} was changed during the run. Run the same command again.")
        self.trunk, self.tail = encoder.cut(settings.trained_stages)
        self.width, self.device, self.batch_size = encoder.width, device, settings.batch_size

    def activations(self, pixels: np.ndarray) -> np.ndarray:
        """The trunk's output, in half precision."""
        if isinstance(self.trunk, nn.Identity):
            return pixels
        return apply(self.trunk, pixels, self.device).astype(np.float16)

    def embeddings(self, activations: np.ndarray) -> np.ndarray:
        """Of the pretrained network, scaled to length 1."""
        embeddings = apply(self.tail, activations, self.device)
        return embeddings / np.maximum(np.linalg.norm(embeddings, axis=1, keepdims=True), 1e-12)

    def fresh_tail(self, compiled: bool = False) -> nn.Module:
        """With the pretrained weights. The `compiled` one is always the same object, or each would compile anew."""
        if not compiled:
            return deepcopy(self.tail)
        self._compiled.load_state_dict(self.tail.state_dict())
        self._compiled.zero_grad()
        return self._compiled

    @cached_property
    def _compiled(self) -> nn.Module:
        tail = deepcopy(self.tail)
        eager = tail.forward
        fast = torch.compile(eager, mode="reduce-overhead", dynamic=False)

        def forward(inputs: Tensor) -> Tensor:
            """One batch size is compiled. In evaluation mode, the rows that fill a batch up change no other."""
            if not torch.is_grad_enabled() or len(inputs) > self.batch_size:
                return eager(inputs)
            filled = torch.arange(self.batch_size, device=inputs.device) % len(inputs)
            return fast(inputs[filled])[: len(inputs)]

        tail.forward = forward  # and not a wrapper, so that the weights keep their names
        return tail
