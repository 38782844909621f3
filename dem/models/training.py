"""Training as a step: it resumes from its last finished epoch, and is never done twice."""

import io
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins import TorchCheckpointIO
from torch import Tensor

from dem.models.hardware import Hardware
from dem.runs.cache import Arrays, Cache
from dem.runs.files import write
from dem.runs.progress import progress_bar

# Takes a title and the curves so far, each with a value an epoch.
CurveLog = Callable[[str, Arrays], None]
CURVES = ("loss", "accuracy")


class Learner(LightningModule):
    """A module whose epoch depends on its weights, its optimiser and the epoch's number alone."""

    curves: Tensor
    hardware = Hardware()

    def __init__(self, rows: int, epochs: int, batch_size: int, seed: int) -> None:
        super().__init__()
        self.rows, self.epochs, self.seed = rows, epochs, seed
        self.batches = -(-rows // batch_size)
        # A buffer, so that a checkpoint holds it and a step never waits for the device.
        self.register_buffer("curves", torch.zeros(epochs, len(CURVES)))

    def batch_rows(self) -> list[np.ndarray]:
        """This rank's part of each batch of this epoch. Batches are of even size, so none is dropped or tiny."""
        order = np.random.default_rng([self.seed, self.current_epoch]).permutation(self.rows)
        batches, ranks = np.array_split(order, self.batches), self.hardware.processes
        parts = [batch[self.global_rank :: ranks] for batch in batches]
        # DDP averages the ranks' gradients, so an uneven part counts by its size. An empty one borrows a row.
        self._shares = [ranks * len(part) / len(batch) for part, batch in zip(parts, batches, strict=True)]
        return [part if len(part) else batch[:1] for part, batch in zip(parts, batches, strict=True)]

    def on_train_epoch_start(self) -> None:
        torch.manual_seed(self.seed * 100_003 + self.current_epoch)

    def record(self, index: int, loss: Tensor, correct: Tensor) -> Tensor:
        """Add the batch `index` to the curves, and return the loss to minimise."""
        self.curves[self.current_epoch] += torch.stack([loss.detach(), correct.float().mean()]) / self.batches
        return loss * self._shares[index]

    def history(self, epochs: int | None = None) -> Arrays:
        return dict(zip(CURVES, self.curves[:epochs].T.numpy(force=True), strict=True))

    def optimise(self, groups: list[dict[str, object]], weight_decay: float) -> Any:
        """AdamW with a short warm-up and a cosine decay."""
        optimiser = torch.optim.AdamW(
            groups, weight_decay=weight_decay, fused=self.device.type == "cpu" or self.hardware.fused or None
        )
        steps = self.epochs * self.batches

        def factor(step: int) -> float:
            return min(1, 10 * (step + 1) / steps) * (1 + float(np.cos(np.pi * step / steps))) / 2

        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, factor)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


def train(learner: Learner, key: object, title: str | None, hardware: Hardware, cache: Cache, log: CurveLog) -> None:
    """Give `learner` its trained state. `key` holds all that this depends on. Without a `title`, no bar is shown."""
    key, learner.hardware = (key, hardware.key()), hardware
    checkpoint = cache.path("checkpoints", key, ".ckpt")

    def fit() -> Arrays:
        with progress_bar(title, learner.epochs * learner.batches) as advance:
            watcher = _Watcher(checkpoint, advance, lambda epochs: log(title or "", learner.history(epochs)))
            trainer = hardware.trainer(True, [watcher], max_epochs=learner.epochs, reload_dataloaders_every_n_epochs=1)
            trainer.strategy.checkpoint_io = _AtomicCheckpoints()
            trainer.fit(learner, ckpt_path=checkpoint if _is_sound(checkpoint) else None, weights_only=True)
        return weights_of(learner)

    load_weights(learner, cache.step("trained", key, fit, by_all_ranks=hardware.processes > 1))
    checkpoint.unlink(missing_ok=True)
    log(title or "", learner.history())


def _is_sound(checkpoint: Path) -> bool:
    """torch writes a checksum for each tensor, but does not read it."""
    try:
        with zipfile.ZipFile(checkpoint) as archive:
            return archive.testzip() is None
    except (FileNotFoundError, zipfile.BadZipFile):
        return False


def weights_of(module: torch.nn.Module) -> Arrays:
    return {name: tensor.numpy(force=True) for name, tensor in module.state_dict().items()}


def load_weights(module: torch.nn.Module, weights: Arrays) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


class _Watcher(Callback):
    """Moves the progress bar, and after each epoch logs the curves and saves a checkpoint."""

    def __init__(self, checkpoint: Path, advance: Callable[[int], None], log: Callable[[int], None]) -> None:
        self.checkpoint, self.advance, self.log_curves = checkpoint, advance, log

    def on_train_start(self, trainer: Trainer, learner: LightningModule) -> None:
        self.advance(trainer.global_step)

    def on_train_batch_end(self, *args: object, **kwargs: object) -> None:
        self.advance(1)

    def on_train_epoch_end(self, trainer: Trainer, learner: LightningModule) -> None:
        self.log_curves(trainer.current_epoch + 1)
        if trainer.current_epoch + 1 != trainer.max_epochs:
            trainer.save_checkpoint(self.checkpoint)


class _AtomicCheckpoints(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None) -> None:
        content = io.BytesIO()
        torch.save(checkpoint, content)
        write(Path(path), content.getvalue())
