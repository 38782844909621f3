"""Where networks run. Nothing here changes the method."""

import inspect
import re
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Literal, Self

from pydantic import ConfigDict, NonNegativeInt, PositiveInt, model_validator

from dem.runs.errors import DemError
from dem.runs.lazy_config import TARGET, LazyConfig
from dem.runs.settings import Settings

if TYPE_CHECKING:
    import torch


class TrainerConfig(Settings):
    """The devices, and how they are used. Any further setting is an option of Lightning's `Trainer`.

    Attributes:
        accelerator: "auto" is CUDA if there is a card.
        devices, nodes: With more than one process in all, training runs through DDP. They share each batch.
        bf16: Train in mixed precision, if the device can. Measurements are always float32.
        resident: Keep stored activations on the device, if they fit.
        fused: Use the fused optimiser on a GPU too.
        compile: Train through `torch.compile`, with CUDA graphs on a GPU.
        workers: Processes that augment, when all layers are trained.
    """

    model_config = ConfigDict(extra="allow")

    accelerator: Literal["auto", "cpu", "cuda", "gpu"] = "auto"
    devices: PositiveInt = 1
    nodes: PositiveInt = 1
    bf16: bool = False
    resident: bool = False
    fused: bool = False
    compile: bool = False
    workers: NonNegativeInt = 0

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if not self.model_extra:
            return self
        from pytorch_lightning import Trainer

        if "num_nodes" in self.model_extra:
            raise DemError("Lightning's num_nodes is trainer.nodes here")
        if not re.fullmatch(r"32(-true)?|(bf)?16(-mixed)?", str(self.model_extra.get("precision", 32))):
            raise DemError(
                "Weights are stored in float32, so trainer.precision must be 32-true, bf16-mixed or 16-mixed"
            )
        if unknown := self.model_extra.keys() - inspect.signature(Trainer).parameters.keys():
            raise DemError(f"trainer.{min(unknown)} is neither a key of dem nor an option of Lightning's Trainer")
        return self

    @property
    def options(self) -> LazyConfig:
        """Builds the Trainer's further options, as a dict."""
        return LazyConfig({TARGET: "builtins.dict", **(self.model_extra or {})})

    @property
    def processes(self) -> int:
        return self.devices * self.nodes

    @property
    def rank(self) -> int:
        """Of this process, from whatever started it: torchrun, srun or Lightning."""
        if self.processes == 1:
            return 0
        from dem.training.processes import global_rank

        return global_rank(self)

    @property
    def device(self) -> "torch.device":
        return _devices().choose_device(self)

    def describe(self) -> tuple[str, str | None]:
        """The device's name and, if a card stays idle against the user's wish, why."""
        return _devices().describe_device(self)


def _devices() -> ModuleType:
    """Imported late, since it loads torch."""
    return import_module("dem.training.devices")
