"""A user's YAML file, or a run's `config.yaml`, as a primary config that can use all of ours."""

from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import OmegaConf

from dem.config.defaults import GROUPS, PART_GROUPS
from dem.runs.errors import DemError
from dem.runs.folder import read_marker
from dem.runs.lazy_config import TARGET
from dem.storage.migrations.settings import config_from_format_1, config_from_format_2

_COMMANDS = {"train", "measure", "predict", "common"}


def primary_config(command: str, path: Path, typed_groups: list[str]) -> dict[str, Any]:
    """With a defaults list that supplies what the file leaves out.

    Args:
        typed_groups: Those whose option the command line chooses.
    """
    config = _read(path)
    if path.name == "config.yaml" and (marker := read_marker(path.parent)):
        config = _of_a_run(config, marker["format"], path)
    if TARGET in config:  # it is a run's config, or a copy of one
        config = config_from_format_2(config)
    own = config.pop("defaults", [])
    included = [entry.strip("/") for entry in own if isinstance(entry, str)]

    if _COMMANDS.intersection(included):
        defaults = own if "_self_" in own else _with_self(own)
    elif any(entry.startswith(("experiment/", "study/")) for entry in included):
        defaults = _with_self(["common", {"launcher": "none"}, *own])
    elif TARGET in config:
        defaults = _around_all_settings(command, config, typed_groups, path)
    else:  # it holds differences. As on the command line, `experiment: compare` chooses an option.
        choices = [{group: config.pop(group)} for group in list(config) if _chooses(group, config[group])]
        defaults = _with_self([command, *map(_as_override, [*own, *choices])])
    return {"defaults": defaults, **config}


def _around_all_settings(command: str, config: dict[str, Any], typed_groups: list[str], path: Path) -> list[Any]:
    """A typed option comes after the file, and takes the place of the parts that the file has."""
    if command == "predict" and "run" not in config:
        raise DemError(f"{path} is not a prediction's. To apply its model, give run={path.parent}.")
    if fixed := {"experiment", "protocol"}.intersection(typed_groups):
        raise DemError(f"{path} holds all settings, so {min(fixed)} cannot change it. Give single keys.")
    config |= {group: {} for group in typed_groups if group in PART_GROUPS}
    return ["common", {"launcher": "none"}, "_self_", *({group: None} for group in typed_groups if group != "launcher")]


def _read(path: Path, within: tuple[Path, ...] = ()) -> dict[str, Any]:
    """With the files beside it that its defaults list includes."""
    if not path.is_file():
        raise DemError(f"There is no file {path}. Check --config-path and --config-name.")
    try:
        typed = OmegaConf.to_container(OmegaConf.load(path))
    except (yaml.YAMLError, UnicodeError, OSError) as error:
        raise DemError(f"{path} is not YAML in UTF-8: {error}") from error
    if not isinstance(typed, dict):
        raise DemError(f"{path} must hold `key: value` lines.")

    config, defaults = OmegaConf.create(), []
    for entry in typed.pop("defaults", None) or []:
        sibling = (
            path.with_name(f"{Path(str(entry)).stem}.yaml") if isinstance(entry, str) and "/" not in entry else path
        )
        if sibling.is_file() and sibling not in (path, *within):
            parent = _read(sibling, (*within, path))
            defaults += parent.pop("defaults")
            config.merge_with(parent)
        else:
            defaults.append(entry)
    for key, value in typed.items():
        if key == "callbacks" and isinstance(value, list) and not _chooses("callbacks", value):
            value = {str(number): callback for number, callback in enumerate(value, 1)}
        OmegaConf.update(config, str(key), value)  # a key may be dotted
    return cast(dict[str, Any], OmegaConf.to_container(config)) | {"defaults": defaults}


def _of_a_run(config: dict[str, Any], version: int, path: Path) -> dict[str, Any]:
    if "arguments" in config:
        raise DemError(f"{path} is a sweep's. Run one of its jobs' folders, or -m {' '.join(config['arguments'])}")
    return config_from_format_1(config) if version == 1 else config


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
