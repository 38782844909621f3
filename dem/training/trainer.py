"""Lightning's Trainer, as a run needs it: on the chosen devices, quiet, and leaving the process as it found it."""

import logging
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.strategies import DDPStrategy
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from dem.training.checkpoints import AtomicCheckpoints
from dem.training.config import TrainerConfig
from dem.training.devices import has_bf16, true_float32
from dem.training.processes import cluster_environment

_LEVELS = {
    "pytorch_lightning": logging.WARNING,
    "lightning_fabric": logging.WARNING,
    "pytorch_lightning.profilers": logging.INFO,
}
# Advice on what is so by design.
_EXPECTED = (
    "does not have many workers",
    r"module\(s\) in eval mode",
    "GPU available but not used",
    "LeafSpec",
    "across ranks is zero",
    "The `srun` command is available",
    "have no `validation_step`",
    "This DataLoader will create",
)


def make_trainer(hardware: TrainerConfig, callbacks: list[Callback], **defaults: Any) -> Trainer:
    """The user's options come before `defaults` and ours."""
    device = hardware.device
    ours: dict[str, Any] = {
        "precision": "bf16-mixed" if hardware.bf16 and has_bf16(device) else "32-true",
        "deterministic": "warn" if _must_repeat(hardware) else None,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "log_every_n_steps": 1,
        "num_sanity_val_steps": 0,
        "use_distributed_sampler": False,
    }
    callbacks = [_HandsOffSigterm(), *callbacks]
    if hardware.processes > 1:
        callbacks.append(_UnevenParts())
    options = ours | _placement(hardware) | defaults | hardware.options.build()
    if not options.get("enable_checkpointing", True):
        callbacks = [callback for callback in callbacks if not isinstance(callback, Checkpoint)]
    plugins = options.pop("plugins", [])
    plugins = plugins if isinstance(plugins, list) else [plugins]
    plugins = [
        *plugins,
        cluster_environment(hardware),
        AtomicCheckpoints(),
    ]
    return Trainer(callbacks=callbacks, plugins=plugins, **options)


def _placement(hardware: TrainerConfig) -> dict[str, Any]:
    device = hardware.device
    if hardware.processes == 1:
        return {"accelerator": device.type, "devices": [device.index] if device.type == "cuda" else 1}
    shared = {"accelerator": device.type, "num_nodes": hardware.nodes}
    if device.type == "cuda" and torch.cuda.device_count() < hardware.devices:  # srun shows each task its own card
        return shared | {"strategy": DDPStrategy(parallel_devices=[device] * hardware.devices), "devices": 1}
    return shared | {"strategy": "ddp", "devices": hardware.devices}


def _must_repeat(hardware: TrainerConfig) -> bool:
    """Whether a card is held to algorithms that give the same bits each time. A CPU's do anyway."""
    return hardware.device.type == "cuda" and not hardware.compile


@contextmanager
def contained(hardware: TrainerConfig) -> Iterator[None]:
    """Around making and using a Trainer, which changes torch's flags and the handling of Ctrl-C for good."""
    with ExitStack() as restore:
        restore.enter_context(true_float32())
        if _must_repeat(hardware):  # the fused kinds of attention add up their gradients in any order
            restore.enter_context(sdpa_kernel(SDPBackend.MATH))
        restore.enter_context(warnings.catch_warnings())
        for advice in _EXPECTED:
            warnings.filterwarnings("ignore", f"(?s).*{advice}")
        for name, level in _LEVELS.items():
            library = logging.getLogger(name)
            restore.callback(library.setLevel, library.level)
            library.setLevel(level)
        deterministic = torch.are_deterministic_algorithms_enabled()
        warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
        on_ctrl_c = signal.getsignal(signal.SIGINT)
        try:
            yield
        except SystemExit as exit:  # Lightning's answer to Ctrl-C
            if isinstance(exit.__context__, KeyboardInterrupt):
                signal.signal(signal.SIGINT, on_ctrl_c)
                raise exit.__context__ from None
            raise
        finally:
            if torch.are_deterministic_algorithms_enabled() != deterministic:
                torch.use_deterministic_algorithms(deterministic, warn_only=warn_only)


class Progress(Callback):
    def __init__(self, advance: Callable[[int], None]) -> None:
        self.advance = advance

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.advance(int(trainer.current_epoch * trainer.num_training_batches))

    def on_train_batch_end(self, *args: object, **kwargs: object) -> None:
        self.advance(1)


class _HandsOffSigterm(Callback):
    """Lightning exits on SIGTERM, which submitit must outlive to requeue the job: give the signal back."""

    def __init__(self) -> None:
        self.handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if signal.getsignal(signal.SIGTERM) != self.handler:
            signal.signal(signal.SIGTERM, self.handler)


class _UnevenParts(Callback):
    """Weighs each rank's gradient by its part of the batch, whatever the module."""

    def on_train_batch_start(self, trainer: Any, module: LightningModule, batch: Any, index: int) -> None:
        self.weight = trainer.datamodule.batches.weight(index)

    def on_before_backward(self, trainer: Trainer, module: LightningModule, loss: Tensor) -> None:
        loss.register_hook(lambda gradient: gradient * self.weight)
