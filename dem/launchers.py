"""What Hydra's launchers leave to us: asking for cards, sharing them out, and waiting for SLURM."""

import os
from functools import cache
from itertools import count
from pathlib import Path

from omegaconf import DictConfig

from dem.runs.locks import acquire
from dem.runs.threads import core_count


def launcher_keys(config: DictConfig, jobs: int) -> list[str]:
    """The settings of Hydra's launcher that its file cannot work out. `jobs` is 0 if their number is not known."""
    launcher = config.launcher
    if "gpus" in launcher:
        return [f"hydra.launcher.gres=gpu:{launcher.gpus}"] if launcher.gpus else []
    if "jobs" not in launcher:
        return []
    slots = _card_count() or min(core_count(), 4)  # on a CPU, a job takes up to 3 GB
    return [f"hydra.launcher.n_jobs={launcher.jobs or min(slots, jobs or slots)}"]


@cache
def take_a_gpu(slots: Path) -> object:
    """Keep this worker to one card: that of the first slot that no other worker holds. It keeps the returned lock."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = visible.split(",") if visible else [str(card) for card in range(_card_count())]
    for slot in count():
        try:
            lock = acquire(slots / f"slot-{slot}.lock", seconds=0)
        except TimeoutError:
            continue
        if cards:
            os.environ["CUDA_VISIBLE_DEVICES"] = cards[slot % len(cards)]
        break
    return lock


def slurm_jobs(sweep: Path) -> set[str]:
    return {file.parent.name for file in sweep.glob("logs/*/*_submitted.pkl")}


def wait_for(sweep: Path, jobs: set[str]) -> None:
    import submitit

    for job in jobs:
        submitit.SlurmJob(sweep / "logs" / "%j", job).wait()


def _card_count() -> int:
    import torch

    return torch.cuda.device_count()
