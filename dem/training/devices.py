"""Which device torch can really use, and how it computes there."""

import os
import shutil
import subprocess
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from dem.runs.errors import DemError
from dem.runs.threads import describe_cpu
from dem.training.config import TrainerConfig
from dem.training.processes import is_one_of_sruns_tasks, local_rank

_RESERVATIONS = "SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE", "SLURM_GPUS"
_PICK_A_BUILD = "Install the build of torch and torchvision {} (pytorch.org gives the command)"


def choose_device(hardware: TrainerConfig) -> torch.device:
    """The CPU is never a silent stand-in for a card that was asked for, or reserved."""
    if hardware.accelerator == "cpu":
        return torch.device("cpu")
    if not _has_usable_card():
        if hardware.accelerator == "auto" and not _gpu_is_reserved():
            return torch.device("cpu")
        wish = "This job reserved a GPU" if hardware.accelerator == "auto" else "The run asks for a GPU"
        trouble = card_trouble() or "torch finds none"
        raise DemError(f"{wish}, and cannot use one. {trouble}. To run on the CPU, set trainer.accelerator=cpu.")
    cards = torch.cuda.device_count()
    if cards >= hardware.devices:
        return torch.device("cuda", local_rank(hardware))
    if cards == 1 and is_one_of_sruns_tasks(hardware):  # --gpus-per-task=1 shows each its own
        return torch.device("cuda", 0)
    raise DemError(f"The run needs {hardware.devices} GPUs, and torch finds {cards}. Lower trainer.devices.")


def describe_device(hardware: TrainerConfig) -> tuple[str, str | None]:
    device = hardware.device
    if device.type == "cuda":
        name = torch.cuda.get_device_name(device)
        return name if hardware.processes == 1 else f"{hardware.processes} × {name}", None
    return describe_cpu(), card_trouble() if hardware.accelerator == "auto" else None


def has_bf16(device: torch.device) -> bool:
    """In hardware: emulating it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(present for name, present in torch.cpu.get_capabilities().items() if name.endswith("bf16"))


def _gpu_is_reserved() -> bool:
    """Whether this job asked its scheduler for one."""
    counts = os.environ.get("SLURM_GPUS_ON_NODE"), os.environ.get("SLURM_GPUS")
    return any(os.environ.get(name) for name in _RESERVATIONS) and "0" not in counts


def _has_usable_card() -> bool:
    with warnings.catch_warnings(action="ignore"):  # `card_trouble` says the same, with the way out
        return torch.cuda.is_available() and _has_kernels()


def card_trouble() -> str | None:
    """Why the card of a machine without a usable one cannot be used; None if it has none."""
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


@contextmanager
def true_float32() -> Iterator[None]:
    """No TF32 or bf16 inside float32 products and convolutions, and cuDNN's repeatable algorithms.

    torch has an older and a newer set of flags for this, and raises where they disagree. So both are set.
    """
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    newer = backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv
    precisions = [operation.fp32_precision for operation in newer]
    products = _older_flag(torch.get_float32_matmul_precision, "highest")
    before = _older_flag(lambda: cudnn.allow_tf32, True), cudnn.deterministic, cudnn.benchmark

    def configure(products: str, flags: tuple[bool, ...], precisions: list[str]) -> None:
        torch.set_float32_matmul_precision(products)
        cudnn.allow_tf32, cudnn.deterministic, cudnn.benchmark = flags
        for operation, precision in zip(newer, precisions, strict=True):
            operation.fp32_precision = precision

    configure("highest", (False, True, False), ["ieee"] * len(newer))
    try:
        yield
    finally:
        configure(products, before, precisions)


def _older_flag[T](read: Callable[[], T], default: T) -> T:
    try:
        return read()
    except RuntimeError:  # the caller has used the newer ones
        return default
