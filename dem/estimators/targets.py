"""What a model predicts, and how its outputs become the columns of a prediction."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from dem.labels.numbers import Numbers
from dem.runs.settings import Settings

Columns = dict[str, np.ndarray]

CALIBRATED_FROM = 30  # held-out specimens
CONFORMAL_FROM = 19  # independent errors: the fewest that have a 95% quantile of their own


class Target(Settings):
    """What a model predicts: a class or a number. A *sample* is a group of droplets that get one joint prediction.

    Attributes:
        likeness: The correlation between the errors of one sample's droplets.
        samples: The number of held-out samples that it was estimated from; None if that is not known.
    """

    likeness: float = 1
    samples: int | None = None

    def effective_droplets(self, droplets: np.ndarray | int) -> np.ndarray:
        """The number of independent droplets that give as precise a mean as this many of one sample."""
        return np.asarray(droplets / (1 + (droplets - 1) * self.likeness))


class Classes(Target):
    """A class as the target.

    Attributes:
        temperature: The temperature of the softmax that turns scores into probabilities.
        calibrated: Whether it was fitted on enough specimens that were truly held out.
    """

    labels: list[str]
    temperature: float
    calibrated: bool

    @classmethod
    def fit(cls, labels: list[str], scores: np.ndarray, truth: np.ndarray, is_evidence: bool = True) -> "Classes":
        """Calibrate the probabilities on held-out `scores` (..., specimens, classes)."""
        calibrated = is_evidence and len(truth) >= CALIBRATED_FROM
        return cls(labels=labels, temperature=fit_temperature(scores, truth), calibrated=calibrated)

    def outputs(self, scores: np.ndarray) -> np.ndarray:
        """Turn scores into probabilities, which may be averaged over an image's specimens."""
        return probabilities(scores, self.temperature)

    def verdicts(self, chances: np.ndarray) -> Columns:
        """The first columns of a table of predictions. A row of NaN could not be measured, and gets no prediction."""
        measured = ~np.isnan(chances[:, 0])
        return {
            "prediction": np.where(measured, np.array(self.labels)[chances.argmax(axis=1)], ""),
            "confidence": np.where(measured, chances.max(axis=1), 0),
        }

    def of_samples(
        self, mean: Callable[[np.ndarray], np.ndarray], chances: np.ndarray, droplets: np.ndarray
    ) -> Columns:
        """Predict each sample. The evidence of its droplets adds up as far as they are independent.

        Args:
            mean: Averages the rows of the images into a row for each sample.
            droplets: The number of droplets in each sample.
        """
        combined = probabilities(mean(np.log(chances + 1e-300)) * self.effective_droplets(droplets)[:, None], 1)
        if self.samples:  # as in Laplace's rule, a few samples that were all right give no certainty
            combined = (combined * self.samples + 1 / len(self.labels)) / (self.samples + 1)
        return self.verdicts(combined) | self.details(combined)

    def details(self, chances: np.ndarray) -> Columns:
        """The last columns of a table of predictions: the probability of each class."""
        return {f"p_{label}": column for label, column in zip(self.labels, chances.T, strict=True)}

    def metrics(self, predictions: pd.DataFrame) -> dict[str, Any]:
        scored = predictions[predictions.label.isin(self.labels)]
        return {
            "n_unknown_labels": int((predictions.label != "").sum()) - len(scored),
            "calibrated": self.calibrated,
            "accuracy": (scored.label == scored.prediction).mean() if len(scored) else None,
        }


