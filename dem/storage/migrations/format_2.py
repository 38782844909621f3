"""Format 2 held the whole estimator in its skops file, with scikit-learn's objects inside ours.

The file is read here as plain data, so that no release of scikit-learn has a say in it.
"""

import io
import json
import zipfile
from types import SimpleNamespace
from typing import Any

import numpy as np

from dem.estimators.trees import Trees
from dem.storage.estimator_state import KINDS, as_state
from dem.storage.skops_file import Node, read_schema, with_schema

_KIND_OF_CLASS = {own_class.__name__: kind for kind, own_class in KINDS.items()}
_KIND_OF_CLASS |= {"OutsideClassifier": "outside", "OutsideRegressor": "outside_regressor"}
_NOT_FITTED = "class", "estimator", "estimator_", "estimators_"


def estimator_from_format_2(content: bytes) -> tuple[dict[str, Any], bytes | None]:
    """What `store_estimator` gives today."""
    schema = read_schema(content)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        stored = _plain(schema, archive)
    state = _state(stored)
    if "estimator_" not in stored:
        return state, None
    inner = stored["estimator_"] or {"class": "a user's own"}
    # Two of our regressors were scikit-learn's, wrapped like a user's.
    if inner["class"] == "RandomForestRegressor":
        return {"kind": "forest_regressor", "scaler_": state["scaler_"], "trees_": _trees(inner)}, None
    takes_the_nearest = inner.get("n_neighbors") == 1 and inner.get("effective_metric_") == "euclidean"
    if inner["class"] == "KNeighborsRegressor" and takes_the_nearest:
        neighbours = {"points_": inner["_fit_X"], "values_": inner["_y"]}
        return {"kind": "nearest_regressor", "scaler_": state["scaler_"], **neighbours}, None
    header = {name: schema[name] for name in ("protocol", "_skops_version")}
    users_file = with_schema(content, schema["content"]["content"]["estimator_"] | header)
    return state | {"release_": inner.get("_sklearn_version", "at the time")}, users_file


def _plain(node: Node, archive: zipfile.ZipFile) -> Any:
    """An object becomes a dict of its attributes, with its `class`. What none of ours holds becomes None."""
    match node["__loader__"]:
        case "JsonNode":
            return json.loads(node["content"])
        case "NdArrayNode" if node["type"] == "numpy":
            array = np.load(io.BytesIO(archive.read(node["file"])))
            return array if node["__class__"] == "ndarray" else array.item()
        case "ListNode" | "TupleNode":
            return [_plain(part, archive) for part in node["content"]]
        case "DictNode":
            return {name: _plain(part, archive) for name, part in node["content"].items()}
        case "ObjectNode" | "TreeNode":
            attributes = _plain(node["content"], archive) if "content" in node else None
            if node["__module__"].startswith(("dem.", "sklearn.")) and isinstance(attributes, dict):
                return attributes | {"class": node["__class__"]}
    return None


def _state(stored: dict[str, Any]) -> dict[str, Any]:
    state = {name: value for name, value in stored.items() if name not in _NOT_FITTED}
    if "scaler_" in stored:
        state["scaler_"] = _scaling(stored["scaler_"])
    if "estimators_" in stored:
        state["trees_"] = _trees(stored)
    if "classifier_" in stored:
        state["classifier_"] = _state(stored["classifier_"])
    return state | {"kind": _KIND_OF_CLASS[stored["class"]]}


def _scaling(scaler: dict[str, Any]) -> dict[str, Any]:
    match scaler["class"]:
        case "Standardiser":
            mean, shift, scale = scaler["mean_"], scaler["mean_"], scaler["scale_"]
        case "SimpleImputer":
            mean = np.nan_to_num(scaler["statistics_"])
            shift, scale = np.zeros_like(mean), np.ones_like(mean)
        case _:
            (_, imputer), (_, to_range) = scaler["steps"]
            mean, shift, scale = np.nan_to_num(imputer["statistics_"]), to_range["data_min_"], 1 / to_range["scale_"]
    return {"kind": "scaling", "mean": mean, "shift": shift, "scale": scale}


def _trees(forest: dict[str, Any]) -> dict[str, Any]:
    trees = []
    for estimator in forest["estimators_"]:
        nodes = estimator["tree_"]["nodes"]
        splits = {name: nodes[name] for name in ("feature", "threshold", "missing_go_to_left")}
        children = {"children_left": nodes["left_child"], "children_right": nodes["right_child"]}
        trees.append(SimpleNamespace(**splits, **children, value=estimator["tree_"]["values"]))
    return as_state(Trees.of(trees))
