"""`-m`: a folder for the sweep, a record of each job in it, and the summary. Hydra's launchers do the scheduling."""

import os
import re
import sys
import traceback
from collections.abc import Callable
from functools import cache
from pathlib import Path

import submitit
from filelock import FileLock, Timeout
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from dem.cli import build, compose, quote_text, run_hydra
from dem.runs.cache import Cache
from dem.runs.errors import DemError
from dem.runs.files import digest, file_digest
from dem.runs.folder import open_run
from dem.runs.jobs import Job
from dem.runs.progress import console, say
from dem.runs.threads import core_count
from dem.studies.base import Outcome, refuse_writing_into

# Keys that say where and how a sweep runs, not what it computes.
_PLACEMENT = re.compile(r"[+~]*(launcher|hydra|output_dir|cache_dir|cache_limit_gb)\b")
_DATA = re.compile(r"data\.(root|manifest|mask|cube|labels|topography)")


def run_sweep(config_name: str, arguments: list[str], show: Callable[[Outcome], None]) -> None:
    """Run every combination of `arguments`, and sum up from what the jobs left on disk."""
    from dem.report.sweep import publish_sweep

    overrides = OverridesParser.create().parse_overrides([a for a in arguments if not a.startswith("hydra")])
    (combinations,) = BasicSweeper.split_arguments(overrides, None)
    config, settings = compose(config_name, combinations[0]), [_settings(some) for some in combinations]
    if (
        len(settings) > 1
        and "gpus" not in config.launcher
        and any(s.get("trainer.devices", "1") != "1" for s in settings)
    ):
        raise DemError("Several jobs with several devices each need launcher=slurm. Here, give each job one device.")
    places = {
        Path(value.strip("'\"")).expanduser()
        for some in settings
        for key, value in some.items()
        if _DATA.fullmatch(key)
    }
    identity, steps = digest(config_name, settings, _contents(places)), Cache(config.cache_dir, config.cache_limit_gb)
    folder = Path(config.output_dir or f"outputs/{config.name}-sweep-{identity[:8]}").expanduser().absolute()
    refuse_writing_into({place.resolve() for place in places}, folder, steps)

    with open_run(folder, identity, {"name": config.name, "arguments": arguments}, steps) as run:
        for number, some in enumerate(settings):
            Job(number=number, settings=some).save(folder)
        say(f"{len(settings)} jobs in {folder}")
        placement = [
            f"output_dir={folder}",
            f"hydra.sweep.dir={folder / 'logs'}",
            *_launcher_keys(config, len(settings)),
        ]
        sys.argv[1:] = ["-m", *(a for a in arguments if not a.startswith("output_dir=")), *map(quote_text, placement)]
        lost, earlier = None, _slurm_jobs(folder)
        try:
            run_hydra(config_name, run_job)
        except Exception as error:  # the launcher lost a job, or could not submit; the others' results still count
            lost = f"{type(error).__name__}: {error}".strip()[:500]
            for job_id in _slurm_jobs(folder) - earlier:
                submitit.SlurmJob(folder / "logs" / "%j", job_id).wait()
        jobs = [Job.load(folder, number) for number in range(len(settings))]
        jobs = [
            job.model_copy(update={"error": lost}) if lost and not (job.folder or job.error) else job for job in jobs
        ]
        show(Outcome(folder, {}, publish_sweep(run, jobs)))
    if failed := sum(job.folder is None for job in jobs):
        raise DemError(f"{failed} of {len(jobs)} jobs failed. The same command goes on with them.")


def run_job(config: DictConfig) -> None:
    """One job, in whatever process the launcher gave it. A failure is recorded, and stops no other job."""
    hydra_config, sweep = HydraConfig.get(), Path(config.output_dir)
    job, launcher = Job.load(sweep, hydra_config.job.num), hydra_config.runtime.choices.get("launcher")
    # DDP starts its other ranks from these arguments, so they must name this job alone.
    own = [a for a in hydra_config.overrides.task if not a.startswith("launcher")]
    sys.argv[1:] = own
    if launcher == "local" and config.trainer.devices == 1:
        _take_a_gpu(sweep)
    console.quiet = launcher == "local"
    study = None
    try:
        study = build(config)
        outcome = study.run(cache=Cache(config.cache_dir, config.cache_limit_gb), parent=sweep)
        result = {"folder": outcome.folder.name}
    except Exception as error:
        if not isinstance(error, DemError | OSError):
            traceback.print_exc()
        result = {"error": str(error).strip() if isinstance(error, DemError) else f"{type(error).__name__}: {error}"}
    if study is None or study.trainer.rank == 0:
        job.model_copy(update=result).save(sweep)
        console.quiet = False
        say(f"Job {job.number} {'finished' if 'folder' in result else 'failed'}.")


def _settings(overrides: list[str]) -> dict[str, str]:
    return dict(override.partition("=")[::2] for override in overrides if not _PLACEMENT.match(override))


def _contents(places: set[Path]) -> list[str]:
    """So that a sweep over changed data starts beside the old one."""
    files = sorted(file for place in places for file in [place, *place.rglob("*")] if file.is_file())
    return [file_digest(file) for file in files if not file.name.startswith(".")]


def _slurm_jobs(sweep: Path) -> set[str]:
    return {file.parent.name for file in sweep.glob("logs/*/*_submitted.pkl")}


def _launcher_keys(config: DictConfig, jobs: int) -> list[str]:
    launcher = config.launcher
    if "gpus" in launcher:
        return [f"hydra.launcher.gres=gpu:{launcher.gpus}"] if launcher.gpus else []
    if "jobs" not in launcher:
        return []
    import torch

    slots = torch.cuda.device_count() or min(core_count(), 4)  # on a CPU, a job takes up to 3 GB
    return [f"hydra.launcher.n_jobs={launcher.jobs or min(slots, jobs)}"]


@cache
def _take_a_gpu(sweep: Path) -> FileLock:
    """Keep this worker to one card: that of the first slot that no other worker holds."""
    import torch

    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = visible.split(",") if visible else [str(card) for card in range(torch.cuda.device_count())]
    slot = 0
    while True:
        lock = FileLock(sweep / "logs" / f"slot-{slot}.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            slot += 1
        else:
            if cards:
                os.environ["CUDA_VISIBLE_DEVICES"] = cards[slot % len(cards)]
            return lock
