"""A composed config as a study, and what is wrong with one in plain words."""

import difflib
import math
import re
from typing import Any

from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from pydantic import ValidationError

from dem.config.defaults import MODEL_GROUPS
from dem.config.invocation import Invocation
from dem.runs.cache import Cache
from dem.runs.errors import DemError
from dem.runs.lazy_config import TARGET, locate
from dem.studies.base import Study

_RUN_KEYS = "output_dir", "cache_dir", "cache_limit_gb", "launcher", "hydra"


def build(config: DictConfig) -> Study[Any]:
    """The study that `config` describes."""
    own = OmegaConf.masked_copy(config, [str(key) for key in config if key not in _RUN_KEYS])
    settings: Any = OmegaConf.to_container(own, resolve=True, throw_on_missing=True)
    for group in settings.keys() & set(MODEL_GROUPS):
        raise DemError(
            f"{group} belongs in model.{group}. In a file of that group, start with `# @package model.{group}`."
        )
    if TARGET not in settings:
        raise DemError(
            "This experiment names no study. Start its file from one of ours, as in `defaults: [vaq, _self_]`."
        )
    for group in ("features", "classifier"):
        if key := {TARGET, "function", "kind"}.intersection(settings.get(group, ())):
            raise DemError(f"Each of {group} needs a name of your choice, as in {group}.NAME.{min(key)}.")
    if "classifier" in settings and "model" in settings:
        _give_to_the_networks(settings.pop("model"), settings["classifier"])
    try:
        return locate(settings.pop(TARGET))(**settings)
    except ValidationError as error:
        raise DemError(_faults(error)) from error


def _give_to_the_networks(parts: dict[str, Any], classifiers: dict[str, Any]) -> None:
    """Options such as `optimizer=sgd` lie in `model`. In classification, that is each fine-tuned classifier."""
    networks = [settings for settings in classifiers.values() if settings.get("kind") == "fine_tuned"]
    if not networks:
        raise DemError(
            f"This experiment trains no network, so it takes no {min(parts)}. "
            "A frozen one is set by features.NAME.backbone.name."
        )
    for network in networks:
        network |= OmegaConf.to_container(OmegaConf.merge(network, parts))


def cache_of(config: DictConfig) -> Cache:
    return Cache(config.cache_dir, config.cache_limit_gb)


def main_metric(study: Study[Any], metrics: dict[str, Any]) -> float:
    """What a job returns to a sweeper. It is NaN where the design gives none."""
    value = metrics.get(study.main_metric)
    return math.nan if value is None else float(value)


def _faults(error: ValidationError) -> str:
    faults: dict[str, list[str]] = {}
    for fault in error.errors():
        # A union names each of its members in `loc`, after the key.
        names = [str(name) for name in fault["loc"] if re.fullmatch(r"[a-z0-9_]+", str(name)) and name != "config"]
        key = ".".join(names) or "Settings"
        key += "" if isinstance(fault["input"], dict) else f"={fault['input']}"
        faults.setdefault(key, []).append(fault["msg"].removeprefix("Value error, ").removesuffix("."))
    return "\n".join(f"{key}: {', or '.join(why)}." for key, why in faults.items())


def explain(error: Exception, invocation: Invocation) -> str:
    """Hydra's advice for an unknown key is to add it, which a misspelt key does not need."""
    unknown = re.match(r"Could not override '([^']+)'", str(error))
    if not unknown:
        message = re.split(r"\n+(?:Config search path|See https)", str(error))[0]
        return f"{message}\nSettings are given as key=value; --help lists them."
    key = unknown[1]
    if re.match(r"(callbacks|logger|features|classifier|model\.(module|optimizer|augmentation))\.", key):
        addition = f" To add it, write +{key}=..."
    else:
        addition = ""
    keys = [*_known_keys(invocation), "experiment", "protocol", "launcher"]
    alike = difflib.get_close_matches(key, keys, 1, cutoff=0.75) or [own for own in keys if own.endswith(f".{key}")]
    hint = f"Did you mean {alike[0]}?" if alike and alike != [key] else "--help lists the keys."
    return f"There is no key {key} here. {hint}{addition}"


def _known_keys(invocation: Invocation) -> list[str]:
    groups = [word for word in invocation.overrides if re.fullmatch(r"(experiment|launcher)=\w+", word)]
    try:
        config = invocation.with_overrides(*groups).compose()
    except HydraException:  # the command has no experiments
        config = invocation.with_overrides().compose()
    return [key for key in _keys(OmegaConf.to_container(config)) if not key.startswith("hydra")]


def _keys(node: Any, prefix: str = "") -> list[str]:
    if not isinstance(node, dict):
        return [prefix.removesuffix(".")]
    return [key for name, child in node.items() for key in _keys(child, f"{prefix}{name}.")]
