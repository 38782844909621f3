"""Training as a step: it resumes from its last finished epoch, and is never done twice."""

import gc
import os
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule
from pytorch_lightning.loggers import Logger

from dem.data.datamodules import PatchDataModule
from dem.runs.cache import Arrays, Cache, as_array, from_array
from dem.runs.errors import DemError, blaming
from dem.runs.lazy_config import LazyConfig
from dem.runs.progress import progress_bar
from dem.runs.threads import return_freed_memory
from dem.tasks.classifiers import MakeOptimizer
from dem.training.checkpoints import Resuming
from dem.training.config import TrainerConfig
from dem.training.curves import Curves
from dem.training.trainer import Progress, contained, make_trainer

_LONG = 5  # seconds of training, beside which a full garbage collection costs little


def _new_attempt() -> str:
    """A job of our SLURM launcher keeps its id when it is requeued, and so goes on where it was."""
    return os.environ.get("SLURM_JOB_ID", "") if "SUBMITIT_EXECUTOR" in os.environ else uuid.uuid4().hex


@dataclass(frozen=True)
class Runner:
    """What all trainings of a run share.

    Attributes:
        callbacks: Each training gets new ones.
        folder: Where callbacks write.
        attempt: Part of the key of a training that runs a user's code, so that no later run reuses it.
    """

    hardware: TrainerConfig
    cache: Cache
    seed: int = 0
    callbacks: Mapping[str, LazyConfig] = field(default_factory=dict)
    loggers: Sequence[Logger] = ()
    folder: Path | None = None
    attempt: str = field(default_factory=_new_attempt)

    def fit(
        self,
        make_module: Callable[[], LightningModule],
        data: PatchDataModule,
        epochs: int,
        key: object,
        title: str,
        parts: Sequence[LazyConfig] = (),
    ) -> tuple[Arrays, float]:
        """The trained weights, and the seconds that they took.

        Args:
            key: All that the module and the data depend on.
            parts: The recipes of the module, its optimiser and the augmentation.
        """
        key = key, epochs, self._key, self._attempt_if_users([*parts, self.hardware.options])
        curves = Curves(title, self.loggers, self.folder)
        # Made anew where it is needed: Lightning ties a callback to the module, which must not outlive its training.
        new_resuming = partial(Resuming, self.cache.path("checkpoints", key, ".ckpt"), curves, self.seed)

        def train() -> Arrays:
            start = time.perf_counter()
            with contained(self.hardware), blaming(f"Training ({title})"):
                torch.manual_seed(self.seed)
                module = make_module()
                self._train(module, data, epochs, new_resuming())
            seconds, weights = time.perf_counter() - start, weights_of(module)
            del module
            _free_trainer(data, seconds)
            return weights | {"(curves)": as_array(curves.points), "(seconds)": np.array(seconds)}

        finished_key = key, self._attempt_if_users(self.callbacks.values())
        step = self.cache.step("trained", finished_key, train, by_all_ranks=self.hardware.processes > 1)
        new_resuming().remove()
        points, seconds = from_array(step.pop("(curves)")), float(step.pop("(seconds)"))
        if not curves.points:
            curves.replay(points)
        return step, seconds

    def _attempt_if_users(self, parts: Iterable[LazyConfig]) -> str:
        return self.attempt if any(part.is_users for part in parts) else ""

    def _train(self, module: LightningModule, data: PatchDataModule, epochs: int, resuming: Resuming) -> None:
        finished = resuming.restore()
        data.batches = replace(data.batches, rank=self.hardware.rank, ranks=self.hardware.processes, epoch=finished)
        validates = len(data.validation) and type(module).validation_step is not LightningModule.validation_step
        planned = max((self.hardware.model_extra or {}).get("max_epochs") or 0, 0) or epochs
        with progress_bar(resuming.curves.title, planned * len(data.batches)) as advance:
            trainer = make_trainer(
                self.hardware,
                [Progress(advance), *self._new_callbacks(), resuming],
                logger=resuming.curves,
                max_epochs=epochs,
                limit_val_batches=None if validates else 0,
                default_root_dir=self.folder,
            )
            trainer.fit(module, datamodule=data, ckpt_path=resuming.path if finished else None, weights_only=True)

    def optimizer(self, recipe: LazyConfig, **defaults: object) -> MakeOptimizer:
        """What a module calls with its parameter groups."""
        if self.hardware.device.type == "cpu" or self.hardware.fused:
            clips = "gradient_clip_val" in (self.hardware.model_extra or {})  # Lightning then refuses a fused one
            defaults["fused"] = None if clips else True
        return partial(recipe.build, **defaults)

    @cached_property
    def watches_validation(self) -> bool:
        """Whether a callback needs validation curves, so that even a small set must give some."""
        return any(str(getattr(callback, "monitor", "")).startswith("val") for callback in self._new_callbacks())

    def _new_callbacks(self) -> list[Callback]:
        callbacks = {name: recipe.build() for name, recipe in self.callbacks.items()}
        for name, callback in callbacks.items():
            if not isinstance(callback, Callback):
                raise DemError(f"callbacks.{name} must be a subclass of pytorch_lightning.Callback.")
        return list(callbacks.values())

    @cached_property
    def _key(self) -> object:
        hardware = self.hardware
        rounding = hardware.device.type, hardware.processes, hardware.bf16, hardware.fused, hardware.compile
        return self.seed, rounding, hardware.options.key(), [recipe.key() for recipe in self.callbacks.values()]


def _free_trainer(data: PatchDataModule, seconds: float) -> None:
    """A Trainer holds its module and its data in cycles, which only the garbage collector frees."""
    data.trainer = None  # or it would outlive this collection, and count as too old for the next
    gc.collect(2 if seconds > _LONG else 1)
    return_freed_memory()


def weights_of(module: torch.nn.Module) -> Arrays:
    return {name: tensor.numpy(force=True).copy() for name, tensor in module.state_dict().items()}
