"""A backbone in two parts: a frozen trunk that runs once for each image, and a tail that is trained."""

from copy import deepcopy
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from dem.nn.backbone import Backbone
from dem.nn.pooling import EmbeddingAndTexture, has_stages
from dem.nn.streamlining import streamline

# Adam moves each weight alike in each step, so the logits move with the width of the inputs and the number of rows.
# Inputs are scaled against both: a narrow backbone then learns as fast, and a large set is not overfitted.
_TOTAL_INPUT = 204_000  # the sum of a row's inputs, times the rows
_FEWEST_ROWS = 150  # with fewer, single steps would be too large
_MOST_DEVIATIONS = 5


class SplitBackbone:
    """`tail(trunk(pixels))` is the pretrained network. `FineTuning` explains the arguments.

    Attributes:
        width: The number of the tail's outputs.
        embedding_width: How many of those, from the first, are the pretrained network's own embedding.
        arguments: Plain values from which the same layers are built again, without their weights.
    """

    trunk: nn.Module
    tail: nn.Module

    def __init__(
        self, size: int = 128, trained_stages: int | Literal["all"] = 1, pooling: str = "auto", **backbone: Any
    ) -> None:
        settings = Backbone(**backbone)
        encoder = settings.build(size)
        self.arguments = {"name": settings.name, "pretrained": False, "size": size}
        self.arguments |= {"trained_stages": trained_stages, "pooling": pooling}
        self.pools_texture = pooling == "texture" or (pooling == "auto" and not trained_stages and has_stages(encoder))
        self.embedding_width = self.width = encoder.width
        if self.pools_texture:  # every stage reaches the head, so no single tensor parts the frozen from the trained
            pooled = EmbeddingAndTexture(encoder.with_trained(trained_stages)).eval()
            self.trunk, self.tail = (nn.Identity(), pooled) if trained_stages else (pooled, nn.Identity())
            self.width = len(pooled.columns(size))
        else:
            self.trunk, self.tail = encoder.cut(trained_stages)

    @cached_property
    def fast_trunk(self) -> nn.Module:
        return streamline(deepcopy(self.trunk))

    def new_tail(self, compiled_batch: int | None = None) -> nn.Module:
        """A tail to train, with the pretrained weights. Its attribute `split` leads back here, to the trunk.

        With `compiled_batch`, it is compiled for batches of that size. It is then always the same object, since a
        copy would be compiled anew.
        """
        if compiled_batch:
            tail = self._compiled_tail
            tail.load_state_dict(self.tail.state_dict())
            tail.zero_grad()
            self._compiled_batch = compiled_batch
        else:
            tail = deepcopy(self.tail)
        if self.pools_texture:
            tail = nn.Sequential(tail, Standardise(self.width)).eval()
        tail.split = self  # type: ignore[assignment]
        return tail

    @cached_property
    def _compiled_tail(self) -> nn.Module:
        tail = deepcopy(self.tail)
        eager = tail.forward
        compiled = torch.compile(eager, mode="reduce-overhead", dynamic=False)

        def forward(inputs: Tensor) -> Tensor:
            """Fill a small batch up. In evaluation mode, the added rows change no other."""
            if not torch.is_grad_enabled() or len(inputs) > self._compiled_batch:
                return eager(inputs)
            filled = torch.arange(self._compiled_batch, device=inputs.device) % len(inputs)
            return compiled(inputs[filled])[: len(inputs)]

        tail.forward = forward  # a wrapper would rename the weights
        return tail


class UnitEmbedding(nn.Module):
    """From a trunk's outputs to the pretrained network's own embedding, scaled to length 1."""

    def __init__(self, split: SplitBackbone) -> None:
        super().__init__()
        self.tail, self.width = split.tail, split.embedding_width

    def forward(self, activations: Tensor) -> Tensor:
        return nn.functional.normalize(self.tail(activations)[:, : self.width].float())


class Standardise(nn.Module):
    """Standardises each column, clips it, and brings each row to one length, as the ridge classifier does."""

    mean: Tensor
    factor: Tensor
    length: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        for name in ("mean", "factor", "length"):
            self.register_buffer(name, None)
        self.fit(np.zeros(width), np.ones(width), rows=1)

    def fit(self, mean: np.ndarray, deviation: np.ndarray, rows: int) -> None:
        """Take the statistics of the columns, and the number of rows that will be trained on."""
        self.mean = torch.tensor(mean, dtype=torch.float32)
        self.factor = torch.tensor(1 / deviation, dtype=torch.float32)
        self.length = torch.tensor(_TOTAL_INPUT / max(rows, _FEWEST_ROWS) / len(mean) ** 0.5)

    def forward(self, values: Tensor) -> Tensor:
        scaled = ((values - self.mean) * self.factor).clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        return nn.functional.normalize(scaled) * self.length
