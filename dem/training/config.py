"""The settings of Lightning's Trainer. None of them changes the method."""

import inspect
import re
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from dem.runs.errors import DemError
from dem.runs.lazy_config import TARGET, LazyConfig
from dem.runs.settings import Settings

_SHORT_PRECISIONS = {"32": "32-true", "16": "16-mixed", "bf16": "bf16-mixed"}


class TrainerConfig(Settings):
    """Any option of Lightning's `Trainer`, and three of our own.

    Attributes:
        accelerator: "auto" is CUDA if there is a card.
        devices, num_nodes: With more than one process in all, they share the images, and networks run through DDP.
        precision: Applies to every network, trained or frozen. Handcrafted measurements are always float32.
        compile: Train through `torch.compile`, with CUDA graphs on a GPU.
        workers: The number of processes that augment images, when all layers are trained.
        predict_batch_size: The most inputs that a fixed network takes at once. By default it suits the device.
    """

    model_config = ConfigDict(extra="allow")

    accelerator: Literal["auto", "cpu", "cuda", "gpu"] = "auto"
    devices: PositiveInt | Literal["auto", -1] | Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)] = 1
    num_nodes: PositiveInt = 1
    precision: Literal["32-true", "bf16-mixed", "16-mixed"] = "32-true"
    compile: bool = False
    workers: NonNegativeInt = 0
    predict_batch_size: PositiveInt | None = None

    @field_validator("precision", mode="before")
    @classmethod
    def _in_full(cls, precision: object) -> object:
        return _SHORT_PRECISIONS.get(str(precision), precision)

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if not self.model_extra:
            return self
        from pytorch_lightning import Trainer

        if unknown := self.model_extra.keys() - inspect.signature(Trainer).parameters.keys():
            raise DemError(
                f"trainer.{min(unknown)} is neither a key of dem nor an option of Lightning's Trainer. "
                "docs/configuration.md lists the keys, and CHANGELOG.md those that were renamed"
            )
        if re.fullmatch(r"ddp_(spawn|fork|notebook)\w*", str(self.model_extra.get("strategy"))):
            raise DemError("Each process must run the whole study, so use trainer.strategy=ddp")
        return self

    @property
    def options(self) -> LazyConfig:
        """Builds the further options, as a dict."""
        return LazyConfig({TARGET: "builtins.dict", **(self.model_extra or {})})

    @property
    def is_single_process(self) -> bool:
        """Whether that is known without loading torch to count the cards."""
        return self.devices == self.num_nodes == 1
