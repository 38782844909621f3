"""Format 1 held settings and arrays alone, and had no checksum."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from dem.estimators.ridge import equal_families
from dem.estimators.trees import NODE_FIELDS
from dem.features.family import as_family
from dem.nn.backbone import backbones_in
from dem.runs.cache import Arrays
from dem.runs.files import check_file
from dem.storage.estimator_state import from_state
from dem.storage.migrations.conventions import conventions_from_format_2, update_features

_AS_THEN = {"views": 1, "pooling": "plain"}


def from_format_1(kind: str, facts: dict[str, Any], arrays: Arrays, folder: Path) -> dict[str, Any]:
    """The fields of today's model."""
    _check(facts, arrays, folder)
    parts: dict[str, Arrays] = {}
    for key, array in arrays.items():
        part, name = key.split("/", 1)
        parts.setdefault(part, {})[name] = array
    if kind == "recognition":
        return facts | {"recogniser": parts["recogniser"]}

    content = {name: facts[name] for name in ("seed", "simulated", "preparation")}
    content["images"] = conventions_from_format_2(facts["images"] | parts.get("images", {}) | {"format_1": True})
    content["target"] = {name: facts[name] for name in ("labels", "temperature", "calibrated")}
    content["novelty"] = _novelty(parts["novelty"], spare_columns=kind == "texture")
    if kind == "texture":
        networks = {
            name: {"classes": len(facts["labels"]), "weights": _renamed(parts[name])} for name in ("first", "last")
        }
        kept = {name: facts[name] for name in ("sampling", "cluster_of_output")}
        return content | networks | kept | {"network": facts["model"] | _AS_THEN, "outliers": parts["outliers"]}

    update_features(facts["features"])
    for family in facts["features"].values():
        if family["kind"] == "fractal":
            family["least_inside"] = 1
    if facts["classifier"]["kind"] == "fine_tuned":
        content["network"] = facts["classifier"] | _AS_THEN
    estimator = from_state(_estimator_state(facts, parts["classifier"]))
    return content | {"crop": facts["crop"], "features": facts["features"], "estimator": estimator}


def _check(facts: dict[str, Any], arrays: Arrays, folder: Path) -> None:
    """Format 1 has no seal. But training leaves no matrix all zeros, and no weight NaN."""
    matrices = [array for array in arrays.values() if array.dtype.kind == "f" and array.squeeze().ndim > 1]
    if not all(matrix.any() and not np.isnan(matrix).any() for matrix in matrices):
        raise ValueError("some of its weights are all zero, or not numbers")
    if _named_by_content(folder):
        for weights in filter(None, (backbone["weights"] for backbone in backbones_in(facts))):
            check_file(weights, weights.stem)


def _named_by_content(folder: Path) -> bool:
    """Weights that it had converted are named after the file that they came from."""
    try:
        config = yaml.safe_load((folder / "config.yaml").read_bytes())
    except (OSError, yaml.YAMLError):
        return False
    return all(str(backbone["weights"] or ".safetensors").endswith(".safetensors") for backbone in backbones_in(config))


def _novelty(old: Arrays, spare_columns: bool) -> Arrays:
    """It was the distance to the nearest training point: that of one class, with no weight on the scores.

    A texture model did not look at the whole droplet, so those columns count for nothing.
    """
    padding = old["points"].shape[1] * spare_columns
    points = np.pad(old["points"], ((0, 0), (0, padding)))
    return {
        "mean": np.pad(old["shift"], (0, padding)),
        "factor": np.pad(old["factor"], (0, padding)),
        "reach": np.array(np.inf),
        "points": points,
        "labels": np.zeros(len(points), int),
        "radii": old["limit"].reshape(1),
        "weights": np.zeros((points.shape[1], 1)),
        "bias": np.ones(1),
        "mix": np.array([0.0, 1.0]),
    }


def _renamed(weights: Arrays) -> Arrays:
    """A network was a sequence of its tail and its head."""
    modules = {"0": "backbone", "1": "head"}
    return {modules[name[0]] + name[1:]: array for name, array in weights.items()}


def _estimator_state(facts: dict[str, Any], old: Arrays) -> dict[str, Any]:
    """Classifiers were arrays, with their scaling as (value - shift) * factor."""
    state = {"kind": facts["classifier"]["kind"], "classes_": np.arange(len(facts["labels"]))}
    match state["kind"]:
        case "fine_tuned":
            return state | {"weights_": _renamed(old), "probe_": None}
        case "forest":
            return state | {"trees_": {"kind": "trees"} | {name: old[name] for name in ("roots", *NODE_FIELDS)}}
    with np.errstate(divide="ignore"):
        scaling = {"mean": old.get("fill", old["shift"]), "shift": old["shift"], "scale": 1 / old["factor"]}
    state["scaler_"] = {"kind": "scaling", **scaling}
    if state["kind"] == "nearest":
        return state | {"points_": old["points"], "labels_": old["labels"], "column_weights_": np.ones(1)}
    if state["kind"] == "ridge":
        widths = [len(as_family(family).columns()) for family in facts["features"].values()]
        state["column_weights_"] = equal_families(np.repeat(np.arange(len(widths)), widths))
    return state | {"weights_": old["weights"], "bias_": old["bias"]}
