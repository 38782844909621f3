"""Lightning's Trainer, as a run needs it: on the chosen devices, quiet, and leaving the process as it found it."""

import gc
import logging
import signal
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint, ModelSummary, ProgressBar
from pytorch_lightning.strategies import DDPStrategy

from dem.runs.errors import DemError, blaming
from dem.runs.sharing import Processes
from dem.runs.threads import return_freed_memory, share_cores
from dem.training.checkpoints import AtomicCheckpoints
from dem.training.devices import Devices
from dem.training.float32 import true_float32
from dem.training.processes import cluster_environment
from dem.training.runner import Runner

# These are off, unless the user gives such a callback.
_DISPLAYS = {"enable_progress_bar": ProgressBar, "enable_model_summary": ModelSummary}
_LOG_LEVELS = {
    "pytorch_lightning": logging.WARNING,
    "lightning_fabric": logging.WARNING,
    "pytorch_lightning.profilers": logging.INFO,
}
# Lightning warns of these, which are all meant to be so.
_EXPECTED_WARNINGS = (
    "does not have many workers",
    r"module\(s\) in eval mode",
    "GPU available but not used",
    "LeafSpec",
    "across ranks is zero",
    "has returned 0 length",
    "The `srun` command is available",
    "have no `validation_step`",
    "This DataLoader will create",
)
_LONG = 5  # seconds of work, beside which a full garbage collection costs little


def make_trainer(runner: Runner, callbacks: list[Callback], **defaults: Any) -> Trainer:
    """A new Trainer. The user's options take precedence over the `defaults`."""
    devices = runner.devices
    displays = {name: any(isinstance(own, kind) for own in callbacks) for name, kind in _DISPLAYS.items()}
    options = displays | _placement(devices) | defaults | runner.config.options.build()
    options.setdefault("default_root_dir", runner.folder)
    options["strategy"] = deepcopy(options["strategy"])  # an object can serve only one Trainer
    options["use_distributed_sampler"] = False  # our DataModules share out the work themselves, without padding
    if not options.get("enable_checkpointing", True):
        callbacks = [callback for callback in callbacks if not isinstance(callback, Checkpoint)]
    plugins = options.pop("plugins", [])
    plugins = plugins if isinstance(plugins, list) else [plugins]
    plugins = [*plugins, cluster_environment(len(devices.of_node), devices.nodes), AtomicCheckpoints()]
    callbacks = [_LeaveSigterm(), *callbacks]
    return Trainer(precision=runner.config.precision, callbacks=callbacks, plugins=plugins, **options)


def _placement(devices: Devices) -> dict[str, Any]:
    count, kind = len(devices.of_node), devices.own.type
    options: dict[str, Any] = {"accelerator": kind, "num_nodes": devices.nodes}
    options["devices"] = count if kind == "cpu" else [card.index for card in devices.of_node]
    if kind == "cuda" and len(set(devices.of_node)) < count:  # srun shows each task its own card as the first
        return options | {"strategy": DDPStrategy(parallel_devices=devices.of_node), "devices": 1}
    return options | {"strategy": "ddp" if devices.processes > 1 else "auto"}


def start_processes(runner: Runner) -> Processes:
    """Start the other processes of a run, unless torchrun or srun has, and connect to them."""
    devices = runner.devices
    if not torch.distributed.is_initialized():
        with contained(runner), blaming("Starting the processes"):
            strategy = make_trainer(runner, [], logger=False).strategy
            if strategy.launcher:
                torch.set_num_threads(share_cores(len(devices.of_node)))
                strategy.launcher.launch(lambda: None)
            strategy.setup_environment()
    return Processes(devices.rank, devices.processes, partial(gather, runner))


def gather[T](runner: Runner, value: T) -> list[T]:
    """The `value` of each process. All must call this at the same point."""
    values = [value] * runner.devices.processes
    if runner.is_distributed:
        with blaming("Waiting for the other processes"):
            torch.distributed.all_gather_object(values, value)
    return values


@contextmanager
def contained(runner: Runner) -> Iterator[None]:
    """Surrounds the making and use of a Trainer, which would change torch's flags and Ctrl-C's handling for good."""
    start = time.perf_counter()
    with ExitStack() as restore:
        restore.enter_context(true_float32())
        restore.enter_context(torch.random.fork_rng(devices=[]))
        restore.enter_context(torch.autocast(runner.devices.own.type, enabled=False))  # a caller's has no say
        restore.enter_context(warnings.catch_warnings())
        for words in _EXPECTED_WARNINGS:
            warnings.filterwarnings("ignore", f"(?s).*{words}")
        for name, level in _LOG_LEVELS.items():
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
    # A Trainer holds its module and its data in cycles, which only the garbage collector frees.
    gc.collect(2 if time.perf_counter() - start > _LONG else 1)
    return_freed_memory()


@contextmanager
def advising_on_memory(advice: str) -> Iterator[None]:
    """Turn a card's lack of memory into a message, which ends with the `advice`."""
    try:
        yield
    except DemError as error:
        if isinstance(error.__cause__, torch.OutOfMemoryError):
            raise DemError(f"The GPU ran out of memory. {advice}") from error.__cause__
        raise


class _LeaveSigterm(Callback):
    """Lightning exits on SIGTERM, which submitit must outlive to requeue the job. So the signal is given back."""

    def __init__(self) -> None:
        self.handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if signal.getsignal(signal.SIGTERM) != self.handler:
            signal.signal(signal.SIGTERM, self.handler)

    def on_predict_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.on_train_start(trainer, module)
