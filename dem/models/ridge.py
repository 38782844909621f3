"""Ridge regression of points of length 1 to one-hot targets."""

import numpy as np
from sklearn.linear_model import ridge_regression
from sklearn.preprocessing import normalize

_MOST_TO_CHOOSE_BY = 600  # rows; time grows with the cube
_CLEARLY_LESS = 0.95
_FREE_BIAS = 10  # a constant in the kernel, so large that the bias is hardly penalised


def equal_families(family: np.ndarray) -> np.ndarray:
    """The factor on each standardised column that gives all families the same weight."""
    return (1 / np.sqrt(np.bincount(family), dtype=np.float32))[family]


def solve_ridge(points: np.ndarray, labels: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """The weights and the bias. It scales `points` in place. It solves for the fewer of rows and columns."""
    targets = np.eye(labels.max() + 1)[labels]
    bias = targets.mean(axis=0)
    weights = ridge_regression(normalize(points, copy=False), targets - bias, penalty, solver="cholesky")
    return weights.reshape(len(bias), -1).T, bias


def choose_weights(
    points: np.ndarray, family: np.ndarray, labels: np.ndarray, groups: np.ndarray, choices: np.ndarray, penalty: float
) -> np.ndarray:
    """The row of `choices` (choices, families) with the least squared error when each group is left out in turn.

    The first stands unless another is clearly better: on few images, a small lead is luck.
    """
    rows = slice(None, None, -(-len(points) // _MOST_TO_CHOOSE_BY))
    blocks = np.split(points[rows], np.flatnonzero(np.diff(family)) + 1, axis=1)
    kernels = np.dstack([block @ block.T for block in blocks])
    targets = np.eye(labels.max() + 1)[labels[rows]]
    errors = [left_out_error(kernels @ weights, targets, groups[rows], penalty) for weights in choices]
    best = int(np.argmin(errors))
    return choices[best if errors[best] < _CLEARLY_LESS * errors[0] else 0]


def left_out_error(kernel: np.ndarray, targets: np.ndarray, groups: np.ndarray, penalty: float) -> float:
    """From one inverse: a group's residuals are its dual weights, through the inverse of its own block."""
    lengths = np.sqrt(kernel.diagonal()).clip(1e-12)
    inverse = np.linalg.inv(kernel / np.outer(lengths, lengths) + _FREE_BIAS + penalty * np.eye(len(kernel)))
    dual = inverse @ targets
    members = (np.flatnonzero(groups == group) for group in np.unique(groups))
    return float(sum(np.square(np.linalg.solve(inverse[np.ix_(own, own)], dual[own])).sum() for own in members))
