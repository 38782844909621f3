"""The network of recognition imaging, as it is trained."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from dem.models.training import Learner

_BATCH, _STEPS = 256, 100  # an epoch is this many steps, however few pixels are labelled


class SpectralNetwork(Learner):
    """A perceptron on the components of a spectrum.

    With `classic`, it has sigmoid units and is trained on squared error, as in Nikiforov et al. (2009).
    """

    def __init__(
        self, inputs: np.ndarray, labels: np.ndarray, hidden: tuple[int, ...], classic: bool, epochs: int, seed: int
    ) -> None:
        super().__init__(_BATCH * _STEPS, epochs, _BATCH, seed)
        self.classic = classic
        self.register_buffer("inputs", torch.tensor(inputs, dtype=torch.float32), persistent=False)
        self.register_buffer("labels", torch.tensor(labels), persistent=False)
        torch.manual_seed(seed)
        self.layers = nn.ModuleList(
            nn.Linear(*sizes) for sizes in pairwise([inputs.shape[1], *hidden, labels.max() + 1])
        )

    def train_dataloader(self) -> DataLoader:
        count = len(self.get_buffer("labels"))
        offset = self.current_epoch * self.rows  # so that more pixels than an epoch's all get their turn
        return DataLoader([(rows + offset) % count for rows in self.batch_rows()], batch_size=None)  # type: ignore[arg-type]

    def training_step(self, rows: Tensor, index: int) -> Tensor:
        values, labels = self.get_buffer("inputs")[rows], self.get_buffer("labels")[rows]
        if not self.classic:
            values = values + 0.05 * torch.randn_like(values)
        for layer in self.layers[:-1]:
            values = layer(values).sigmoid() if self.classic else layer(values).relu()
        outputs = self.layers[-1](values)
        if self.classic:
            loss = nn.functional.mse_loss(outputs, nn.functional.one_hot(labels, outputs.shape[1]).to(outputs))
        else:
            loss = nn.functional.cross_entropy(outputs, labels, label_smoothing=0.1)
        return self.record(index, loss, outputs.argmax(dim=1) == labels)

    def configure_optimizers(self) -> Any:
        rate, decay = (0.05, 0.0) if self.classic else (0.01, 0.3)
        return self.optimise([{"params": list(self.parameters()), "lr": rate}], decay)