class Number(Target):
    """A number as the target, with a 95% conformal interval.

    Attributes:
        lowest, highest: The range of the training values.
        reach, floor, exponent: The interval reaches `reach` * max(estimate, `floor`) ** `exponent` to each side.
        calibrated: Whether the interval was fitted on enough independent errors that were truly held out.
    """

    unit: str
    lowest: float
    highest: float
    reach: float
    floor: float
    exponent: float
    calibrated: bool

    @classmethod
    def fit(cls, truth: Numbers, estimates: np.ndarray, groups: np.ndarray, is_evidence: bool = True) -> "Number":
        """Fit the interval to held-out `estimates` (repeats, specimens). Errors may grow with the estimate."""
        values, errors = truth.values, truth.values - estimates
        floor = float(values[values > 0].min()) if values.min() >= 0 and values.max() > 0 else 1.0
        sizes = np.maximum(estimates, floor)

        def mean_width(exponent: float) -> float:
            return np.abs(errors / sizes**exponent).mean() * np.exp(exponent * np.log(sizes).mean())

        exponent = min((0, 0.5, 1), key=mean_width) if values.min() >= 0 else 0
        reach, count = _conformal_reach(errors / sizes**exponent, groups)
        return cls(
            unit=truth.unit,
            lowest=values.min(),
            highest=values.max(),
            reach=reach,
            floor=floor,
            exponent=exponent,
            calibrated=is_evidence and count >= CONFORMAL_FROM,
        )

    def outputs(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def of_samples(
        self, mean: Callable[[np.ndarray], np.ndarray], outputs: np.ndarray, droplets: np.ndarray
    ) -> Columns:
        """Predict each sample by the mean of its droplets. The arguments are those of `Classes.of_samples`."""
        return self.verdicts(mean(outputs), droplets)

    def verdicts(self, outputs: np.ndarray, droplets: np.ndarray | int = 1) -> Columns:
        estimate = outputs[:, 0]
        reach = self.reach * np.maximum(estimate, self.floor) ** self.exponent
        half_width = reach / np.sqrt(self.effective_droplets(droplets))
        least = np.minimum(estimate, 0) if self.lowest >= 0 else -np.inf
        return {"prediction": estimate, "low": np.maximum(estimate - half_width, least), "high": estimate + half_width}

    def details(self, outputs: np.ndarray) -> Columns:
        interval = self.verdicts(outputs)
        return {"beyond_training": (interval["low"] > self.highest) | (interval["high"] < self.lowest)}

    def metrics(self, predictions: pd.DataFrame) -> dict[str, Any]:
        """Score the images whose label is a number in the unit of the training values."""
        truth = predictions.label.map({label: self._value(label) for label in predictions.label.unique()})
        known = truth.notna() & predictions.prediction.notna()
        truth, scored = truth[known].astype(float), predictions[known]
        errors = scored.prediction - truth
        return {
            "n_unknown_labels": int((predictions.label != "").sum()) - len(scored),
            "calibrated": self.calibrated,
            "mae": errors.abs().mean() if len(scored) else None,
            "r2": 1 - np.square(errors).mean() / truth.var(ddof=0) if truth.nunique() > 1 else None,
            "coverage": truth.between(scored.low, scored.high).mean() if len(scored) else None,
        }

    def _value(self, label: str) -> float:
        numbers = Numbers.among([label, f"1 {self.unit}".strip()]) or Numbers.among([label, "1"])
        return numbers.values[0] if numbers else np.nan


def _conformal_reach(errors: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """The size of error that 95% of new ones stay under, and how many independent errors that rests on.

    Errors of one group are alike, and count as fewer. With too few for their own quantile, Student's t widens it.
    """
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    mean_errors = errors.mean(axis=0)
    pairs = (sizes * (sizes - 1)).sum()
    shared = (np.square(np.bincount(group, mean_errors)).sum() - mean_errors @ mean_errors) / max(pairs, 1)
    likeness = np.clip(shared / max(np.square(errors).mean(), 1e-300), 0, 1)
    count = len(group) / (1 + likeness * pairs / len(group))
    highest = np.clip(0.95 * (len(group) + 1) / len(group), 0.975, 1)  # a cap, so that one odd droplet cannot set it
    reach = np.quantile(np.abs(errors), min(0.95 * (count + 1) / count, highest), method="higher")
    if count < CONFORMAL_FROM or len(sizes) < CONFORMAL_FROM:
        freedom = max(min(count, 3 * (len(sizes) - 1)) - 1, 1)  # few groups may hide how alike their errors are
        reach = max(reach, stdtrit(freedom, 0.975) * np.sqrt(np.square(errors).mean()))
    return float(reach), count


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
