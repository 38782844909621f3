"""Whether a specimen is unlike every class that a model was trained on."""

import numpy as np
from scipy.special import stdtrit

from dem.data.splits import hold_out
from dem.models.classifiers import Inputs, Ridge, squared_distances, standardised, standardiser
from dem.runs.cache import Arrays

_MOST_POINTS = 2000  # time and memory grow with the square


def fit_novelty(inputs: Inputs, labels: np.ndarray, groups: np.ndarray, seed: int) -> Arrays:
    """Learn two signs of a stranger, and a limit that few held-out specimens pass.

    A ridge classifier gives a stranger no clear class, and it lies far from the class that it is given. An unknown
    class that lies between two known ones shows only the first sign, and one far beyond a known class the second.
    """
    rng = np.random.default_rng(seed)
    rows = _even_sample(labels, rng)
    values, labels, alone = inputs.values[rows], labels[rows], np.arange(len(rows))
    masks = (
        hold_out(labels, groups[rows], 0.2, rng, first_has_all=False)
        or hold_out(labels, alone, 0.2, rng, first_has_all=False)
        or [alone % 2 == 0, alone % 2 == 1]
    )
    signs = np.vstack([_signs(_fit(values[~mask], inputs.family, labels[~mask]), values[mask]) for mask in masks])
    mix = 1 / np.maximum(signs.std(axis=0), 0.01)
    return _fit(values, inputs.family, labels) | {"mix": mix / _limit(signs @ mix)}


def novelty(state: Arrays, values: np.ndarray) -> np.ndarray:
    """Above 1 is unlike the training set."""
    return _signs(state, values) @ state["mix"]


def _limit(held_out: np.ndarray) -> float:
    """The 97.5% prediction limit of a log-normal distribution, which about 5% of new specimens pass.

    A quantile of a few dozen specimens would be set by the one spoilt photograph among them. So the highest tenth is
    capped first. The limit is never under the 92% quantile, whatever the distribution.
    """
    logarithms, count = np.log(held_out + 1e-6), len(held_out)
    capped = np.minimum(logarithms, np.quantile(logarithms, 0.9))
    reach = stdtrit(count - 1, 0.975) * np.sqrt(1 + 1 / count)
    return float(np.exp(max(capped.mean() + reach * capped.std(ddof=1), np.quantile(logarithms, 0.92))))


def _even_sample(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if len(labels) <= _MOST_POINTS:
        return np.arange(len(labels))
    members = [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    return np.concatenate([some[: max(_MOST_POINTS // len(members), 2)] for some in members])


def _fit(values: np.ndarray, family: np.ndarray, labels: np.ndarray) -> Arrays:
    weight = 1 / np.sqrt(np.bincount(family))[family]
    state = standardiser(values)
    state |= {"factor": state["factor"] * weight, "reach": 5 * weight}
    points, labels = _points(state, values), np.unique(labels, return_inverse=True)[1]
    to_others = squared_distances(points, points) + np.diag(np.full(len(points), np.inf))
    nearest = np.nan_to_num(np.sqrt(to_others.min(axis=1)), posinf=1)
    radii = np.array([np.median(nearest[labels == label]) for label in np.unique(labels)])
    state |= {"points": points, "labels": labels, "radii": radii.clip(1e-3)}
    return state | Ridge().solve(points, labels)


def _signs(state: Arrays, values: np.ndarray) -> np.ndarray:
    """(specimens, 2): how far the scores are from naming one class, and how far its nearest member lies."""
    points = _points(state, values)
    scores = Ridge.apply(state, points)
    named = scores.argmax(axis=1)
    doubt = np.linalg.norm(scores - np.eye(scores.shape[1])[named], axis=1)
    distances = np.where(state["labels"] == named[:, None], squared_distances(points, state["points"]), np.inf)
    return np.column_stack([doubt, np.sqrt(distances.min(axis=1)) / state["radii"][named]])


def _points(state: Arrays, values: np.ndarray) -> np.ndarray:
    return standardised(state, values).clip(-state["reach"], state["reach"]).astype(np.float32)
