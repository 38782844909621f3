"""How an interrupted training goes on, and ends as an unbroken one would."""

import io
import json
import pickle
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins import TorchCheckpointIO

from dem.runs.files import write
from dem.tasks.patch_classifier import FROZEN_LAYERS
from dem.training.curves import Curves

_ONLY_TO_RESUME = "only to resume"


class ResumeCheckpoint(Checkpoint):
    """Saves the training and its curves after each epoch, and seeds each epoch by its number."""

    def __init__(self, path: Path, curves: Curves, seed: int) -> None:
        self.path, self.curves, self.seed = path, curves, seed
        self._curves_path = path.with_suffix(".json")

    def restore(self) -> int:
        """Log the curves of the epochs that were finished, and return how many those are."""
        try:
            with zipfile.ZipFile(self.path) as archive:
                is_damaged = archive.testzip()  # torch writes a checksum for each tensor, but does not read it
            finished = 0 if is_damaged else torch.load(self.path, "cpu", weights_only=True)["epoch"] + 1
        except (FileNotFoundError, zipfile.BadZipFile, pickle.UnpicklingError):
            return 0
        with suppress(FileNotFoundError):
            points = json.loads(self._curves_path.read_bytes())
            self.curves.replay([point for point in points if point[0] < finished])
        return finished

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        torch.manual_seed(self.seed * 100_003 + trainer.current_epoch)
        if trainer.current_epoch and trainer.is_global_zero:  # only now has the last epoch been logged
            write(self._curves_path, json.dumps(self.curves.points))

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if not trainer.should_stop and trainer.current_epoch + 1 != trainer.max_epochs:
            trainer.save_checkpoint(self.path, storage_options=_ONLY_TO_RESUME)

    def on_exception(self, trainer: Trainer, module: LightningModule, exception: BaseException) -> None:
        if isinstance(exception, KeyboardInterrupt) and trainer.is_global_zero:
            write(self._curves_path, json.dumps(self.curves.points))

    def remove(self) -> None:
        for path in (self.path, self._curves_path):
            path.unlink(missing_ok=True)


class AtomicCheckpoints(TorchCheckpointIO):
    """Writes each checkpoint whole or not at all."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None) -> None:
        if storage_options == _ONLY_TO_RESUME:
            checkpoint.pop(LightningModule.CHECKPOINT_HYPER_PARAMS_KEY, None)  # a user's may be unsafe to load
            checkpoint.pop(FROZEN_LAYERS, None)  # they are large, and never change
        content = io.BytesIO()
        torch.save(checkpoint, content)
        write(Path(path), content.getvalue())
