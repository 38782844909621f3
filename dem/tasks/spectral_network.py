"""The LightningModule of recognition imaging."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from dem.tasks.classification import ClassificationTask, MakeOptimizer

_TRAINING_NOISE = 0.05


class SpectralNetwork(ClassificationTask):
    """A perceptron on the principal components of a spectrum.

    Args:
        widths: The number of inputs, of the units in each hidden layer, and of the classes.
        classic: Use sigmoid units and squared error, as Nikiforov et al. (2009) did.
        optimizer: Makes the optimiser from parameter groups. A checkpoint does not hold it.
    """

    def __init__(self, widths: list[int], classic: bool = False, optimizer: MakeOptimizer = torch.optim.AdamW) -> None:
        super().__init__(widths[-1], optimizer, label_smoothing=0.1)
        self.save_hyperparameters(ignore="optimizer", logger=False)
        self.classic = classic
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise(widths))

    def forward(self, values: Tensor) -> Tensor:
        if self.training and not self.classic:
            values = values + _TRAINING_NOISE * torch.randn_like(values)
        for layer in self.layers[:-1]:
            values = layer(values).sigmoid() if self.classic else layer(values).relu()
        return self.layers[-1](values)

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        if self.classic:
            return nn.functional.mse_loss(logits, nn.functional.one_hot(labels, logits.shape[1]).to(logits))
        return super().loss(logits, labels)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.parameters()), "lr": 0.05 if self.classic else 0.01}]
