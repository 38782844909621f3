"""The configs that are derived from the settings classes, so that each default stands once.

A study is `study/NAME`, with all its defaults. A group's option is a difference from them, or takes the place of a
whole key where that holds a choice of parts.
"""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any, get_args

from hydra.core.config_store import ConfigStore
from pydantic import BaseModel

from dem.data.scan import ScanSource
from dem.data.source import AnySimulator, ImageSource
from dem.estimators.settings import CLASSIFIERS
from dem.features.presets import FAMILIES, PATCH_FAMILIES
from dem.runs.lazy_config import TARGET, import_path
from dem.studies.base import Study
from dem.studies.classification.regression import RegressionStudy
from dem.studies.classification.study import ClassificationStudy
from dem.studies.lightning_settings import LOGGERS
from dem.studies.measurement.study import MeasurementStudy
from dem.studies.prediction.study import Prediction, prediction
from dem.studies.recognition.study import RecognitionStudy
from dem.studies.texture.study import TextureStudy

STUDIES: dict[str, type[Study[Any]]] = {
    "texture": TextureStudy,
    "classification": ClassificationStudy,
    "regression": RegressionStudy,
    "recognition": RecognitionStudy,
    "measurement": MeasurementStudy,
}
MODEL_GROUPS = "backbone", "module", "optimizer", "augmentation"  # their options lie in `model`

_DIFFERENCES = "data", "trainer", "callbacks"
# For each group of parts and each option: the parts, by name.
_PARTS: dict[str, dict[str, Mapping[str, BaseModel]]] = {
    "features": {name: {name: family} for name, family in FAMILIES.items()}
    | {f"patch_{name}": {name: family} for name, family in PATCH_FAMILIES.items()},
    "classifier": {name: {name: classifier} for name, classifier in CLASSIFIERS.items()},
    "logger": {name: {name: logger} for name, logger in LOGGERS.items()} | {"none": {}},
}
PART_GROUPS = set(_PARTS)
GROUPS = {*_DIFFERENCES, *_PARTS, *MODEL_GROUPS, "model", "data/simulator", "experiment", "protocol", "launcher"}


def register() -> None:
    # A launcher's worker gets the store of the process that started it, and then imports these configs again.
    store = partial(ConfigStore.instance().store, replace=True)
    for group, options in _PARTS.items():
        for option, parts in options.items():
            config = {name: _plain(part) for name, part in parts.items()}
            if option == "densenet_detail":
                config[option] = _like(config[option], "densenet_texture")
            store(option, config, group)
    for simulator in get_args(AnySimulator):
        store(simulator.model_fields["kind"].default, _plain(simulator()), "data/simulator")
    for group in (*_DIFFERENCES, *MODEL_GROUPS, "model"):
        store("default", {}, group, package="_global_")
    store("none", {}, "callbacks")
    for name, study in STUDIES.items():
        store(name, _study_config(study()), "study", package="_global_")  # type: ignore[call-arg]
    store("prediction", _prediction_config(), "study", package="_global_")


def _study_config(study: Study[Any]) -> dict[str, Any]:
    config = study.config()
    groups: dict[str, object] = {}
    if isinstance(data := getattr(study, "data", None), ImageSource):
        del config["data"]["simulator"]
        groups["data/simulator"] = data.simulator.kind
    for group in (group for group in _PARTS if group in config):
        config[group] = {}
        chosen = [{name: part} for name, part in getattr(study, group).items()]
        options = list(_PARTS[group].items())
        groups[group] = [next(option for option, parts in options if parts == some) for some in chosen]
    groups |= {group: None for group in _DIFFERENCES if group in config}
    groups |= {group: None for group in MODEL_GROUPS if group in config.get("model", ()) or "classifier" in config}
    if "evaluator" in config:
        config["evaluator"]["seed"] = "${seed}"
    return {"defaults": ["_self_", *({f"/{group}": option} for group, option in groups.items())], **config}


def _prediction_config() -> dict[str, Any]:
    """With the keys of images and of a cube: `prediction` decides."""
    config = Prediction(run=".", data=ImageSource()).config()  # type: ignore[arg-type]
    data = config["data"] | _plain(ScanSource())
    del data["simulator"]
    return config | {
        "defaults": ["_self_", {"/trainer": None}],
        TARGET: import_path(prediction),
        "run": None,
        "data": data,
    }


def _like(family: dict[str, Any], other: str) -> dict[str, Any]:
    """With the backbone of the family `other`, if the run has that one: two scales of one network are set once."""
    own = family["backbone"]
    follows = {key: f"${{oc.select:features.{other}.backbone.{key},{json.dumps(own[key])}}}" for key in own}
    return family | {"backbone": follows}


def _plain(settings: BaseModel) -> Any:
    return settings.model_dump(mode="json")
