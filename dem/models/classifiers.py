"""Classifiers of feature columns. All that one learns is a set of arrays, so storing it stores no code."""

from abc import abstractmethod
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, PositiveFloat, PositiveInt, SerializeAsAny

from dem.data.specimens import Specimens
from dem.models.finetuning import FineTuning
from dem.models.hardware import Hardware
from dem.runs.cache import Arrays, Cache
from dem.runs.errors import DemError
from dem.runs.settings import Registered


@dataclass(frozen=True)
class Inputs:
    """What a classifier sees of all specimens. No label has touched it."""

    values: np.ndarray
    family: np.ndarray  # of each column, from 0
    tuner: Any = None  # for a network that is fine-tuned
    owners: np.ndarray | None = None  # the specimen of each of the tuner's images


@dataclass(frozen=True)
class Examples:
    """The training specimens, by row. Each class from 0 to the highest is among `labels`."""

    rows: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    seed: int


class Classifier(Registered):
    def inputs(
        self, features: list[np.ndarray], specimens: Specimens, hardware: Hardware, cache: Cache, seed: int
    ) -> Inputs:
        widths = [block.shape[1] for block in features]
        return Inputs(np.hstack(features), np.repeat(np.arange(len(widths)), widths))

    @abstractmethod
    def fit(self, inputs: Inputs, examples: Examples) -> Arrays:
        """Learn from the rows of `examples` alone, scaling included."""

    @abstractmethod
    def scores(self, state: Arrays, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """(rows, classes), higher for likelier; a softmax at some temperature makes them probabilities."""


def standardiser(values: np.ndarray, by_range: bool = False) -> Arrays:
    """Maps columns to mean 0 and deviation 1, or to 0-1. Constant columns become 0, and missing values the mean."""
    known = np.isfinite(values)
    mean = np.where(known, values, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1).astype(values.dtype)
    filled = np.where(known, values, mean)
    spread = np.ptp(filled, axis=0) if by_range else filled.std(axis=0)
    varies = spread > 1e-6 * np.abs(mean) + 1e-12
    return {
        "fill": mean,
        "shift": filled.min(axis=0) if by_range else mean,
        "factor": varies / np.where(varies, spread, 1),
    }


def standardised(state: Arrays, values: np.ndarray) -> np.ndarray:
    return (np.where(np.isfinite(values), values, state["fill"]) - state["shift"]) * state["factor"]


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = a.astype(np.float64), b.astype(np.float64)
    return np.maximum(np.square(a).sum(axis=1)[:, None] + np.square(b).sum(axis=1) - 2 * a @ b.T, 0)


class Logistic(Classifier):
    """Logistic regression on standardised columns."""

    kind: str = "logistic"
    c: PositiveFloat = 1

    def fit(self, inputs: Inputs, examples: Examples) -> Arrays:
        from sklearn.linear_model import LogisticRegression

        values = inputs.values[examples.rows]
        state = standardiser(values)
        # The solution lies in the span of the examples, which is much smaller than a wide table.
        points = standardised(state, values).astype(np.float64)
        # Stretching it acts as scikit-learn's C, whose name differs between releases.
        basis = np.linalg.qr(points.T)[0] * np.sqrt(self.c)
        model = LogisticRegression(max_iter=2000).fit(points @ basis, examples.labels)
        weights, bias = basis @ model.coef_.T, model.intercept_
        if len(bias) == 1:
            weights, bias = weights * [-0.5, 0.5], bias * [-0.5, 0.5]
        return state | {"weights": weights, "bias": bias}

    def scores(self, state: Arrays, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        return standardised(state, inputs.values[rows]) @ state["weights"] + state["bias"]


class Ridge(Classifier):
    """Ridge regression to one-hot targets, for many columns and few examples.

    Columns are standardised and clipped, families weigh equally, and each specimen is scaled to length 1.
    """

    kind: str = "ridge"
    penalty: PositiveFloat = 0.02

    def fit(self, inputs: Inputs, examples: Examples) -> Arrays:
        state = standardiser(inputs.values[examples.rows])
        return state | self.solve(self._points(state, inputs, examples.rows), examples.labels)

    def scores(self, state: Arrays, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        return self.apply(state, self._points(state, inputs, rows))

    def solve(self, points: np.ndarray, labels: np.ndarray) -> Arrays:
        """The `weights` and `bias` for points whose columns are already scaled."""
        points, targets = _of_length_1(points), np.eye(labels.max() + 1)[labels]
        bias = targets.mean(axis=0)
        dual = np.linalg.solve(points @ points.T + self.penalty * np.eye(len(points)), targets - bias)
        return {"weights": points.T @ dual, "bias": bias}

    @staticmethod
    def apply(state: Arrays, points: np.ndarray) -> np.ndarray:
        return _of_length_1(points) @ state["weights"] + state["bias"]

    def _points(self, state: Arrays, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        family_sizes = np.bincount(inputs.family)[inputs.family]
        return standardised(state, inputs.values[rows]).clip(-5, 5) / np.sqrt(family_sizes)


def _of_length_1(points: np.ndarray) -> np.ndarray:
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)


class Nearest(Classifier):
    """The nearest neighbour, on columns scaled to 0-1.

    With `weighted`, each family is multiplied by a weight from a 0.1 grid that sums to 1, chosen by leaving out
    one training group at a time (Kim et al. 2012). Of equally good weights, the most even win.
    """

    kind: str = "nearest"
    scaled: bool = True
    weighted: bool = False

    def fit(self, inputs: Inputs, examples: Examples) -> Arrays:
        values = inputs.values[examples.rows]
        state = standardiser(values, by_range=True)
        if not self.scaled:
            state["factor"] = np.ones_like(state["factor"])
        if self.weighted:
            state["family_weights"] = _best_weights(standardised(state, values), inputs.family, examples)
            state["factor"] = state["factor"] * state["family_weights"][inputs.family]
        return state | {"points": standardised(state, values), "labels": examples.labels}

    def scores(self, state: Arrays, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        distances = np.sqrt(squared_distances(standardised(state, inputs.values[rows]), state["points"]))
        nearest = np.stack([distances[:, state["labels"] == k].min(axis=1) for k in np.unique(state["labels"])], axis=1)
        return -nearest / np.maximum(nearest.mean(axis=1, keepdims=True), 1e-12)


def _best_weights(points: np.ndarray, family: np.ndarray, examples: Examples) -> np.ndarray:
    distances = np.stack([squared_distances(*[points[:, family == k]] * 2) for k in np.unique(family)], axis=2)
    own_group = np.where(examples.groups[:, None] == examples.groups, np.inf, 0)
    if (families := distances.shape[2]) > 6:
        raise DemError(f"Weights can be searched for up to 6 families, not {families}. Name fewer in the pipeline.")
    grid = [
        np.bincount(tenths, minlength=families) / 10 for tenths in combinations_with_replacement(range(families), 10)
    ]

    def merit(weights: np.ndarray) -> tuple[float, float]:
        neighbours = (distances @ weights**2 + own_group).argmin(axis=1)
        return (examples.labels[neighbours] == examples.labels).mean(), -weights @ weights

    return max(grid, key=merit)


class Forest(Classifier):
    """scikit-learn's random forest or, with `trees` = 1, a single decision tree on all examples and columns."""

    kind: str = "forest"
    trees: PositiveInt = 200

    def fit(self, inputs: Inputs, examples: Examples) -> Arrays:
        from sklearn.ensemble import RandomForestClassifier

        single = {"bootstrap": False, "max_features": None} if self.trees == 1 else {}
        forest = RandomForestClassifier(self.trees, random_state=examples.seed, **single)
        trees = [tree.tree_ for tree in forest.fit(inputs.values[examples.rows], examples.labels).estimators_]
        roots = np.cumsum([0] + [tree.node_count for tree in trees])[:-1]
        fields = "children_left", "children_right", "feature", "threshold", "missing_go_to_left", "value"
        return {"roots": roots} | {name: np.concatenate([getattr(tree, name) for tree in trees]) for name in fields}

    def scores(self, state: Arrays, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        return np.log(self.votes(state, inputs, rows).mean(axis=1) + 0.01)

    def votes(self, state: Arrays, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """(rows, trees, classes)."""
        values, node = inputs.values[rows].astype(np.float32), np.tile(state["roots"], (len(rows), 1))
        while (inner := state["children_left"][node] >= 0).any():
            value = np.take_along_axis(values, state["feature"][node].clip(0), axis=1)
            left = np.where(np.isnan(value), state["missing_go_to_left"][node], value <= state["threshold"][node])
            child = state["roots"] + np.where(left, state["children_left"][node], state["children_right"][node])
            node = np.where(inner, np.maximum(child, node + 1), node)  # always onwards, even in a damaged file
        return state["value"][node, 0]


class FineTuned(Classifier, FineTuning):
    """A CNN that is fine-tuned on the training specimens. It reads pixels, and takes no feature family."""

    kind: str = "fine_tuned"
    size: PositiveInt = 224
    batch_size: PositiveInt = 8

    def inputs(
        self, features: list[np.ndarray], specimens: Specimens, hardware: Hardware, cache: Cache, seed: int
    ) -> Inputs:
        from dem.models.tuner import FineTuner

        tuner = FineTuner(self, specimens.pixels(self.size), hardware, cache, seed)
        embeddings = specimens.rows([tuner.embeddings])
        return Inputs(embeddings, np.zeros(embeddings.shape[1], int), tuner, specimens.crop_owners())

    def fit(self, inputs: Inputs, examples: Examples) -> Arrays:
        from dem.models.training import weights_of

        label = np.full(len(inputs.values), -1)
        label[examples.rows] = examples.labels
        crops = np.flatnonzero(label[inputs.owners] >= 0)
        return weights_of(inputs.tuner.fit(crops, label[inputs.owners][crops], label.max() + 1))

    def scores(self, state: Arrays, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        assert inputs.owners is not None
        crops = np.flatnonzero(np.isin(inputs.owners, rows))
        logits = inputs.tuner.logits(inputs.tuner.network.restored(state), crops)
        return np.array([logits[inputs.owners[crops] == row].mean(axis=0) for row in rows])


def _as_classifier(classifier: Any) -> Classifier:
    if isinstance(classifier, Classifier):
        return classifier
    return Classifier.named({"kind": classifier} if isinstance(classifier, str) else classifier)


AnyClassifier = Annotated[SerializeAsAny[Classifier], BeforeValidator(_as_classifier)]
