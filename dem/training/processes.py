"""Who started the processes of a run: torchrun, srun, or Lightning itself."""

import os
import warnings

from pytorch_lightning.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from dem.runs.errors import DemError


def cluster_environment(devices: int, nodes: int) -> ClusterEnvironment:
    """torchrun is looked for before srun, since it may itself run in a SLURM job."""
    processes = devices * nodes
    if processes == 1:
        return LightningEnvironment()
    if TorchElasticEnvironment.detect():
        return _checked(TorchElasticEnvironment(), "torchrun", processes)
    if _srun_tasks() > 1:
        os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(devices))  # Lightning refuses a plain --ntasks
        with warnings.catch_warnings(action="ignore"):  # inside salloc, it does not believe that srun is used
            return _checked(SLURMEnvironment(auto_requeue=False), "srun", processes)  # submitit requeues
    if nodes > 1:
        raise DemError("trainer.num_nodes needs a process on each node: use launcher=slurm, srun or torchrun.")
    return LightningEnvironment()


def _srun_tasks() -> int:
    """How many tasks srun has started. sbatch and salloc set SLURM_NTASKS too, but start only the first task."""
    if os.environ.get("SLURM_JOB_NAME") == "bash":  # the shell of `srun --pty bash`, as Lightning tells it
        return 0
    is_later_task = os.environ.get("SLURM_PROCID", "0") != "0"
    of_the_job = os.environ.get("SLURM_NTASKS", "0") if is_later_task else "0"
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", of_the_job))


def _checked(environment: ClusterEnvironment, starter: str, processes: int) -> ClusterEnvironment:
    if (started := environment.world_size()) != processes:
        raise DemError(
            f"{starter} started {started} processes, but trainer.devices times trainer.num_nodes is {processes}. "
            "Make them equal."
        )
    return environment
