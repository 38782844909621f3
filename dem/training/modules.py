"""The LightningModule that the settings of fine-tuning describe: new, or with its trained weights."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import nn

from dem.nn.split_backbone import SplitBackbone
from dem.runs.cache import Arrays
from dem.runs.errors import DemError, blaming, changed_since_training
from dem.tasks.classification import MakeOptimizer
from dem.training.fine_tuning import FineTuning
from dem.training.probes import probe_network


@dataclass(frozen=True)
class TrainedWeights:
    """The state of a trained module, which has this many `classes`.

    Attributes:
        seconds: The time spent training it.
        probe: The logits of a user's module for a fixed picture, which show if its code has changed.
    """

    classes: int
    weights: Arrays
    seconds: float = 0
    probe: np.ndarray | None = None


def split_backbone(settings: FineTuning, size: int) -> SplitBackbone:
    return SplitBackbone(size, settings.trained_stages, settings.pooling, **dict(settings.backbone))


def new_module(settings: FineTuning, tail: Any, classes: int, optimizer: MakeOptimizer) -> LightningModule:
    """Ours or a user's, around a `tail` from `SplitBackbone.new_tail`."""
    module = settings.module.build(
        backbone=tail,
        width=tail.split.width,
        classes=classes,
        optimizer=optimizer,
        learning_rate=settings.learning_rate,
        head_learning_rate=settings.head_learning_rate,
        label_smoothing=settings.label_smoothing,
    )
    if not isinstance(module, LightningModule) or isinstance(settings.module.root, LightningModule):
        raise DemError(
            f"`module` must name a subclass of pytorch_lightning.LightningModule, unlike {settings.module.name}."
        )
    return module


def trained_network(
    settings: FineTuning, backbone: SplitBackbone, trained: TrainedWeights, image_shape: tuple[int, ...]
) -> Any:
    """An `nn.Sequential` from uint8 images to logits: the `frozen` layers, and then the trained `classifier`.

    A user's module is refused if it no longer gives the logits that it gave after its training.
    """
    name = settings.module.name
    with blaming(name):
        module = new_module(settings, backbone.new_tail(), trained.classes, settings.optimizer.build)
        module.load_state_dict({key: torch.tensor(array) for key, array in trained.weights.items()})
    network = nn.Sequential(OrderedDict(frozen=backbone.trunk, classifier=module)).eval()
    if trained.probe is not None:
        logits = probe_network(name, network, image_shape)
        if not np.allclose(logits, trained.probe, rtol=0.02, atol=0.02):
            raise changed_since_training(name)
    return network
