"""What the commands share: paths as the shell passes them, configs into studies, and errors into messages."""

import atexit
import difflib
import gc
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, InstantiationException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dem.runs.errors import DemError

if TYPE_CHECKING:
    from dem.studies.base import Outcome

# Keys whose values are the user's own text, which Hydra's grammar must not interpret.
_TEXT_KEY = re.compile(
    r"\+*(output_dir|cache_dir|hydra.sweep.dir|run|[\w.]*\.(root|manifest|weights|pattern|account|partition|label|control|mask|cube|labels|topography|\w*dataset))"
)
_RUN_KEYS = ("output_dir", "cache_dir", "cache_limit_gb", "launcher")
# After `pip install .`, a command run in the checkout imports the checkout's `dem`, which has `conf` beside it.
_CONFIGS = "dem.conf" if find_spec("dem.conf") else "conf"


def launch(config_name: str) -> None:
    """Run the study, or the sweep, that the command line asks for."""
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # its encoding may lack a label's letters
    # The libraries' million long-lived objects make each collection slow, most of all the last one.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    multirun = {"-m", "--multirun"}
    # A launcher only acts in a sweep, so asking for one starts a sweep.
    sweeping = any(word in multirun or re.fullmatch(r"launcher=(?!none)\w+", word) for word in sys.argv[1:])
    arguments = [quote_text(word, sweeping) for word in sys.argv[1:] if word not in multirun]
    with _as_messages(config_name):
        if sweeping and not any(word.startswith("-") for word in arguments):
            from dem.sweep import run_sweep

            run_sweep(config_name, arguments, _show)
        else:
            sys.argv[1:] = arguments
            run_hydra(config_name, _as_messages(config_name)(_run_study))  # or Hydra would add a line to an error


def run_hydra(config_name: str, job: Callable[[DictConfig], None]) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then leaves the reporting to us
    hydra.main(f"pkg://{_CONFIGS}", config_name, version_base="1.3")(job)()


def compose(config_name: str, overrides: list[str]) -> DictConfig:
    with hydra.initialize_config_module(_CONFIGS, version_base="1.3"):
        return hydra.compose(config_name, overrides)


@contextmanager
def _as_messages(config_name: str) -> Iterator[None]:
    try:
        yield
    except (DemError, OSError) as error:
        sys.exit(f"Error: {error}".rstrip())
    except (HydraException, OmegaConfBaseException) as error:
        sys.exit(f"Error: {_explain(error, config_name)}")
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command goes on from the last finished step.")


def _run_study(config: DictConfig) -> None:
    from dem.runs.cache import Cache

    _show(build(config).run(config.output_dir, Cache(config.cache_dir, config.cache_limit_gb)))


def _show(outcome: "Outcome") -> None:
    from dem.runs.progress import console, say

    console.print()
    for number, paragraph in enumerate(outcome.finding):
        console.print(paragraph, style="bold" if number == 0 else None)
    report = outcome.folder / "report.html"
    say(f"\nReport: {report}" if report.exists() else f"\nResults: {outcome.folder}")


def quote_text(argument: str, sweeping: bool = False) -> str:
    """Quote the value of a path or label key. Quoting twice changes nothing.

    In a sweep a comma separates values, unless the whole is a path that exists.
    """
    key, _, value = argument.partition("=")
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    if not _TEXT_KEY.fullmatch(key) or value == "null" or is_quoted or argument == key:
        return argument
    several = sweeping and not key.endswith("_dir") and not Path(value).expanduser().exists()
    values = value.split(",") if several else [value]
    return f"{key}=" + ",".join(QuotedString(text, Quote.single).with_quotes() for text in values)


def build(config: DictConfig) -> Any:
    """The study that `config` describes."""
    from pydantic import ValidationError

    settings = OmegaConf.masked_copy(config, [str(key) for key in config if key not in _RUN_KEYS])
    try:
        return hydra.utils.instantiate(settings, _convert_="all")
    except InstantiationException as error:
        if not isinstance(error.__cause__, ValidationError):
            raise
        within = re.findall(r"full_key: (\S+)", str(error))
        faults: dict[str, list[str]] = {}
        for fault in error.__cause__.errors():
            # A union names each of its members in `loc`, after the key.
            names = [str(name) for name in fault["loc"] if re.fullmatch(r"[a-z0-9_]+", str(name))]
            key = f"{'.'.join(within + names)}={fault['input']}"
            key = key if names else "Settings"
            faults.setdefault(key, []).append(fault["msg"].removeprefix("Value error, "))
        raise DemError("\n".join(f"{key}: {', or '.join(why)}." for key, why in faults.items())) from error


def _explain(error: Exception, config_name: str) -> str:
    """Hydra's advice for an unknown key is to add it, which a misspelt key does not need."""
    unknown = re.match(r"Could not override '([^']+)'", str(error))
    if not unknown:
        message = re.split(r"\n+(?:Config search path|See https)", str(error))[0]
        return f"{message}\nSettings are given as key=value; --help lists them."
    groups = [word for word in sys.argv[1:] if re.fullmatch(r"(experiment|launcher)=\w+", word)]
    config = compose(config_name, [word for word in groups if config_name == "train" or "launcher" in word])
    keys = [*_keys(OmegaConf.to_container(config)), "experiment", "protocol", "launcher"]
    alike = difflib.get_close_matches(unknown[1], keys, 1) or [key for key in keys if key.endswith(f".{unknown[1]}")]
    hint = f"Did you mean {alike[0]}?" if alike else "--help lists the keys."
    return f"There is no key {unknown[1]} here. {hint}"


def _keys(node: Any, prefix: str = "") -> list[str]:
    if not isinstance(node, dict):
        return [prefix.removesuffix(".")]
    return [key for name, child in node.items() if name != "_target_" for key in _keys(child, f"{prefix}{name}.")]
