"""What all networks of a run share. `fitting.fit` trains one with it, and `prediction.predict` applies some."""

import os
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dem.runs.cache import Cache
from dem.runs.errors import DemError
from dem.runs.lazy_config import LazyConfig
from dem.training.config import TrainerConfig

if TYPE_CHECKING:
    from pytorch_lightning import Callback
    from pytorch_lightning.loggers import Logger

    from dem.training.devices import Devices


def _new_attempt() -> str:
    """A job of our SLURM launcher keeps its id when it is requeued, and so goes on where it was."""
    return os.environ.get("SLURM_JOB_ID", "") if "SUBMITIT_EXECUTOR" in os.environ else uuid.uuid4().hex


@dataclass(frozen=True)
class Runner:
    """The makings of each Trainer of a run. torch is loaded only when a network needs it.

    Attributes:
        folder: Where callbacks and profilers write.
        attempt: Part of the key of a training that runs a user's code, so that no later command reuses it.
    """

    config: TrainerConfig
    cache: Cache
    seed: int = 0
    callbacks: Mapping[str, LazyConfig] = field(default_factory=dict)
    loggers: Sequence["Logger"] = ()
    folder: Path | None = None
    attempt: str = field(default_factory=_new_attempt)

    @cached_property
    def devices(self) -> "Devices":
        from dem.training.devices import Devices

        return Devices.of(self.config)

    @property
    def rank(self) -> int:
        return 0 if self.config.is_single_process else self.devices.rank

    @property
    def is_distributed(self) -> bool:
        return not self.config.is_single_process and self.devices.processes > 1

    @property
    def arithmetic(self) -> tuple[str, str]:
        """What decides how a network's numbers are rounded, for the keys of its results."""
        return self.devices.own.type, self.config.precision

    def new_callbacks(self) -> list["Callback"]:
        """Each Trainer gets its own, since a callback keeps state."""
        from pytorch_lightning import Callback

        callbacks = {name: config.build() for name, config in self.callbacks.items()}
        for name, callback in callbacks.items():
            if not isinstance(callback, Callback):
                raise DemError(f"callbacks.{name} must be a subclass of pytorch_lightning.Callback.")
        return list(callbacks.values())

    @cached_property
    def watches_validation(self) -> bool:
        """Whether a callback monitors a validation curve, so that even a small set must give one."""
        return any(str(getattr(callback, "monitor", "")).startswith("val") for callback in self.new_callbacks())
