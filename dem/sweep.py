"""`-m`: a folder for the sweep, a record of each job in it, and the summary. Hydra's launchers do the scheduling."""

import math
import re
import traceback
from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from dem.config.building import build, cache_of, main_metric
from dem.config.invocation import Invocation, parse_overrides, values_of, wants_tracebacks
from dem.config.text import DATA_PATHS, quote_text
from dem.launchers import launcher_keys, slurm_jobs, take_a_gpu, wait_for
from dem.runs.errors import DemError
from dem.runs.files import digest, file_digest
from dem.runs.folder import Run, open_run
from dem.runs.jobs import Job
from dem.runs.progress import console, say
from dem.runs.threads import keep_freed_memory
from dem.studies.base import Outcome, refuse_writing_into
from dem.training.config import TrainerConfig
from dem.training.runner import Runner

# Keys that say where and how a sweep runs, not what it computes.
_PLACEMENT = re.compile(r"[+~]*(launcher|hydra(?![./]sweeper)|output_dir|cache_dir|cache_limit_gb)\b")
_RESOURCES = re.compile(r"[+~]*(trainer|trainer\.devices|trainer\.num_nodes|launcher\.\w+)=")


def run_sweep(invocation: Invocation, show: Callable[[Outcome], None]) -> None:
    """Run all jobs, and sum up from what they left on disk."""
    from dem.report.sweep import publish_sweep

    config = invocation.first_config()
    arrays = _arrays(invocation, config)
    planned = [[_settings(job) for job in _planned_jobs(array, config)] for array in arrays]
    settings = [job for array in planned for job in array]
    places = _data_places(config, settings)
    asked = [word for word in invocation.overrides if not _PLACEMENT.match(word)]
    identity = digest(invocation.command, asked, _contents([*places, *filter(None, [invocation.file])]))
    folder = Path(config.output_dir or f"outputs/{config.name}-sweep-{identity[:8]}").expanduser().absolute()
    cache = cache_of(config)
    refuse_writing_into({place.resolve() for place in places}, folder, cache)
    record = {"name": config.name, "arguments": list(invocation.overrides)}

    with open_run(Run(folder, cache, record), identity, record) as run:
        Job.plan(folder, settings)
        say(f"{len(settings) or 'The'} jobs go to {folder}")
        first, lost = 0, None
        for array, own in zip(arrays, planned, strict=True):
            lost = _submit(array, folder, first, len(own)) or lost
            first = len(Job.load_all(folder)) if not own else first + len(own)
        jobs = [
            job if job.folder or job.error else job.model_copy(update={"error": lost}) for job in Job.load_all(folder)
        ]
        if not jobs:
            raise DemError(f"The sweep started no job. {lost or ''}")
        show(Outcome(folder, {}, publish_sweep(run, jobs)))
    if failed := sum(job.folder is None for job in jobs):
        raise DemError(f"{failed} of {len(jobs)} jobs failed. The same command goes on with them.")
    if lost:
        raise DemError(f"The sweep ended early: {lost}")


def _arrays(invocation: Invocation, config: DictConfig) -> list[Invocation]:
    """A launcher asks the same for all its jobs, so each choice of resources is a sweep by itself."""
    resources = [word for word in invocation.overrides if _RESOURCES.match(word)]
    others = [word for word in invocation.overrides if word not in resources]
    choices = [values_of(override) for override in parse_overrides(resources)]
    arrays = [invocation.with_overrides(*others, *chosen) for chosen in product(*choices)]
    configs = [array.first_config() for array in arrays]
    if "gpus" in config.launcher:
        if not all(isinstance(own.trainer.devices, int) and own.trainer.devices > 0 for own in configs):
            raise DemError("SLURM must be told how many cards to reserve. Give trainer.devices as a number.")
        return arrays
    is_distributed = any(_is_distributed(own) for own in configs)
    if is_distributed and len(_planned_jobs(invocation, config)) != 1:
        raise DemError("Several jobs with several devices each need launcher=slurm. Here, give each job one device.")
    return [invocation]


