"""A user's fitted estimator as a skops file, which holds no code.

It does hold scikit-learn's private state. Where later releases have changed that, it is brought up to date.
"""

import inspect
import io
import json
import warnings
import zipfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.tree import DecisionTreeRegressor

from dem.estimators.trees import LEAF, Trees
from dem.runs.lazy_config import import_path, locate

Node = dict[str, Any]  # of the file's schema

_SCHEMA = "schema.json"
# Classes that scikit-learn has removed, and the classes that predict from the same attributes.
_SUCCESSORS = {
    "PassiveAggressiveClassifier": "SGDClassifier",
    "PassiveAggressiveRegressor": "SGDRegressor",
}
# The attributes that later releases added to a class and its subclasses, computed from the older state.
_NEW_ATTRIBUTES: dict[str, Callable[[Any], dict[str, Any]]] = {
    "BaseDecisionTree": lambda _: {"is_categorical_": None, "_preprocessor": None},
    "BaseForest": lambda _: {"is_categorical_": None, "_preprocessor": None},
    "SimpleImputer": lambda imputer: {"_fill_dtype": imputer.statistics_.dtype},
    "SplineTransformer": lambda splines: {"_unique_knot_mask": np.zeros(splines.n_features_in_, bool)},
    "_RidgeClassifierMixin": lambda ridge: {"classes_": ridge._label_binarizer.classes_},
}


class Outdated(Exception):
    """The installed libraries cannot build what the file describes."""


def dumps(estimator: Any) -> bytes:
    import skops.io  # it imports all of scikit-learn, which only a user's estimator needs

    return skops.io.dumps(estimator)


def types_in(content: bytes) -> list[str]:
    """The import paths that the file names, other than those which skops vouches for."""
    import skops.io

    named = skops.io.get_untrusted_types(data=_up_to_date(content))
    return [path for path in named if path != import_path(build_tree)]


def loads(content: bytes) -> Any:
    """Load the estimator. This imports all that `types_in` lists, so the caller must trust those."""
    import skops.io

    named = types_in(content)
    for path in named:
        if not path.startswith("sklearn."):
            locate(path)  # for its message, if a user's module is missing
    try:
        # The caller compares the answers with the stored ones, which says more than the version does.
        with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
            estimator = skops.io.loads(_up_to_date(content), trusted=[*named, import_path(build_tree)])
    except (ImportError, AttributeError, TypeError, KeyError) as error:
        raise Outdated from error
    for part in _estimators_in(estimator):
        _add_new_attributes(part)
    return estimator


def build_tree(arguments: tuple[Any, ...], state: dict[str, Any]) -> Any:
    """Build a stored tree in the installed release. Fields that it lacks are copied from a newly fitted example."""
    stored_nodes, columns = state["nodes"], arguments[0]
    example = DecisionTreeRegressor().fit(np.eye(2, columns), [0, 1]).tree_
    tree_class, example_arguments, example_state = example.__reduce__()
    nodes = np.zeros(len(stored_nodes), example_state["nodes"].dtype)
    nodes[:] = example_state["nodes"][(stored_nodes["left_child"] == LEAF).astype(int)]  # its root, or a leaf
    for field in set(stored_nodes.dtype.names) & set(example_state["nodes"].dtype.names):
        nodes[field] = stored_nodes[field]
    tree = tree_class(*arguments, *example_arguments[len(arguments) :])
    tree.__setstate__(state | {"nodes": nodes})
    Trees.of([tree]).check(columns)
    return tree


def read_schema(content: bytes) -> Node:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return json.loads(archive.read(_SCHEMA))


def with_schema(content: bytes, schema: Node) -> bytes:
    """A copy of the file with another schema, and the same arrays."""
    changed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(changed, "w") as target:
        for name in source.namelist():
            target.writestr(name, json.dumps(schema) if name == _SCHEMA else source.read(name))
    return changed.getvalue()


def _up_to_date(content: bytes) -> bytes:
    """Rewrite the file's schema, so that trees are made by `build_tree` and removed classes by their successors."""
    schema = read_schema(content)
    for node in list(_nodes_in(schema)):
        if node["__loader__"] == "TreeNode":
            parts = [node.pop("__reduce__")["args"], node["content"]]
            node["content"] = {"__class__": "tuple", "__module__": "builtins", "__loader__": "TupleNode"}
            node["content"]["content"] = parts
            node.update(__module__=__name__, __class__=build_tree.__name__, __loader__="ConstructorFromReduceNode")
        elif node.get("__module__") == "sklearn.linear_model._passive_aggressive":
            node.update(__module__="sklearn.linear_model", __class__=_SUCCESSORS[node["__class__"]])
        elif node.get("__module__") == "_loss":  # scikit-learn 1.6 gave this module no full name
            node["__module__"] = "sklearn._loss._loss"
    return with_schema(content, schema)


def _nodes_in(value: Any) -> Iterator[Node]:
    if isinstance(value, dict):
        if isinstance(value.get("__loader__"), str):
            yield value
        value = list(value.values())
    for part in value if isinstance(value, list) else ():
        yield from _nodes_in(part)


def _estimators_in(value: Any) -> Iterator[Any]:
    if hasattr(value, "get_params") and not inspect.isclass(value):
        yield value
        value = list(vars(value).values())
    elif getattr(value, "dtype", None) == "object":
        value = value.ravel().tolist()
    for part in value if isinstance(value, list | tuple) else ():
        yield from _estimators_in(part)


def _add_new_attributes(estimator: Any) -> None:
    """Add what an older state lacks: the defaults of new arguments and, if it is fitted, `_NEW_ATTRIBUTES`."""
    if not type(estimator).__module__.startswith("sklearn."):
        return
    attributes = {name: argument.default for name, argument in inspect.signature(type(estimator)).parameters.items()}
    if "n_features_in_" in vars(estimator):
        for parent in type(estimator).__mro__:
            attributes |= _NEW_ATTRIBUTES[parent.__name__](estimator) if parent.__name__ in _NEW_ATTRIBUTES else {}
    for name, value in attributes.items():
        vars(estimator).setdefault(name, value)
