"""A user's YAML file, or a run's `config.yaml`, as a primary config that can use all of ours."""

from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf

from dem.config.defaults import GROUPS, STUDIES
from dem.runs.errors import DemError
from dem.runs.folder import read_marker
from dem.runs.recipes import TARGET, import_path
from dem.studies.prediction import prediction

_COMMANDS = {"train", "measure", "predict", "common"}


def primary_config(command: str, path: Path) -> dict[str, Any]:
    """With a defaults list that supplies what the file leaves out."""
    config = _read(path)
    if path.name == "config.yaml" and (marker := read_marker(path.parent)):
        config = _of_a_run(config, marker["format"], path)
    own = config.pop("defaults", [])
    included = [entry.strip("/") for entry in own if isinstance(entry, str)]
    includes_a_command = bool(_COMMANDS.intersection(included))
    names_its_study = TARGET in config or any(entry.startswith(("experiment/", "study/")) for entry in included)

    if includes_a_command:
        defaults = own if "_self_" in own else _with_self(own)
    elif names_its_study:
        defaults = _with_self(["common", {"launcher": "none"}, *own])
    else:  # it holds differences. As on the command line, `experiment: compare` chooses an option.
        choices = [{group: config.pop(group)} for group in list(config) if _chooses(group, config[group])]
        defaults = _with_self([command, *map(_as_override, [*own, *choices])])
    return {"defaults": defaults, **config}


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise DemError(f"There is no file {path}. Check --config-path and --config-name.")
    try:
        config = OmegaConf.to_container(OmegaConf.load(path))
    except (yaml.YAMLError, UnicodeError, OSError) as error:
        raise DemError(f"{path} is not YAML in UTF-8: {error}") from error
    if not isinstance(config, dict):
        raise DemError(f"{path} must hold `key: value` lines.")
    return {str(key): value for key, value in config.items()}


def _of_a_run(config: dict[str, Any], version: int, path: Path) -> dict[str, Any]:
    if "arguments" in config:
        raise DemError(f"{path} is a sweep's. Run one of its jobs' folders, or -m {' '.join(config['arguments'])}")
    return _from_format_1(config) if version == 1 else config


def _from_format_1(config: dict[str, Any]) -> dict[str, Any]:
    """It named neither its study nor its simulator."""
    if config["data"]["simulator"].keys() == {"seed", "per_class"}:
        config["data"]["simulator"]["kind"] = "crystals"
    studies = [study for study in STUDIES.values() if config.keys() <= study.model_fields.keys()]
    fitting = [study for study in studies if ("cube" in config["data"]) == (study is STUDIES["recognition"])]
    return {TARGET: import_path(fitting[0] if fitting else prediction), **config}


def _chooses(key: str, value: object) -> bool:
    names = value if isinstance(value, list) else [value]
    return key in GROUPS and all(isinstance(name, str) for name in names)


def _as_override(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    ((group, option),) = entry.items()
    return {f"override {group}" if group.strip("/") in GROUPS else group: option}


def _with_self(defaults: list[Any]) -> list[Any]:
    """The file's own keys count last, and Hydra wants overrides at the end."""
    overrides = [entry for entry in defaults if isinstance(entry, dict) and next(iter(entry)).startswith("override")]
    return [*(entry for entry in defaults if entry not in overrides and entry != "_self_"), "_self_", *overrides]
