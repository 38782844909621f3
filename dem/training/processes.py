"""Who started the processes of a run, and which of them this is."""

import os
import warnings

from pytorch_lightning.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from dem.runs.errors import DemError
from dem.training.config import TrainerConfig


def cluster_environment(hardware: TrainerConfig) -> ClusterEnvironment:
    """In Lightning's order: torchrun, which may itself run in a SLURM job, then srun, or else Lightning itself."""
    if hardware.processes == 1:
        return LightningEnvironment()
    if TorchElasticEnvironment.detect():
        return _checked(TorchElasticEnvironment(), "torchrun", hardware)
    if _srun_tasks() > 1:
        os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(hardware.devices))  # Lightning refuses a plain --ntasks
        with warnings.catch_warnings(action="ignore"):  # inside salloc, it does not believe that srun is used
            return _checked(SLURMEnvironment(auto_requeue=False), "srun", hardware)  # submitit requeues
    if hardware.nodes > 1:
        raise DemError("trainer.nodes needs a process on each node: use launcher=slurm, srun or torchrun.")
    return LightningEnvironment()


def global_rank(hardware: TrainerConfig) -> int:
    environment = cluster_environment(hardware)
    return environment.global_rank() or environment.local_rank()  # Lightning's own ranks know only the latter yet


def local_rank(hardware: TrainerConfig) -> int:
    return cluster_environment(hardware).local_rank() if hardware.processes > 1 else 0


def is_one_of_sruns_tasks(hardware: TrainerConfig) -> bool:
    return isinstance(cluster_environment(hardware), SLURMEnvironment)


def _srun_tasks() -> int:
    """sbatch and salloc set SLURM_NTASKS too. But they start no step, and no task but the first."""
    if os.environ.get("SLURM_JOB_NAME") == "bash":  # the shell of `srun --pty bash`, as Lightning tells it
        return 0
    is_later_task = os.environ.get("SLURM_PROCID", "0") != "0"
    of_the_job = os.environ.get("SLURM_NTASKS", "0") if is_later_task else "0"
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", of_the_job))


def _checked(environment: ClusterEnvironment, starter: str, hardware: TrainerConfig) -> ClusterEnvironment:
    if (started := environment.world_size()) != hardware.processes:
        raise DemError(
            f"{starter} started {started} processes, but trainer.devices times trainer.nodes is {hardware.processes}. "
            "Make them equal."
        )
    return environment
