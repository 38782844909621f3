"""What the LightningModules that learn classes have in common."""

import math
from collections.abc import Callable
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torchmetrics import Metric
from torchmetrics.classification import MulticlassAccuracy

MakeOptimizer = Callable[[list[dict[str, Any]]], torch.optim.Optimizer]
_WARM_UP = 0.1  # the share of the steps over which the learning rate rises


class ClassificationTask(LightningModule):
    """Learns from batches of (inputs, labels). It logs `loss`, `accuracy`, `val_loss` and `val_accuracy` by epoch."""

    def __init__(self, classes: int, optimizer: MakeOptimizer, label_smoothing: float) -> None:
        super().__init__()
        self.make_optimizer, self.label_smoothing = optimizer, label_smoothing
        self.training_accuracy = MulticlassAccuracy(classes, average="micro", validate_args=False)
        self.validation_accuracy = self.training_accuracy.clone()
        self.test_accuracy = self.training_accuracy.clone()

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits, labels, label_smoothing=self.label_smoothing)

    def parameter_groups(self) -> list[dict[str, Any]]:
        raise NotImplementedError

    def training_step(self, batch: tuple[Tensor, Tensor], index: int) -> Tensor:
        return self._step(*batch, self.training_accuracy, prefix="")

    def validation_step(self, batch: tuple[Tensor, Tensor], index: int) -> Tensor:
        return self._step(*batch, self.validation_accuracy, prefix="val_")

    def test_step(self, batch: tuple[Tensor, Tensor], index: int) -> Tensor:
        return self._step(*batch, self.test_accuracy, prefix="test_")

    def predict_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        inputs, _ = batch
        return self(inputs)

    def _step(self, inputs: Tensor, labels: Tensor, accuracy: Metric, prefix: str) -> Tensor:
        logits = self(inputs)
        loss = self.loss(logits, labels)
        accuracy.update(logits.argmax(dim=1), labels)
        self.log(f"{prefix}loss", loss, on_step=False, on_epoch=True, batch_size=len(labels), sync_dist=True)
        self.log(f"{prefix}accuracy", accuracy, on_step=False, on_epoch=True, batch_size=len(labels))
        return loss

    def on_train_epoch_end(self) -> None:
        self.log("step", self.current_epoch + 1.0, sync_dist=True)  # loggers then count epochs, not batches

    on_validation_epoch_end = on_train_epoch_end

    def configure_optimizers(self) -> Any:
        """The optimiser, with a short warm-up and a cosine decay."""
        optimizer = self.make_optimizer(self.parameter_groups())
        steps = self.trainer.estimated_stepping_batches

        def factor(step: int) -> float:
            if math.isinf(steps):  # it runs until a callback stops it
                return 1
            warm_up = min(1, (step + 1) / (_WARM_UP * steps))
            return warm_up * (1 + math.cos(math.pi * step / steps)) / 2

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
