"""The leaderboard of pipelines that predict a class."""

import numpy as np
import pandas as pd

from dem.evaluation.cross_validation import Estimate, chance
from dem.evaluation.leaderboard import Leaderboard


class ClassLeaderboard(Leaderboard):
    """Ranks by accuracy. A specimen's performance is the share of the repeats in which it was classified correctly."""

    measure = "accuracy"

    @staticmethod
    def performance_of(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return (scores.argmax(axis=2) == truth).mean(axis=0)

    def estimate(self, performance: np.ndarray) -> Estimate:
        return self.validation.accuracy(performance, self.design)

    def columns(self, name: str, estimate: Estimate) -> dict[str, float]:
        columns = super().columns(name, estimate)
        if self.design.by == "day" or self.design.revisited:
            columns["accuracy_new_day"] = estimate.value
        if (critical := np.isin(self.design.labels, self.validation.critical)).any():
            columns["critical_miss_rate"] = (critical[self.truth] & ~critical[self.scores[name].argmax(axis=2)]).mean()
        return columns

    def held_out(self, name: str) -> dict[str, np.ndarray]:
        predicted = self.scores[name].mean(axis=0).argmax(axis=1)
        return {"prediction": np.array(self.design.labels)[predicted], "share_right": self.performance[name].to_numpy()}

    @property
    def guess(self) -> dict[str, float]:
        return {"chance": self.chance}

    @property
    def chance(self) -> float:
        return chance(self.design)

    @property
    def can_tell(self) -> bool:
        """Whether a pipeline that is always right would be told from chance."""
        perfect = self.validation.accuracy(np.ones((len(self.performance), 1)), self.design)
        return self.is_evidence and perfect.low > self.chance

    def confusion(self, name: str) -> pd.DataFrame:
        """The confusion matrix, with true classes as rows: the number of specimens, averaged over the repeats."""
        predicted, names = self.scores[name].argmax(axis=2), self.design.labels
        counts = np.zeros((len(names), len(names)))
        np.add.at(counts, (self.truth, predicted), 1)
        return pd.DataFrame(counts / len(predicted), names, names)

    def sensitivity(self) -> pd.DataFrame:
        """(pipelines, classes): the share of each class that was classified correctly."""
        return self.performance[self.table.index].groupby(self.truth).mean().set_axis(self.design.labels).T

    def against(self, control: str, names: list[str]) -> pd.DataFrame:
        """How well the best of `names` tells each class from `control`, when it may choose only between the two."""
        rows, reference = [], self.design.labels.index(control)
        for code, label in enumerate(self.design.labels):
            if code != reference:
                pair, in_pair = self.design.between(code, reference), np.isin(self.truth, (code, reference))
                scores = np.stack([self.scores[name][:, in_pair] for name in names], axis=2)
                says_label = scores[..., code] > scores[..., reference]
                correct = (says_label == (self.truth[in_pair] == code)[:, None]).mean(axis=0)
                rows.append({"label": label, **vars(self.validation.accuracy(correct, pair)), "chance": chance(pair)})
        return pd.DataFrame(rows)