def _is_distributed(config: DictConfig) -> bool:
    if _takes_one_gpu(config):
        return False
    trainer = TrainerConfig(accelerator=config.trainer.accelerator, devices=config.trainer.devices)
    return Runner(trainer, cache_of(config)).is_distributed


def _takes_one_gpu(config: DictConfig) -> bool:
    """The jobs of the local launcher share out the cards."""
    return "jobs" in config.launcher and config.trainer.devices in (1, "auto")


def _planned_jobs(invocation: Invocation, config: DictConfig) -> list[tuple[str, ...]]:
    """The overrides of each job, in Hydra's order. There are none if a sweeper chooses them as it goes."""
    sweeper = config.hydra.sweeper
    if not sweeper._target_.endswith("BasicSweeper"):
        return []
    words = [*(f"{key}={values}" for key, values in (sweeper.params or {}).items()), *invocation.overrides]
    overrides = parse_overrides([word for word in words if not word.lstrip("+~").startswith("hydra")])
    by_key = {override.get_key_element(): values_of(override) for override in overrides}
    return list(product(*by_key.values()))


def _submit(array: Invocation, sweep: Path, first: int, count: int) -> str | None:
    """Run the jobs from the number `first` on. If the launcher lost any, returns why."""
    placement = [
        f"output_dir={sweep}",
        f"hydra.sweep.dir={sweep / 'logs'}",
        *launcher_keys(array.first_config(), count),
    ]
    own = [word for word in array.overrides if not word.startswith("output_dir=")]
    earlier = slurm_jobs(sweep)
    try:
        with TemporaryDirectory() as slots:
            job = partial(run_job, first=first, slots=Path(slots))
            array.with_overrides(*own, *map(quote_text, placement)).run(job)
    except Exception as error:  # the others' results still count
        wait_for(sweep, slurm_jobs(sweep) - earlier)
        return f"{type(error).__name__}: {error}".strip()[:500]
    return None


def run_job(config: DictConfig, first: int, slots: Path) -> float:
    """One job, in whatever process the launcher gave it. Returns its main metric. A failure stops no other job."""
    hydra_config, sweep = HydraConfig.get(), Path(config.output_dir)
    job = Job(number=first + hydra_config.job.num, settings=_settings(hydra_config.overrides.task))
    if _takes_one_gpu(config):
        take_a_gpu(slots)
    keep_freed_memory()
    console.quiet = "jobs" in config.launcher
    rank, metric = 0, math.nan
    try:
        study = build(config)
        rank = Runner(study.trainer, cache_of(config)).rank
        outcome = study.run(cache=cache_of(config), parent=sweep)
        result, metric = {"folder": outcome.folder.name}, main_metric(study, outcome.metrics)
    except Exception as error:
        if wants_tracebacks() or not isinstance(error, DemError | OSError):
            traceback.print_exc()
        result = {"error": str(error).strip() if isinstance(error, DemError) else f"{type(error).__name__}: {error}"}
    if rank == 0:
        job.model_copy(update=result).save(sweep)
        console.quiet = False
        say(f"Job {job.number} {'finished' if 'folder' in result else 'failed'}.")
    return metric


def _settings(overrides: Iterable[str]) -> dict[str, str]:
    return dict(
        override.removeprefix("++").partition("=")[::2] for override in overrides if not _PLACEMENT.match(override)
    )


def _data_places(config: DictConfig, settings: list[dict[str, str]]) -> set[Path]:
    swept = [job.get(f"data.{key}", "").strip("'\"") for job in settings for key in DATA_PATHS]
    paths = [*swept, *map(config.data.get, DATA_PATHS)]
    return {Path(path).expanduser() for path in paths if path and path != "null"}


def _contents(places: Iterable[Path]) -> list[str]:
    """The digest of each file, so that a sweep over changed data gets a folder of its own."""
    files = sorted(file for place in places for file in [place, *place.rglob("*")] if file.is_file())
    return [file_digest(file) for file in files if not file.name.startswith(".")]
