"""A backbone as a frozen trunk and a tail to train."""

from copy import deepcopy
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from dem.estimators.scaling import Scaling
from dem.nn.pooling import EmbeddingAndTexture, has_stages
from dem.nn.streamlining import streamline
from dem.runs.errors import DemError
from dem.training.fine_tuning import FineTuning
from dem.training.prediction import apply

# Adam moves each weight alike in each step, so the logits move with the width of the inputs and the number of rows.
# Inputs are scaled against both: a narrow backbone then learns as fast, and a large set is not overfitted.
_TOTAL = 204_000  # the sum of a row's inputs, times the rows
_FEWEST_ROWS = 150  # with fewer, single steps would be too large


class SplitBackbone:
    """The `trunk` runs once for each image, and each training gets a copy of the `tail`.

    Attributes:
        width: Of the tail's output.
        embedding_width: Of the pretrained network's own embedding, with which that output starts.
    """

    def __init__(self, settings: FineTuning, size: int, device: torch.device) -> None:
        weights = settings.backbone.key()
        encoder = settings.backbone.build(size)
        if settings.backbone.key() != weights:
            raise DemError(f"{settings.backbone.fetch()} was changed during the run. Run the same command again.")
        by_default = settings.trained_stages == 0 and has_stages(encoder)
        self.pools_texture = settings.pooling == "texture" or (settings.pooling == "auto" and by_default)
        self.key = weights, settings.trained_stages, self.pools_texture, device.type
        self.device, self.batch_size = device, settings.batch_size
        self.embedding_width = self.width = encoder.width
        if not self.pools_texture:
            self.trunk, self.tail = encoder.cut(settings.trained_stages)
        else:  # the statistics of all stages reach the head, so no single tensor parts the frozen from the trained
            pooled = EmbeddingAndTexture(encoder.with_trained(settings.trained_stages)).eval()
            self.trunk, self.tail = (nn.Identity(), pooled) if settings.trained_stages else (pooled, nn.Identity())
            self.width = len(pooled.columns(size))
        streamline(self.trunk)

    def activations(self, pixels: np.ndarray) -> np.ndarray:
        """The trunk's output, in half precision."""
        if isinstance(self.trunk, nn.Identity):
            return pixels
        return apply(self.trunk, pixels, self.device).astype(np.float16)

    def outputs(self, activations: np.ndarray) -> np.ndarray:
        """Of the pretrained tail."""
        return apply(self.tail, activations, self.device)

    def embeddings(self, activations: np.ndarray) -> np.ndarray:
        """Of the pretrained network, scaled to length 1."""
        embeddings = self.outputs(activations)[:, : self.embedding_width]
        return embeddings / np.maximum(np.linalg.norm(embeddings, axis=1, keepdims=True), 1e-12)

    def fresh_tail(self, compiled: bool = False, sample: np.ndarray | None = None, rows: int = 1) -> nn.Module:
        """With the pretrained weights.

        Args:
            compiled: That tail is always the same object, or each would compile anew.
            sample: Training activations, by which the statistics of the stages are standardised.
            rows: How many there are in all.
        """
        tail = self._compiled if compiled else deepcopy(self.tail)
        if compiled:
            tail.load_state_dict(self.tail.state_dict())
            tail.zero_grad()
        if not self.pools_texture:
            return tail
        outputs = np.zeros((1, self.width), np.float32) if sample is None else self.outputs(sample)
        return nn.Sequential(tail, Standardise(outputs, rows)).eval()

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


class Standardise(nn.Module):
    """By the columns of `sample`. Rows are then clipped and brought to one length, as for the ridge classifier."""

    mean: Tensor
    factor: Tensor
    length: Tensor

    def __init__(self, sample: np.ndarray, rows: int) -> None:
        super().__init__()
        scaler = Scaling.standardising(sample)
        self.register_buffer("mean", torch.tensor(scaler.shift, dtype=torch.float32))
        self.register_buffer("factor", torch.tensor(1 / scaler.scale, dtype=torch.float32))
        self.register_buffer("length", torch.tensor(_TOTAL / max(rows, _FEWEST_ROWS) / sample.shape[1] ** 0.5))

    def forward(self, values: Tensor) -> Tensor:
        scaled = ((values - self.mean) * self.factor).clamp(-5, 5)
        return nn.functional.normalize(scaled) * self.length
