"""How far to trust a prediction: calibrated probabilities, and a flag for what is unlike the training set."""

import numpy as np

from dem.models.classifiers import squared_distances, standardised, standardiser
from dem.runs.cache import Arrays

CALIBRATED_FROM = 30  # held-out specimens


def fit_temperature(scores: np.ndarray, labels: np.ndarray) -> float:
    """The temperature at which held-out `scores` (..., specimens, classes) are the likeliest.

    Targets are smoothed as by Platt, so that a few specimens that are all right do not give certainty.
    """
    count, classes = scores.shape[-2:]
    targets = (np.eye(classes)[labels] * count + 1) / (count + classes)
    candidates = np.geomspace(1e-3, 1e3, 241) * max(scores.std(axis=-1).mean(), 1e-9)
    return float(max(candidates, key=lambda t: (targets * np.log(probabilities(scores, t) + 1e-300)).sum()))


def probabilities(scores: np.ndarray, temperature: float) -> np.ndarray:
    odds = np.exp((scores - scores.max(axis=-1, keepdims=True)) / temperature)
    return odds / odds.sum(axis=-1, keepdims=True)


def fit_novelty(values: np.ndarray, groups: np.ndarray) -> Arrays:
    """The training points, and a limit half as far again as 95% of them lie from the nearest in another group."""
    state = standardiser(values)
    points = standardised(state, values).astype(np.float32)
    others = groups[:, None] != groups if len(set(groups)) > 1 else ~np.eye(len(groups), dtype=bool)
    nearest = np.sqrt(np.where(others, squared_distances(points, points), np.inf).min(axis=1))
    return state | {"points": points, "limit": np.array(max(1.5 * np.quantile(nearest, 0.95), 1e-6))}


def novelty(state: Arrays, values: np.ndarray) -> np.ndarray:
    """The distance to the nearest training point, over the limit: above 1 is unlike the training set."""
    return np.sqrt(squared_distances(standardised(state, values), state["points"]).min(axis=1)) / state["limit"]
