"""What a stored model may name. Nothing else is imported, unless the user trusts its module."""

import inspect
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from dem.runs.errors import DemError
from dem.runs.lazy_config import guarded, imports_in
from dem.training.fine_tuning import FineTuning

_HARMLESS = {
    *imports_in(FineTuning().model_dump()),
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


def foreign_paths(paths: Iterable[str]) -> list[str]:
    """Those of an estimator's import paths that need the user's trust."""
    return [path for path in paths if not _is_part_of_an_estimator(path)]


def _is_part_of_an_estimator(path: str) -> bool:
    """scikit-learn's classes and score functions, and NumPy's elementwise functions."""
    if not path.startswith(("sklearn.", "numpy.")) or _is_under(path, _READS_FILES):
        return False
    try:
        found = resolve_name(path)
    except (ImportError, AttributeError):  # a later release has dropped it, so it cannot run
        return True
    home = f"{getattr(found, '__module__', '')}."
    is_safe = inspect.isclass(found) or _is_under(home, _SCORE_FUNCTIONS)
    is_scikit_learns = home.startswith("sklearn.") and not _is_under(home, _READS_FILES)
    return isinstance(found, np.ufunc) or (is_safe and is_scikit_learns)


def _is_under(path: str, modules: Sequence[str]) -> bool:
    return any(path.startswith(f"{module}.") for module in modules)
