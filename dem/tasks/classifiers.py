"""The LightningModules."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn

MakeOptimizer = Callable[[list[dict[str, Any]]], torch.optim.Optimizer]


class Learner(LightningModule):
    """Learns classes from batches of (inputs, labels). Logs `loss` and `accuracy`, and both with `val_`, by epoch."""

    def __init__(self, optimizer: MakeOptimizer, label_smoothing: float) -> None:
        super().__init__()
        self.make_optimizer, self.label_smoothing = optimizer, label_smoothing

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits, labels, label_smoothing=self.label_smoothing)

    def parameter_groups(self) -> list[dict[str, Any]]:
        raise NotImplementedError

    def training_step(self, batch: tuple[Tensor, Tensor], index: int) -> Tensor:
        return self._step(*batch, prefix="")

    def validation_step(self, batch: tuple[Tensor, Tensor], index: int) -> Tensor:
        return self._step(*batch, prefix="val_")

    def _step(self, inputs: Tensor, labels: Tensor, prefix: str) -> Tensor:
        logits = self(inputs)
        loss = self.loss(logits, labels)
        accuracy = (logits.argmax(dim=1) == labels).float().mean()
        for name, value in (("loss", loss), ("accuracy", accuracy)):
            self.log(prefix + name, value, on_step=False, on_epoch=True, batch_size=len(labels), sync_dist=True)
        return loss

    def on_train_epoch_end(self) -> None:
        self.log("step", self.current_epoch + 1.0, sync_dist=True)  # loggers then count epochs, not batches

    on_validation_epoch_end = on_train_epoch_end

    def configure_optimizers(self) -> Any:
        """With a short warm-up and a cosine decay."""
        optimizer = self.make_optimizer(self.parameter_groups())
        steps = self.trainer.estimated_stepping_batches

        def factor(step: int) -> float:
            if math.isinf(steps):  # it runs until a callback stops it
                return 1
            warm_up = min(1, 10 * (step + 1) / steps)
            return warm_up * (1 + math.cos(math.pi * step / steps)) / 2

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


class PatchClassifier(Learner):
    """The trained part of a backbone, and a linear head that starts out preferring no class.

    Args:
        backbone: From a batch's inputs to embeddings. It is in evaluation mode, and stays so: a few dozen steps on
            small batches would spoil BatchNorm's statistics.
        width: Of an embedding.
        optimizer: Makes the configured optimiser from parameter groups.
    """

    def __init__(
        self,
        backbone: nn.Module,
        width: int,
        classes: int,
        optimizer: MakeOptimizer,
        learning_rate: float,
        head_learning_rate: float,
        label_smoothing: float = 0,
    ) -> None:
        super().__init__(optimizer, label_smoothing)
        self.backbone = backbone
        self.head: nn.Module = nn.Linear(width, classes)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)
        self.learning_rate, self.head_learning_rate = learning_rate, head_learning_rate

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.backbone(inputs))

    def parameter_groups(self) -> list[dict[str, Any]]:
        """All that is not pretrained learns at the head's rate."""
        trained = {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}
        pretrained = [trained.pop(name) for name in list(trained) if name.startswith("backbone.")]
        return [
            {"params": pretrained, "lr": self.learning_rate},
            {"params": list(trained.values()), "lr": self.head_learning_rate},
        ]


class SpectralNetwork(Learner):
    """A perceptron on the components of a spectrum.

    Args:
        widths: Of the inputs, each hidden layer and the outputs.
        classic: Sigmoid units and squared error, as in Nikiforov et al. (2009).
    """

    def __init__(self, widths: list[int], classic: bool, optimizer: MakeOptimizer) -> None:
        super().__init__(optimizer, label_smoothing=0.1)
        self.classic = classic
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise(widths))

    def forward(self, values: Tensor) -> Tensor:
        if self.training and not self.classic:
            values = values + 0.05 * torch.randn_like(values)
        for layer in self.layers[:-1]:
            values = layer(values).sigmoid() if self.classic else layer(values).relu()
        return self.layers[-1](values)

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        if self.classic:
            return nn.functional.mse_loss(logits, nn.functional.one_hot(labels, logits.shape[1]).to(logits))
        return super().loss(logits, labels)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.parameters()), "lr": 0.05 if self.classic else 0.01}]
