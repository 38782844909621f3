"""The cross-validated scores of all pipelines, ranked and compared."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from dem.evaluation.cross_validation import CrossValidation, Estimate, Splits, gather
from dem.runs.cache import Arrays
from dem.statistics.design import Design


@dataclass(frozen=True)
class Trial:
    """The `results` of one pipeline on each fold, and the time spent computing its features."""

    features: str
    classifier: str
    results: list[Arrays]
    feature_seconds: float

    @property
    def name(self) -> str:
        return f"{self.features}/{self.classifier}"


@dataclass(frozen=True)
class Leaderboard(ABC):
    """All pipelines, side by side. A subclass says how the predictions of classes, or of a number, are rated.

    Attributes:
        scores: The held-out outputs of each pipeline, as (repeats, specimens of the design, outputs).
        performance: (specimens, pipelines): how good each prediction was, over the repeats. More is better.
        pairs: The lead in mean performance of each pipeline over each one below it, with its paired test.
        by_trees: For each forest, its accuracy with its first 1, 2, 3 and more trees.
        family_weights: For each pipeline that weighs the feature families, their mean weights over the folds.
        table: A row for each pipeline, the best first, indexed by name.
    """

    measure: ClassVar[str]  # the name of the main column

    splits: Splits
    validation: CrossValidation
    scores: dict[str, np.ndarray]
    performance: pd.DataFrame
    pairs: pd.DataFrame
    by_trees: dict[str, np.ndarray]
    family_weights: dict[str, np.ndarray]
    table: pd.DataFrame = field(default_factory=pd.DataFrame)

    @classmethod
    def of(cls, trials: list[Trial], splits: Splits, validation: CrossValidation) -> Self:
        design, folds, truth = splits.design, splits.folds, splits.truth[splits.design.images]
        scores = {trial.name: gather(folds, trial.results, "scores") for trial in trials}
        performance = pd.DataFrame({name: cls.performance_of(values, truth) for name, values in scores.items()})
        ranked = performance.mean().round(12).sort_values(ascending=False, kind="stable").index
        by_trees, weights = {}, {}
        for trial in trials:
            if "by_trees" in trial.results[0] and trial.results[0]["by_trees"].shape[1] > 1:
                by_trees[trial.name] = (gather(folds, trial.results, "by_trees") == truth[:, None]).mean(axis=(0, 1))
            if "family_weights" in trial.results[0]:
                weights[trial.name] = np.mean([result["family_weights"] for result in trial.results], axis=0)
        pairs = validation.paired_tests(performance[ranked], design)
        leaderboard = cls(splits, validation, scores, performance, pairs, by_trees, weights)
        table = pd.DataFrame.from_dict({trial.name: leaderboard._row(trial) for trial in trials}, "index").loc[ranked]
        if not splits.is_evidence:
            table[[f"{cls.measure}_low", f"{cls.measure}_high"]] = pairs[["p", "p_holm"]] = np.nan
        return replace(leaderboard, table=table)

    def _row(self, trial: Trial) -> dict[str, object]:
        seconds = trial.feature_seconds + np.mean([result["seconds"] for result in trial.results])
        columns = self.columns(trial.name, self.estimate(self.performance[[trial.name]].to_numpy()))
        return {"features": trial.features, "classifier": trial.classifier, **columns, "seconds": seconds}

    @staticmethod
    @abstractmethod
    def performance_of(scores: np.ndarray, truth: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def estimate(self, performance: np.ndarray) -> Estimate:
        """The `measure` to expect on new data of the best column of `performance`."""

    @abstractmethod
    def held_out(self, name: str) -> dict[str, np.ndarray]:
        """The columns that show a pipeline's held-out prediction for each specimen."""

    @property
    @abstractmethod
    def guess(self) -> dict[str, float]:
        """The score of guessing without the images, under its name as a metric."""

    def columns(self, name: str, estimate: Estimate) -> dict[str, float]:
        """The scores of a pipeline, by their names in `table`."""
        return {
            self.measure: estimate.value,
            f"{self.measure}_low": estimate.low,
            f"{self.measure}_high": estimate.high,
        }

    def best_of(self, names: list[str]) -> Estimate:
        """The `measure` to expect on new data of whichever of these pipelines scores best."""
        return (
            self.estimate(self.performance[names].to_numpy()) if self.is_evidence else Estimate(np.nan, np.nan, np.nan)
        )

    @property
    def design(self) -> Design:
        return self.splits.design

    @property
    def is_evidence(self) -> bool:
        return self.splits.is_evidence

    @property
    def truth(self) -> np.ndarray:
        return self.splits.truth[self.design.images]

    @property
    def folds(self) -> int:
        """The number of folds in one repeat."""
        return sum(fold.repeat == 0 for fold in self.splits.folds)

    @property
    def repeats(self) -> int:
        return self.splits.folds[-1].repeat + 1

    def renamed(self, names: dict[str, str]) -> Self:
        """A copy in which the pipelines have other `names`."""
        table, pairs = self.table.rename(index=names), self.pairs.copy()
        pairs[["a", "b"]] = pairs[["a", "b"]].map(names.get)
        by_name: dict[str, Any] = {
            kind: {names[name]: value for name, value in getattr(self, kind).items()}
            for kind in ("scores", "by_trees", "family_weights")
        }
        return replace(self, table=table, pairs=pairs, performance=self.performance.rename(columns=names), **by_name)
