"""The work of the classification study."""

from typing import TYPE_CHECKING

from dem.data.specimens import Specimens
from dem.estimators.targets import Number
from dem.evaluation.class_leaderboard import ClassLeaderboard
from dem.evaluation.cross_validation import Splits
from dem.evaluation.number_leaderboard import NumberLeaderboard
from dem.runs.folder import Run
from dem.studies.base import Outcome
from dem.studies.classification.comparison import ModelComparison
from dem.studies.classification.report.classes import publish_classification
from dem.studies.classification.report.numbers import publish_regression

if TYPE_CHECKING:
    from dem.studies.classification.study import ClassificationStudy


def conduct(study: "ClassificationStudy", specimens: Specimens, splits: Splits, run: Run) -> Outcome:
    with study.logged(run) as (loggers, runner):
        comparison = ModelComparison(study, specimens, splits, runner)
        trials = [comparison.trial(pipeline, splits.folds) for pipeline in study.all_pipelines()]
        leaderboard = (NumberLeaderboard if comparison.numbers else ClassLeaderboard).of(
            trials, splits, study.evaluator
        )
        result = comparison.result(leaderboard)
        run.write_table("leaderboard.csv", leaderboard.table)
        run.write_table("pairs.csv", leaderboard.pairs)
        run.write_table("held_out.csv", result.held_out())
        if result.learning_curve is not None:
            run.write_table("learning_curve.csv", result.learning_curve)
        target = comparison.target(result)
        if isinstance(target, Number):
            finding = publish_regression(run, loggers, result, target)
        else:
            finding = publish_classification(run, loggers, result)
        scores = leaderboard.table[leaderboard.measure]
        loggers.summary(result.metrics | {f"{leaderboard.measure} of {name}": score for name, score in scores.items()})
        # Last, so that a classifier that cannot be stored loses no result.
        comparison.model(result, target).save(run.folder)
    return Outcome(run.folder, result.metrics, finding)
