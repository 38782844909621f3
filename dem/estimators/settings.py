"""The settings of the classifiers. Each names its estimator, so that checking them never waits for scikit-learn."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, PositiveFloat, PositiveInt, SerializeAsAny, model_serializer

from dem.runs.errors import DemError
from dem.runs.lazy_config import TARGET, LazyConfig, locate
from dem.runs.settings import Registered
from dem.training.fine_tuning import FineTuning


class Classifier(Registered):
    """The settings of an `estimator`, which is given by its import path and takes them as arguments.

    Attributes:
        reads_pixels: It takes no feature family.
    """

    estimator: ClassVar[str]
    reads_pixels: ClassVar[bool] = False

    def build(self) -> Any:
        return locate(self.estimator)(**self.model_dump(exclude={"kind"}))

    def build_regressor(self) -> Any:
        """The same method for a number."""
        raise DemError(f"{self.kind} cannot estimate a number. Take ridge, nearest, forest or a regressor of your own.")


class Logistic(Classifier):
    """Logistic regression on standardised columns.

    Attributes:
        c: The inverse of the penalty.
    """

    estimator = "dem.estimators.classifiers.LogisticClassifier"

    kind: str = "logistic"
    c: PositiveFloat = 1


class Ridge(Classifier):
    """Ridge regression to one-hot targets, for many columns and few examples.

    Columns are standardised and clipped, families weigh equally, and each specimen is scaled to length 1.
    For a number, it is `dem.estimators.regressors.RidgeRegressor`.
    """

    estimator = "dem.estimators.classifiers.RidgeClassifier"

    kind: str = "ridge"
    penalty: PositiveFloat = 0.02

    def build_regressor(self) -> Any:
        return locate("dem.estimators.regressors.RidgeRegressor")(self.penalty)


class Nearest(Classifier):
    """The nearest neighbour.

    Attributes:
        scaled: Columns run from 0 to 1.
        weighted: Each family is multiplied by a weight from a 0.1 grid that sums to 1, chosen by leaving out one
            training group at a time (Kim et al. 2012). Of equally good weights, the most even win.
    """

    estimator = "dem.estimators.classifiers.NearestClassifier"

    kind: str = "nearest"
    scaled: bool = True
    weighted: bool = False

    def build_regressor(self) -> Any:
        if self.weighted or not self.scaled:
            raise DemError(
                "For a number, nearest takes standardised columns without weights. Leave its keys as they are."
            )
        return locate("dem.estimators.regressors.NearestRegressor")()


class Forest(Classifier):
    """A random forest or, with `trees` = 1, a single decision tree on all examples and columns."""

    estimator = "dem.estimators.classifiers.ForestClassifier"

    kind: str = "forest"
    trees: PositiveInt = 200

    def build_regressor(self) -> Any:
        return locate("dem.estimators.regressors.ForestRegressor")(self.trees)


class FineTuned(Classifier, FineTuning):
    """A CNN that is fine-tuned on the training specimens.

    Attributes:
        size: The side to which they are resized.
    """

    estimator = "dem.estimators.fine_tuned.FineTunedClassifier"
    reads_pixels = True

    kind: str = "fine_tuned"
    size: PositiveInt = 224
    batch_size: PositiveInt = 8

    def build(self) -> Any:
        return locate(self.estimator)()  # its input carries the settings, with the frozen layers that folds share

    def build_regressor(self) -> Any:
        return locate("dem.estimators.fine_tuned.FineTunedRegressor")()


class OwnEstimator(Classifier):
    """Any scikit-learn classifier, or regressor."""

    estimator = "dem.estimators.classifiers.ClassifierAdapter"

    kind: str = "outside"
    config: LazyConfig

    def build(self) -> Any:
        return locate(self.estimator)(self.config.build())

    def build_regressor(self) -> Any:
        return locate("dem.estimators.regressors.RegressorAdapter")(self.config.build())

    @model_serializer
    def _as_its_config(self) -> Any:
        return self.config.model_dump()


CLASSIFIERS = {
    "logistic": Logistic(),
    "ridge": Ridge(),
    "nearest": Nearest(),
    "weighted_nearest": Nearest(weighted=True),
    "tree": Forest(trees=1),
    "forest": Forest(),
    "fine_tuned": FineTuned(),
}


def _as_classifier(given: Any) -> Classifier:
    if isinstance(given, Classifier):
        return given
    if isinstance(given, str) and "." not in given:
        return CLASSIFIERS.get(given) or Classifier.named({"kind": given})
    if isinstance(given, Mapping) and TARGET not in given and "kind" in given:
        return Classifier.named(given)
    return OwnEstimator(config=given)


AnyClassifier = Annotated[SerializeAsAny[Classifier], BeforeValidator(_as_classifier)]
