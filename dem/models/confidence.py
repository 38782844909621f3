"""How far to trust a prediction: calibrated probabilities."""

import numpy as np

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
