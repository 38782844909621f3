"""The LightningModule that fine-tunes a timm network."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from dem.nn.backbone import DENSENET
from dem.nn.split_backbone import SplitBackbone
from dem.runs.shipped import VAQ
from dem.tasks.classification import ClassificationTask, MakeOptimizer

FROZEN_LAYERS = "frozen_layers"  # their key in a checkpoint


class PatchClassifier(ClassificationTask):
    """A backbone, and a linear head that starts out preferring no class. Its checkpoints load by themselves.

    Args:
        backbone: A timm model's name, or a dict with its `name` and any of `weights`, `size`, `trained_stages` and
            `pooling`. The module then takes uint8 images. A study gives only the layers that are trained, as an
            `nn.Module`, and feeds it what the frozen layers have computed. The backbone is left in evaluation mode,
            since a few dozen steps on small batches would spoil the statistics of its batch norms.
        width: The number of outputs of a backbone that is given as a module.
        optimizer: Makes the optimiser from parameter groups. A checkpoint does not hold it.
    """

    def __init__(
        self,
        backbone: str | dict[str, Any] | nn.Module | None = DENSENET.name,
        width: int | None = None,
        classes: int = 2,
        optimizer: MakeOptimizer = torch.optim.AdamW,
        learning_rate: float = VAQ["model"]["learning_rate"],
        head_learning_rate: float = VAQ["model"]["head_learning_rate"],
        label_smoothing: float = 0,
    ) -> None:
        super().__init__(classes, optimizer, label_smoothing)
        self.save_hyperparameters(ignore=["backbone", "optimizer"], logger=False)
        self.learning_rate, self.head_learning_rate = learning_rate, head_learning_rate
        if backbone is None:
            raise ValueError("This checkpoint has a backbone of your own. Give load_from_checkpoint a new `backbone=`.")
        self.frozen: nn.Module = nn.Identity()
        if not isinstance(backbone, nn.Module):
            split = SplitBackbone(name=backbone) if isinstance(backbone, str) else SplitBackbone(**backbone)
            self.frozen, backbone, width = split.trunk, split.new_tail(), split.width
        self._split: SplitBackbone | None = getattr(backbone, "split", None)
        self.hparams["backbone"] = self._split and self._split.arguments
        if width is None:
            raise ValueError("Give `width`, the number of outputs of the backbone.")
        self.backbone = backbone
        self.head: nn.Module = nn.Linear(width, classes)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.backbone(self.frozen(inputs)))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.frozen.eval()  # or their batch norms would learn
        return self

    def parameter_groups(self) -> list[dict[str, Any]]:
        """The pretrained layers learn at `learning_rate`, and all others at the head's rate."""
        trained = {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}
        pretrained = [trained.pop(name) for name in list(trained) if name.startswith("backbone.")]
        return [
            {"params": pretrained, "lr": self.learning_rate},
            {"params": list(trained.values()), "lr": self.head_learning_rate},
        ]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """In a study the frozen layers are no part of the module, and so are not in its `state_dict`."""
        if self._split:
            checkpoint[FROZEN_LAYERS] = self._split.trunk.state_dict(prefix="frozen.")

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if not isinstance(self.frozen, nn.Identity):
            checkpoint["state_dict"].update(checkpoint.get(FROZEN_LAYERS, {}))
