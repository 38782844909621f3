"""Which devices a run gets, and why a card cannot be used."""

import os
import shutil
import subprocess
import warnings
from dataclasses import dataclass
from typing import Self

import torch
from pytorch_lightning.plugins.environments import SLURMEnvironment

from dem.runs.errors import DemError
from dem.runs.threads import describe_cpu
from dem.training.config import TrainerConfig
from dem.training.processes import cluster_environment

_RESERVATIONS = "SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE", "SLURM_GPUS"
_PICK_A_BUILD = "Install the build of torch and torchvision {} (pytorch.org gives the command)"


@dataclass(frozen=True)
class Devices:
    """The devices that a `TrainerConfig` stands for on this machine.

    Attributes:
        of_node: The device of each process on this node.
        rank, local_rank: The number of this process among all, and among those of its node.
        idle_card: Why the machine's card is not used, if the user did not ask for the CPU.
    """

    of_node: list[torch.device]
    nodes: int
    rank: int
    local_rank: int
    idle_card: str | None

    @classmethod
    def of(cls, config: TrainerConfig) -> Self:
        uses_cards = _uses_cards(config)
        devices = _cards(config) if uses_cards else _cpus(config)
        rank = local_rank = 0
        if len(devices) * config.num_nodes > 1:
            environment = cluster_environment(len(devices), config.num_nodes)
            local_rank = environment.local_rank()  # a process that Lightning has started knows only this one yet
            rank = environment.global_rank() or local_rank
        idle_card = _card_trouble() if config.accelerator == "auto" and not uses_cards else None
        return cls(devices, config.num_nodes, rank, local_rank, idle_card)

    @property
    def own(self) -> torch.device:
        return self.of_node[self.local_rank]

    @property
    def processes(self) -> int:
        return len(self.of_node) * self.nodes

    @property
    def name(self) -> str:
        if self.own.type == "cpu":
            return describe_cpu()
        card = torch.cuda.get_device_name(self.own)
        return card if self.processes == 1 else f"{self.processes} × {card}"


def _uses_cards(config: TrainerConfig) -> bool:
    """The CPU is never a silent stand-in for a card that was asked for, or reserved."""
    if config.accelerator == "cpu":
        return False
    if _has_usable_card():
        return True
    if config.accelerator == "auto" and not _gpu_is_reserved():
        return False
    wish = "This job reserved a GPU" if config.accelerator == "auto" else "The run asks for a GPU"
    trouble = _card_trouble() or "torch finds none"
    raise DemError(f"{wish}, and cannot use one. {trouble}. To run on the CPU, set trainer.accelerator=cpu.")


def _cpus(config: TrainerConfig) -> list[torch.device]:
    if isinstance(config.devices, tuple):
        raise DemError("trainer.devices lists GPUs, but this run is on the CPU. Give a number of processes.")
    return [torch.device("cpu")] * (1 if config.devices in ("auto", -1) else int(config.devices))


def _cards(config: TrainerConfig) -> list[torch.device]:
    found = torch.cuda.device_count()
    wanted = found if config.devices in ("auto", -1) else config.devices
    indices = list(wanted) if isinstance(wanted, tuple) else list(range(int(wanted)))
    if max(indices) < found:
        return [torch.device("cuda", index) for index in indices]
    if found == 1 and isinstance(cluster_environment(len(indices), config.num_nodes), SLURMEnvironment):
        return [torch.device("cuda", 0)] * len(indices)  # --gpus-per-task=1 shows each task only its own card
    raise DemError(f"The run needs {max(indices) + 1} GPUs, and torch finds {found}. Lower trainer.devices.")


def _gpu_is_reserved() -> bool:
    """Whether this job asked its scheduler for one."""
    counts = os.environ.get("SLURM_GPUS_ON_NODE"), os.environ.get("SLURM_GPUS")
    return any(os.environ.get(name) for name in _RESERVATIONS) and "0" not in counts


def _has_usable_card() -> bool:
    with warnings.catch_warnings(action="ignore"):  # `_card_trouble` says the same, with the way out
        return torch.cuda.is_available() and _has_kernels()


def _card_trouble() -> str | None:
    """On a machine without a usable card: why its card cannot be used, or None if it has none."""
    with warnings.catch_warnings(action="ignore"):
        if torch.cuda.is_available():
            major, minor = torch.cuda.get_device_capability()
            build = "for CUDA 12.6" if major < 8 else "for the newest CUDA"
            card = f"{torch.cuda.get_device_name()} (compute capability {major}.{minor})"
            return f"This build of torch has no kernels for the {card}. {_PICK_A_BUILD.format(build)}"
    if not (card := _listed_card()):
        return None
    if torch.version.cuda is None:
        build = _PICK_A_BUILD.format("for CUDA")
        return f"This torch is for the CPU alone, as pip gives it on Windows, and cannot use the {card}. {build}"
    cause = f"torch does not find the {card}, whose driver may be too old for CUDA {torch.version.cuda}"
    return f"{cause}. {_PICK_A_BUILD.format('for an older CUDA')}, or update the driver"


def _has_kernels() -> bool:
    """Machine code runs on later cards of the same generation, and PTX on all later cards."""
    major, minor = torch.cuda.get_device_capability()
    for architecture in torch.cuda.get_arch_list():
        kind, _, number = architecture.partition("_")
        if kind not in ("sm", "compute"):  # ROCm
            return True
        built = divmod(int(number.rstrip("af")), 10)
        if built <= (major, minor) and (kind == "compute" or built[0] == major):
            return True
    return False


def _listed_card() -> str:
    """The first card that the driver knows, unless the user has hidden them all."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return ""
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return "" if answer.returncode else answer.stdout.partition("\n")[0].strip()
