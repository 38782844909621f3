"""Convert dem's fitted estimators to plain values and arrays, and back, so that no library's objects are stored."""

from typing import Any

import numpy as np

from dem.estimators import classifiers, fine_tuned, regressors
from dem.estimators.trees import Trees
from dem.statistics.scaling import Scaling

# The class for each `kind` that a stored model may name.
KINDS: dict[str, Any] = {
    "logistic": classifiers.LogisticClassifier,
    "ridge": classifiers.RidgeClassifier,
    "nearest": classifiers.NearestClassifier,
    "forest": classifiers.ForestClassifier,
    "fine_tuned": fine_tuned.FineTunedClassifier,
    "outside": classifiers.ClassifierAdapter,
    "ridge_regressor": regressors.RidgeRegressor,
    "nearest_regressor": regressors.NearestRegressor,
    "forest_regressor": regressors.ForestRegressor,
    "fine_tuned_regressor": fine_tuned.FineTunedRegressor,
    "outside_regressor": regressors.RegressorAdapter,
    "scaling": Scaling,
    "trees": Trees,
}
_KIND_OF = {cls: kind for kind, cls in KINDS.items()}


def as_state(part: Any) -> Any:
    """Turn an estimator, and the objects in it, into a dict of its attributes and its `kind`."""
    if type(part) in _KIND_OF:
        return {"kind": _KIND_OF[type(part)]} | {name: as_state(value) for name, value in vars(part).items()}
    return part.item() if isinstance(part, np.generic) else part


def from_state(state: Any) -> Any:
    if not isinstance(state, dict) or "kind" not in state:
        return state
    cls = KINDS[state["kind"]]
    attributes = {name: from_state(value) for name, value in state.items() if name != "kind"}
    if issubclass(cls, Scaling | Trees):
        return cls(**attributes)
    estimator = cls.__new__(cls)
    vars(estimator).update(attributes)
    return estimator
