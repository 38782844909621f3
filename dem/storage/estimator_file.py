"""Store a fitted estimator so that it outlives an upgrade of any library.

dem's own estimators are plain values and arrays. A user's is stored twice: as its fitted state in a skops file, and as
its config and training rows, to fit it again. Whichever still gives the stored answers to some probe rows is used.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from dem.estimators.classifiers import EstimatorAdapter
from dem.runs.errors import DemError, blaming
from dem.runs.lazy_config import as_config, imports_in, instantiate
from dem.runs.versions import versions
from dem.storage import skops_file
from dem.storage.estimator_state import as_state, from_state
from dem.storage.trust import foreign_paths, require_trust

_PROBED_ROWS = 32


def store_estimator(estimator: Any) -> tuple[dict[str, Any], bytes | None]:
    """Return the estimator's state and, for a user's estimator, the content of its skops file."""
    state = as_state(estimator)
    if not isinstance(estimator, EstimatorAdapter):
        return state, None
    # Probe between the training rows, since many estimators reproduce those however they were fitted.
    rows = estimator.rows_[:: -(-len(estimator.rows_) // _PROBED_ROWS)]
    probe = 0.6 * rows + 0.4 * np.roll(rows, len(rows) // 2, axis=0)
    answers = estimator.scores(probe)
    del state["estimator_"]
    state |= {
        "estimator": yaml.safe_dump(as_config(estimator.estimator)),  # JSON would turn keys such as 0 into text
        "probe_": probe,
        "probe_scores_": answers,
        "repeats_": np.array_equal(estimator.scores(probe), answers),  # some estimators predict at random
        "release_": versions()["scikit-learn"],
    }
    try:
        return state, skops_file.dumps(estimator.estimator_)
    except Exception as error:  # skops cannot store it, so fitting it again has to give the same answers
        if not _answers_as_stored(_fitted_again(from_state(state))):
            raise DemError(
                f"{type(estimator.estimator).__name__} cannot be stored ({error}), and gives other numbers when it is "
                "fitted again. Give it a fixed seed."
            ) from error
        return state, None


def restore_estimator(
    state: dict[str, Any], content: bytes | None, trust: Sequence[str], folder: Path, other_paths: Sequence[str] = ()
) -> Any:
    """Rebuild an estimator. `other_paths` are the model's other imports, so that one message asks for all trust."""
    estimator = from_state(state)
    if not isinstance(estimator, EstimatorAdapter):
        require_trust(other_paths, trust, folder)
        return estimator

    needed = skops_file.types_in(content) if content else imports_in(yaml.safe_load(state["estimator"]))
    require_trust([*other_paths, *foreign_paths(needed)], trust, folder)
    if content:
        with suppress(skops_file.Outdated):
            estimator.estimator_ = skops_file.loads(content)
            if _answers_as_stored(estimator):
                return estimator
    if "rows_" in state:
        require_trust(foreign_paths(imports_in(yaml.safe_load(state["estimator"]))), trust, folder)
        if _answers_as_stored(refitted := _fitted_again(estimator)):
            return refitted
    raise DemError(
        f"The estimator of the model in {folder} no longer gives the numbers that it gave with scikit-learn "
        f"{state['release_']}. Restore its code and its libraries (run.json lists them), or train again."
    )


def _fitted_again(stored: Any) -> Any:
    """Fit a stored `EstimatorAdapter`, whose `estimator` is still its config as YAML, to its stored training rows."""
    with blaming("Fitting the stored estimator again"):
        stored.estimator = instantiate(yaml.safe_load(stored.estimator))
        # A pipeline's memory is a folder of pickles, which would run code.
        memories = [name for name in stored.estimator.get_params() if name.rpartition("__")[2] == "memory"]
        stored.estimator.set_params(**dict.fromkeys(memories))
        return stored.fit(stored.rows_, stored.truth_, stored.groups_)


def _answers_as_stored(estimator: Any) -> bool:
    try:
        answers = estimator.scores(estimator.probe_)
    except Exception:  # a later release may look for attributes that the stored state lacks
        return False
    return not estimator.repeats_ or np.allclose(answers, estimator.probe_scores_, rtol=1e-3, atol=1e-4)
