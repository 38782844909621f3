"""Models of format 1, as this release holds them. They predict as they did."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml
from sklearn.tree import DecisionTreeClassifier
from sklearn.tree._tree import NODE_DTYPE, Tree

from dem.features.backbone import backbones_in
from dem.features.family import as_family
from dem.models.classifiers import Classifier
from dem.models.ridge import equal_families
from dem.models.scaling import Standardiser, filling
from dem.models.trust import check_trees
from dem.runs.cache import Arrays
from dem.runs.files import check_file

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
    content["images"] = facts["images"] | parts.get("images", {}) | {"format_1": True}
    content["target"] = {name: facts[name] for name in ("labels", "temperature", "calibrated")}
    content["novelty"] = _novelty(parts["novelty"], spare_columns=kind == "texture")
    if kind == "texture":
        networks = {
            name: {"classes": len(facts["labels"]), "weights": _renamed(parts[name])} for name in ("first", "last")
        }
        kept = {name: facts[name] for name in ("sampling", "cluster_of_output")}
        return content | networks | kept | {"network": facts["model"] | _AS_THEN, "outliers": parts["outliers"]}

    for family in facts["features"].values():
        if family["kind"] == "fractal":
            family["least_inside"] = 1
    if facts["classifier"]["kind"] == "fine_tuned":
        content["network"] = facts["classifier"] | _AS_THEN
    estimator = _estimator(facts, parts["classifier"], columns=parts["novelty"]["points"].shape[1])
    return content | {"crop": facts["crop"], "features": facts["features"], "estimator": estimator}


def _check(facts: dict[str, Any], arrays: Arrays, folder: Path) -> None:
    """Format 1 has no seal. But training leaves no matrix all zeros, and no weight NaN."""
    matrices = [array for array in arrays.values() if array.dtype.kind == "f" and array.squeeze().ndim > 1]
    if not all(matrix.any() and not np.isnan(matrix).any() for matrix in matrices):
        raise ValueError("it does not hold what was written")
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


def _estimator(facts: dict[str, Any], state: Arrays, columns: int) -> Any:
    """Classifiers were arrays, with their scaling as (value - shift) * factor."""
    settings = Classifier.named(facts["classifier"])
    estimator = settings.build()
    estimator.classes_ = np.arange(len(facts["labels"]))
    match settings.kind:
        case "fine_tuned":
            estimator.weights_, estimator.probe_ = _renamed(state), None
        case "forest":
            estimator.estimators_ = _trees(state, columns)
            check_trees(estimator)
        case "nearest":
            estimator.scaler_ = filling().fit(state["fill"][None])
            estimator.column_weights_ = state["factor"].astype(np.float64)
            estimator.points_ = state["points"] + state["shift"] * estimator.column_weights_
            estimator.labels_ = state["labels"]
        case _:
            estimator.scaler_ = Standardiser().fit(state["shift"][None])
            with np.errstate(divide="ignore"):
                estimator.scaler_.scale_ = 1 / state["factor"]
            estimator.weights_, estimator.bias_ = state["weights"], state["bias"]
            if settings.kind == "ridge":
                widths = [len(as_family(family).columns()) for family in facts["features"].values()]
                estimator.column_weights_ = equal_families(np.repeat(np.arange(len(widths)), widths))
    return estimator


def _trees(state: Arrays, columns: int) -> list[DecisionTreeClassifier]:
    """The nodes of all trees lay end to end."""
    nodes = np.zeros(len(state["feature"]), NODE_DTYPE)
    nodes["left_child"], nodes["right_child"] = state["children_left"], state["children_right"]
    for field in ("feature", "threshold", "missing_go_to_left"):
        nodes[field] = state[field]
    classes, starts, trees = state["value"].shape[2], state["roots"][1:], []
    for own_nodes, values in zip(np.split(nodes, starts), np.split(state["value"], starts), strict=True):
        tree = DecisionTreeClassifier()
        tree.n_features_in_, tree.n_outputs_, tree.n_classes_ = columns, 1, classes
        tree.tree_ = Tree(columns, np.array([classes], np.intp), 1)
        tree.tree_.__setstate__({"max_depth": 0, "node_count": len(values), "nodes": own_nodes, "values": values})
        trees.append(tree)
    return trees
