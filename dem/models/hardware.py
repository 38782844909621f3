"""Where networks run. Nothing here changes the method."""

import logging
import warnings
from typing import TYPE_CHECKING, Any, Literal

from pydantic import NonNegativeInt

from dem.runs.errors import DemError
from dem.runs.settings import Settings

if TYPE_CHECKING:
    import torch
    from pytorch_lightning import Trainer


class Hardware(Settings):
    accelerator: Literal["auto", "cpu", "cuda", "mps"] = "auto"  # auto: CUDA if there is a card
    precision: Literal["32-true", "bf16-mixed"] = "32-true"  # of training; measurements are always float32
    workers: NonNegativeInt = 0  # processes that augment, when all layers are trained

    @property
    def device(self) -> "torch.device":
        import torch

        found = {"cpu": True, "cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        name = ("cuda" if found["cuda"] else "cpu") if self.accelerator == "auto" else self.accelerator
        if not found[name]:
            raise DemError(f"trainer.accelerator={name}, but torch finds no such device. Use trainer.accelerator=cpu.")
        return torch.device(name)

    def trainer(self, **options: Any) -> "Trainer":
        """A Lightning trainer that prints and writes nothing by itself."""
        from pytorch_lightning import Trainer
        from pytorch_lightning.plugins.environments import LightningEnvironment

        for library in ("pytorch_lightning", "lightning_fabric"):
            logging.getLogger(library).setLevel(logging.ERROR)
            warnings.filterwarnings("ignore", module=library)
        plain: dict[str, Any] = {
            "accelerator": self.device.type,
            "devices": 1,
            "precision": self.precision,
            "barebones": True,
            "plugins": [LightningEnvironment()],  # or it would act on a surrounding SLURM job
        }
        return Trainer(**plain | options)
