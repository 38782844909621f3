"""What a model predicts, and how its outputs become the columns of a prediction."""

from typing import Any

import numpy as np
import pandas as pd

from dem.runs.settings import Settings

CALIBRATED_FROM = 30  # held-out specimens


class Classes(Settings):
    """A class as the target.

    Attributes:
        temperature: Of the softmax that makes scores probabilities.
        calibrated: It rests on enough specimens that were truly held out.
    """

    labels: list[str]
    temperature: float
    calibrated: bool

    @classmethod
    def fit(cls, labels: list[str], scores: np.ndarray, truth: np.ndarray, is_evidence: bool = True) -> "Classes":
        """From held-out `scores` (..., specimens, classes)."""
        calibrated = is_evidence and len(truth) >= CALIBRATED_FROM
        return cls(labels=labels, temperature=fit_temperature(scores, truth), calibrated=calibrated)

    def outputs(self, scores: np.ndarray) -> np.ndarray:
        """What may be averaged over an image's specimens: the probabilities."""
        return probabilities(scores, self.temperature)

    def verdicts(self, chances: np.ndarray) -> dict[str, np.ndarray]:
        """The leading columns. A row of NaN could not be measured, and gets no prediction."""
        measured = ~np.isnan(chances[:, 0])
        return {
            "prediction": np.where(measured, np.array(self.labels)[chances.argmax(axis=1)], ""),
            "confidence": np.where(measured, chances.max(axis=1), 0),
        }

    def details(self, chances: np.ndarray) -> dict[str, np.ndarray]:
        """The last columns."""
        return {f"p_{label}": column for label, column in zip(self.labels, chances.T, strict=True)}

    def metrics(self, predictions: pd.DataFrame) -> dict[str, Any]:
        scored = predictions[predictions.label.isin(self.labels)]
        return {
            "n_unknown_labels": int((predictions.label != "").sum()) - len(scored),
            "calibrated": self.calibrated,
            "accuracy": (scored.label == scored.prediction).mean() if len(scored) else None,
        }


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
