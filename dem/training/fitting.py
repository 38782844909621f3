"""Training a LightningModule as a cached step: it resumes from its last finished epoch, and is never done twice."""

import inspect
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from dem.data.datamodules import TrainingDataModule
from dem.runs.cache import Arrays, as_array, from_array
from dem.runs.errors import blaming
from dem.runs.lazy_config import LazyConfig, has_users_code
from dem.runs.progress import progress_bar
from dem.tasks.classification import MakeOptimizer
from dem.training.checkpoints import ResumeCheckpoint
from dem.training.curves import Curves
from dem.training.runner import Runner
from dem.training.trainer import advising_on_memory, contained, gather, make_trainer

_LESS_MEMORY = "Lower model.batch_size, or classifier.fine_tuned.batch_size in a comparison."


def fit(
    runner: Runner,
    make_module: Callable[[], LightningModule],
    data: TrainingDataModule,
    epochs: int,
    key: object,
    title: str,
    parts: Sequence[LazyConfig],
) -> tuple[Arrays, float]:
    """The trained weights, and the seconds that training them took.

    Args:
        key: All that the module and the data depend on.
        title: The name of the progress bar and of the curves.
        parts: The configs of the module, its optimiser and the augmentation, any of which may be a user's code.
    """
    key = key, epochs, _key_of(runner, parts)
    curves = Curves(title, runner.loggers, runner.folder)
    # Made anew where it is needed: Lightning ties a callback to the module, which must not outlive its training.
    new_checkpoint = partial(ResumeCheckpoint, runner.cache.path("checkpoints", key, ".ckpt"), curves, runner.seed)

    def train() -> Arrays:
        start = time.perf_counter()
        with contained(runner), advising_on_memory(_LESS_MEMORY), blaming(f"Training ({title})"):
            torch.manual_seed(runner.seed)
            weights = _train(runner, make_module(), data, epochs, new_checkpoint())
        return weights | {"(curves)": as_array(curves.points), "(seconds)": np.array(time.perf_counter() - start)}

    writes_files = any(isinstance(callback, Checkpoint) for callback in runner.new_callbacks())
    finished_key = key, (writes_files or has_users_code(runner.callbacks)) and runner.attempt
    if runner.is_distributed and any(gather(runner, runner.cache.finished("trained", finished_key) is None)):
        step = runner.cache.keep("trained", finished_key, train())  # all take part, so none may wait for a lock
    else:
        step = runner.cache.step("trained", finished_key, train)
    new_checkpoint().remove()
    points, seconds = from_array(step.pop("(curves)")), float(step.pop("(seconds)"))
    if not curves.points:
        curves.replay(points)
    return step, seconds


def optimizer_factory(runner: Runner, config: LazyConfig, **defaults: object) -> MakeOptimizer:
    """What a module calls with its parameter groups. The optimiser is fused, if it has that option."""
    clips = "gradient_clip_val" in (runner.config.model_extra or {})  # Lightning then refuses a fused one
    return partial(config.build, fused=None if clips or "foreach" in config.model_dump() else True, **defaults)


def _train(
    runner: Runner, module: LightningModule, data: TrainingDataModule, epochs: int, checkpoint: ResumeCheckpoint
) -> Arrays:
    devices, finished = runner.devices, checkpoint.restore()
    data.batches = replace(data.batches, rank=devices.rank, ranks=devices.processes, epoch=finished)
    validates = len(data.validation) and type(module).validation_step is not LightningModule.validation_step
    planned = max((runner.config.model_extra or {}).get("max_epochs") or 0, 0) or epochs
    # A CPU gives the same bits each time. A card must be told to, and to avoid the fused kinds of attention.
    must_repeat = devices.own.type == "cuda" and not runner.config.compile
    attention = sdpa_kernel(SDPBackend.MATH) if must_repeat else nullcontext()
    with progress_bar(checkpoint.curves.title, planned * len(data.batches)) as advance, attention:
        weighing = [_WeighUnevenParts()] if runner.is_distributed else []
        trainer = make_trainer(
            runner,
            [_Progress(advance), *runner.new_callbacks(), checkpoint, *weighing],
            logger=checkpoint.curves,
            max_epochs=epochs,
            limit_val_batches=None if validates else 0,
            num_sanity_val_steps=0,
            log_every_n_steps=1,
            deterministic="warn" if must_repeat else None,
        )
        trainer.fit(module, datamodule=data, ckpt_path=checkpoint.path if finished else None, weights_only=True)
    data.trainer = None  # or the caller's data would keep the Trainer alive
    return {name: tensor.numpy(force=True).copy() for name, tensor in module.state_dict().items()}


def _key_of(runner: Runner, parts: Sequence[LazyConfig]) -> object:
    """With a user's part, only this attempt can resume the training. With a user's callback, its source counts."""
    options = runner.config.options
    attempt = has_users_code([*parts, options]) and runner.attempt
    try:
        sources = [inspect.getsource(type(callback)) for callback in runner.new_callbacks()]
    except (OSError, TypeError):  # it was typed at a prompt
        sources = [runner.attempt]
    rounding = runner.arithmetic, runner.devices.processes, runner.config.compile
    return runner.seed, rounding, parts, options, dict(runner.callbacks), sources, attempt


class _Progress(Callback):
    def __init__(self, advance: Callable[[int], None]) -> None:
        self.advance = advance

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.advance(int(trainer.current_epoch * trainer.num_training_batches))

    def on_train_batch_end(self, *args: object, **kwargs: object) -> None:
        self.advance(1)


class _WeighUnevenParts(Callback):
    """Weighs each process's gradient by its part of the batch, whatever the module."""

    def on_train_batch_start(self, trainer: Any, module: LightningModule, batch: Any, index: int) -> None:
        self.weight = trainer.datamodule.batches.weight(index)

    def on_before_backward(self, trainer: Trainer, module: LightningModule, loss: Tensor) -> None:
        loss.register_hook(lambda gradient: gradient * self.weight)
