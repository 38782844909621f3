"""What the folds say of each pipeline."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dem.evaluation.design import Design
from dem.evaluation.validation import CrossValidation, Fold, gather
from dem.runs.cache import Arrays


@dataclass(frozen=True)
class Trial:
    """A pipeline on all folds."""

    features: str
    classifier: str
    results: list[Arrays]
    by_day: list[Arrays]
    feature_seconds: float

    @property
    def name(self) -> str:
        return f"{self.features}/{self.classifier}"


@dataclass(frozen=True)
class Leaderboard:
    """All pipelines, side by side.

    Attributes:
        table: A row a pipeline, the best first, indexed by name.
        scores: For each pipeline, (repeats, specimens, classes).
        chance: The accuracy of always naming the largest class.
    """

    table: pd.DataFrame
    pairs: pd.DataFrame
    scores: dict[str, np.ndarray]
    labels: np.ndarray
    design: Design
    chance: float
    by_trees: dict[str, np.ndarray]
    family_weights: dict[str, np.ndarray]

    @classmethod
    def of(
        cls,
        trials: list[Trial],
        folds: list[Fold],
        day_folds: list[Fold],
        design: Design,
        validation: CrossValidation,
    ) -> "Leaderboard":
        labels = design.label[design.unit]
        critical = np.isin(design.labels, validation.critical)
        scores = {trial.name: gather(folds, trial.results, "scores") for trial in trials}
        correct, rows, by_trees, weights = {}, {}, {}, {}
        for trial in trials:
            predicted = scores[trial.name].argmax(axis=2)
            correct[trial.name] = (predicted == labels).mean(axis=0)
            accuracy, low, high = validation.accuracy(correct[trial.name], design)
            row: dict[str, object] = {"features": trial.features, "classifier": trial.classifier}
            row |= {"accuracy": accuracy, "accuracy_low": low, "accuracy_high": high}
            if day_folds:
                row["accuracy_new_day"] = (gather(day_folds, trial.by_day, "scores").argmax(axis=2) == labels).mean()
            if critical.any():
                row["critical_miss_rate"] = (critical[labels] & ~critical[predicted]).mean()
            row["seconds"] = trial.feature_seconds + np.mean([result["seconds"] for result in trial.results])
            rows[trial.name] = row
            if "by_trees" in trial.results[0] and trial.results[0]["by_trees"].shape[1] > 1:
                by_trees[trial.name] = (gather(folds, trial.results, "by_trees") == labels[:, None]).mean(axis=(0, 1))
            if "family_weights" in trial.results[0]:
                weights[trial.name] = np.mean([result["family_weights"] for result in trial.results], axis=0)
        table = pd.DataFrame.from_dict(rows, orient="index").sort_values("accuracy", ascending=False, kind="stable")
        pairs = validation.paired_tests({name: correct[name] for name in table.index}, design.together)
        return cls(table, pairs, scores, labels, design, np.bincount(labels).max() / len(labels), by_trees, weights)

    def confusion(self, name: str) -> pd.DataFrame:
        """True classes down and predicted ones across, added up over the repeats."""
        predicted, names = self.scores[name].argmax(axis=2), self.design.labels
        counts = np.zeros((len(names), len(names)), int)
        np.add.at(counts, (self.labels, predicted), 1)
        return pd.DataFrame(counts, names, names)

    def sensitivity(self) -> pd.DataFrame:
        """A row a pipeline and a column a class."""
        counts = {name: self.confusion(name) for name in self.table.index}
        return pd.DataFrame({name: np.diag(table) / table.sum(axis=1) for name, table in counts.items()}).T

    def against(self, control: str, name: str, validation: CrossValidation) -> pd.DataFrame:
        """How well the pipeline `name` tells each class from `control`, when it may choose only between the two."""
        rows, reference = [], self.design.labels.index(control)
        for code, label in enumerate(self.design.labels):
            if code != reference:
                says_label = self.scores[name][..., code] > self.scores[name][..., reference]
                pair = self.design.between(code, reference)
                accuracy, low, high = validation.accuracy((says_label == (self.labels == code)).mean(axis=0), pair)
                chance = np.bincount(self.labels[pair.images]).max() / len(pair.images)
                rows.append({"label": label, "accuracy": accuracy, "low": low, "high": high, "chance": chance})
        return pd.DataFrame(rows)
