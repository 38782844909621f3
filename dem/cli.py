"""What the commands share: a run or a sweep, with its errors as messages."""

import gc
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from PIL.Image import DecompressionBombWarning

from dem.config.building import build, cache_of, explain, main_metric
from dem.config.invocation import Invocation, wants_tracebacks
from dem.runs.errors import DemError
from dem.runs.progress import console, say
from dem.runs.threads import keep_freed_memory
from dem.studies.base import Outcome
from dem.sweep import run_sweep


def launch(command: str) -> None:
    """Run the study, or the sweep, that the command line asks for."""
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # its encoding may lack a label's letters
    warnings.simplefilter("ignore", DecompressionBombWarning)  # our own limit is lower, and has its message
    gc.set_threshold(50_000)  # the libraries' million long-lived objects make each collection slow
    keep_freed_memory()
    with _as_messages(Invocation(command)):
        invocation = Invocation.parse(command, sys.argv[1:])
    with _as_messages(invocation):
        if "--help" in invocation.flags:
            print(_help(invocation.first_config()))
        elif invocation.sweeps and not invocation.flags:
            run_sweep(invocation, _show)
        else:
            invocation.run(_as_messages(invocation)(run_study))  # or Hydra would add a line to an error


def run_study(config: DictConfig) -> float:
    """Run one study, and return its main metric."""
    study = build(config)
    outcome = study.run(config.output_dir, cache_of(config))
    _show(outcome)
    return main_metric(study, outcome.metrics)


def _help(config: DictConfig) -> str:
    """The text of --help. Hydra's own would first list the options of every group, which is slow."""
    settings = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    introduction = "Settings, each given as key=value (docs/configuration.md explains them):"
    return f"{config.hydra.help.header}\n{introduction}\n\n{OmegaConf.to_yaml(settings, resolve=True)}"


@contextmanager
def _as_messages(invocation: Invocation) -> Iterator[None]:
    """Turn the errors that are meant for users into one line each, unless the user asks Hydra for tracebacks."""
    try:
        yield
    except (DemError, OSError, HydraException, OmegaConfBaseException) as error:
        if wants_tracebacks():
            raise
        message = error if isinstance(error, DemError | OSError) else explain(error, invocation)
        sys.exit(f"Error: {message}".rstrip())
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command goes on from the last finished step.")


def _show(outcome: Outcome) -> None:
    console.print()
    for number, paragraph in enumerate(outcome.finding):
        console.print(paragraph, style="bold" if number == 0 else None)
    report = outcome.folder / "report.html"
    say(f"\nReport: {report}" if report.exists() else f"\nResults: {outcome.folder}")
