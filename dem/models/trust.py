"""What a stored model may name. Nothing else is imported, unless the user trusts its module."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from dem.models.finetuning import FineTuning
from dem.runs.errors import DemError
from dem.runs.recipes import guarded, imports_in, locate

_HARMLESS = {
    *imports_in(FineTuning().model_dump()),
    "dem.models.modules.PatchClassifier",
    *(f"dem.models.fine_tuned.FineTuned{kind}" for kind in ("Classifier", "Regressor")),
    *(f"dem.models.regressors.{kind}Regressor" for kind in ("Outside", "Ridge")),
    "dem.models.scaling.Standardiser",
    *(f"dem.models.estimators.{kind}Classifier" for kind in ("Forest", "Logistic", "Nearest", "Outside", "Ridge")),
    *(f"builtins.{name}" for name in ("bool", "dict", "float", "int", "object", "slice", "str", "tuple")),
    "numpy.dtype",
    "numpy.ma.core.MaskedArray",
    "numpy.ma.MaskedArray",
}
_READS_FILES = "sklearn.datasets", "sklearn.externals", "sklearn.utils._testing"
_SCORE_FUNCTIONS = "sklearn.feature_selection", "sklearn.metrics"


def require_trust(paths: Iterable[str], trust: Sequence[str], folder: Path) -> None:
    """Refuse a model that names any of these import paths outside the modules in `trust`."""
    foreign = [path for path in paths if path not in _HARMLESS and not _is_under(path, trust)]
    if nameless := [path for path in foreign if "<" in path]:
        raise DemError(
            f"The model in {folder} needs {nameless[0]}, which cannot be imported. "
            "Define it with `def` or `class` at the top level of a file, and train again."
        )
    if foreign:
        modules = ",".join(sorted({*trust, *(path.rpartition(".")[0] for path in foreign)}))
        raise DemError(
            f"The model in {folder} needs {', '.join(sorted(set(foreign)))}, and importing that runs its code. "
            f"If you know it, add trust=[{modules}]."
        )


def trusting(trust: Sequence[str], folder: Path) -> AbstractContextManager[None]:
    """Around turning a stored model into objects: however it spells a path, that is checked before it is imported."""
    return guarded(lambda path: require_trust([path], trust, folder))


def is_part_of_an_estimator(path: str) -> bool:
    """scikit-learn's own inner classes and score functions, which skops does not vouch for."""
    if not path.startswith("sklearn.") or _is_under(path, _READS_FILES):
        return False
    found = locate(path)
    is_what_it_says = path == f"{getattr(found, '__module__', '')}.{getattr(found, '__name__', '')}"
    return is_what_it_says and (inspect.isclass(found) or _is_under(path, _SCORE_FUNCTIONS))


def check_trees(estimator: Any) -> None:
    """scikit-learn follows a tree's indices without checking them, so a wrong one would crash the process."""
    for part in _parts(estimator):
        if type(part).__name__ == "Tree":
            inner = part.children_left != -1
            nodes = inner.nonzero()[0]
            children = part.children_left[inner], part.children_right[inner]
            leads_on = all(((nodes < child) & (child < part.node_count)).all() for child in children)
            if not leads_on or not ((part.feature[inner] >= 0) & (part.feature[inner] < part.n_features)).all():
                raise ValueError("a tree leads nowhere")


def _parts(value: Any) -> Iterator[Any]:
    yield value
    if getattr(value, "dtype", None) == "object":
        value = value.ravel().tolist()
    elif hasattr(value, "get_params") and not inspect.isclass(value):
        value = list(vars(value).values())
    for part in value if isinstance(value, list | tuple) else ():
        yield from _parts(part)


def _is_under(path: str, modules: Sequence[str]) -> bool:
    return any(path.startswith(f"{module}.") for module in modules)
