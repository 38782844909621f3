"""What the folds say of each pipeline."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dem.evaluation.design import Design
from dem.evaluation.validation import CrossValidation, Estimate, Splits, chance, gather
from dem.runs.cache import Arrays


@dataclass(frozen=True)
class Trial:
    """A pipeline on all folds."""

    features: str
    classifier: str
    results: list[Arrays]
    feature_seconds: float

    @property
    def name(self) -> str:
        return f"{self.features}/{self.classifier}"


@dataclass(frozen=True)
class Leaderboard:
    """All pipelines, side by side.

    Attributes:
        table: A row a pipeline, the best first, indexed by name.
        scores: For each pipeline, (repeats, specimens of the design, classes).
        correct: A row for each of those specimens and a column a pipeline: the share of right answers.
        is_evidence: False if the folds had to cut through days. They then give no interval and no p-value.
    """

    table: pd.DataFrame
    pairs: pd.DataFrame
    scores: dict[str, np.ndarray]
    correct: pd.DataFrame
    design: Design
    validation: CrossValidation
    folds: int  # in a repeat
    is_evidence: bool
    by_trees: dict[str, np.ndarray]
    family_weights: dict[str, np.ndarray]

    @classmethod
    def of(cls, trials: list[Trial], splits: Splits, validation: CrossValidation) -> "Leaderboard":
        design, folds, is_evidence = splits.design, splits.folds, splits.is_evidence
        labels = design.label[design.unit]
        critical = np.isin(design.labels, validation.critical)
        scores = {trial.name: gather(folds, trial.results, "scores") for trial in trials}
        correct = pd.DataFrame({name: (some.argmax(axis=2) == labels).mean(axis=0) for name, some in scores.items()})
        rows, by_trees, weights = {}, {}, {}
        for trial in trials:
            estimate = validation.accuracy(correct[[trial.name]].to_numpy(), design)
            row: dict[str, object] = {"features": trial.features, "classifier": trial.classifier}
            row |= {"accuracy": estimate.accuracy, "accuracy_low": estimate.low, "accuracy_high": estimate.high}
            if design.by == "day" or design.revisited:
                row["accuracy_new_day"] = estimate.accuracy
            if critical.any():
                row["critical_miss_rate"] = (critical[labels] & ~critical[scores[trial.name].argmax(axis=2)]).mean()
            row["seconds"] = trial.feature_seconds + np.mean([result["seconds"] for result in trial.results])
            rows[trial.name] = row
            if "by_trees" in trial.results[0] and trial.results[0]["by_trees"].shape[1] > 1:
                by_trees[trial.name] = (gather(folds, trial.results, "by_trees") == labels[:, None]).mean(axis=(0, 1))
            if "family_weights" in trial.results[0]:
                weights[trial.name] = np.mean([result["family_weights"] for result in trial.results], axis=0)
        table = pd.DataFrame.from_dict(rows, orient="index").sort_values("accuracy", ascending=False, kind="stable")
        pairs = validation.paired_tests(correct[table.index], design)
        if not is_evidence:
            table[["accuracy_low", "accuracy_high"]] = pairs[["p", "p_holm"]] = np.nan
        count = sum(fold.repeat == 0 for fold in folds)
        return cls(table, pairs, scores, correct, design, validation, count, is_evidence, by_trees, weights)

    def renamed(self, names: dict[str, str]) -> "Leaderboard":
        """With other `names` for the pipelines."""
        table, pairs = self.table.rename(index=names), self.pairs.copy()
        table["features"] = table.index.str.rpartition("/").get_level_values(0)
        pairs[["a", "b"]] = pairs[["a", "b"]].map(names.get)
        by_name: dict[str, Any] = {
            field: {names[name]: value for name, value in getattr(self, field).items()}
            for field in ("scores", "by_trees", "family_weights")
        }
        return replace(self, table=table, pairs=pairs, correct=self.correct.rename(columns=names), **by_name)

    @property
    def labels(self) -> np.ndarray:
        return self.design.label[self.design.unit]

    @property
    def repeats(self) -> int:
        return len(next(iter(self.scores.values())))

    @property
    def chance(self) -> float:
        return chance(self.design)

    def best_of(self, names: list[str]) -> Estimate:
        """The accuracy to expect of whichever of these pipelines scores best."""
        if not self.is_evidence:
            return Estimate(np.nan, np.nan, np.nan)
        return self.validation.accuracy(self.correct[names].to_numpy(), self.design)

    @property
    def can_tell(self) -> bool:
        """Whether a pipeline that is always right would be told from chance."""
        perfect = self.validation.accuracy(np.ones((len(self.correct), 1)), self.design)
        return self.is_evidence and perfect.low > self.chance

    def confusion(self, name: str) -> pd.DataFrame:
        """True classes down and predicted ones across: the number of specimens, on average over the repeats."""
        predicted, names = self.scores[name].argmax(axis=2), self.design.labels
        counts = np.zeros((len(names), len(names)))
        np.add.at(counts, (self.labels, predicted), 1)
        return pd.DataFrame(counts / len(predicted), names, names)

    def sensitivity(self) -> pd.DataFrame:
        """A row a pipeline and a column a class."""
        return self.correct[self.table.index].groupby(self.labels).mean().set_axis(self.design.labels).T

    def against(self, control: str, names: list[str]) -> pd.DataFrame:
        """How well the best of `names` tells each class from `control`, when it may choose only between the two."""
        rows, reference = [], self.design.labels.index(control)
        for code, label in enumerate(self.design.labels):
            if code != reference:
                pair, among = self.design.between(code, reference), np.isin(self.labels, (code, reference))
                scores = np.stack([self.scores[name][:, among] for name in names], axis=2)
                says_label = scores[..., code] > scores[..., reference]
                correct = (says_label == (self.labels[among] == code)[:, None]).mean(axis=0)
                rows.append({"label": label, **vars(self.validation.accuracy(correct, pair)), "chance": chance(pair)})
        return pd.DataFrame(rows)
