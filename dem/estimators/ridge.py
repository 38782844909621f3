"""Ridge regression and its leave-one-group-out error. `family` is the feature family of each column, from 0."""

import math

import numpy as np
from sklearn.linear_model import ridge_regression
from sklearn.preprocessing import normalize

_MOST_ROWS = 600  # that the families' weights are judged on; the time grows with their cube
_CLEARLY_LESS = 0.95  # the share of the first choice's error that another must stay under
_FREE_BIAS = 10  # a constant in the kernel, so large that the bias is hardly penalised


def equal_families(family: np.ndarray) -> np.ndarray:
    """The factor on each standardised column that gives all families the same weight."""
    return (1 / np.sqrt(np.bincount(family), dtype=np.float32))[family]


def by_family(values: np.ndarray, family: np.ndarray) -> list[np.ndarray]:
    """A view of each family's columns."""
    return np.split(values, np.flatnonzero(np.diff(family)) + 1, axis=1)


def family_kernels(points: np.ndarray, family: np.ndarray) -> np.ndarray:
    """(rows, rows, families): the inner products within each family."""
    return np.dstack([block @ block.T for block in by_family(points, family)])


def solve_ridge(points: np.ndarray, labels: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """The weights and the bias of a ridge regression to one-hot labels. It scales `points` to length 1 in place."""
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
    rows = slice(None, None, math.ceil(len(points) / _MOST_ROWS))
    kernels = family_kernels(points[rows], family)
    targets = np.eye(labels.max() + 1)[labels[rows]]
    errors = [left_out_error(kernels @ weights, targets, groups[rows], penalty) for weights in choices]
    best = int(np.argmin(errors))
    return choices[best if errors[best] < _CLEARLY_LESS * errors[0] else 0]


def left_out_error(kernel: np.ndarray, targets: np.ndarray, groups: np.ndarray, penalty: float) -> float:
    """The sum of the squared `left_out_residuals`, with each point scaled to length 1."""
    lengths = np.sqrt(kernel.diagonal()).clip(1e-12)
    return float(np.square(left_out_residuals(kernel / np.outer(lengths, lengths), targets, groups, penalty)).sum())


def left_out_residuals(kernel: np.ndarray, targets: np.ndarray, groups: np.ndarray, penalty: float) -> np.ndarray:
    """The residuals of `targets` (rows, columns) when each group is left out in turn.

    Nothing is refitted. With H the inverse of the penalised kernel, a group g has the residuals inv(H[g, g]) (H y)[g].
    """
    inverse = np.linalg.inv(kernel + _FREE_BIAS + penalty * np.eye(len(kernel)))
    dual, residuals = inverse @ targets, np.empty(targets.shape)
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    by_group = np.argsort(group, kind="stable")
    for size in np.unique(sizes):  # groups of one size are solved in one call
        members = by_group[sizes[group[by_group]] == size].reshape(-1, size)
        residuals[members] = np.linalg.solve(inverse[members[:, :, None], members[:, None]], dual[members])
    return residuals
