"""An estimator as a skops file, which holds no code."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import skops.io

from dem.models.trust import check_trees, is_part_of_an_estimator, require_trust
from dem.runs.errors import blaming
from dem.runs.recipes import locate


def dumps(estimator: Any) -> bytes:
    with blaming("Storing the classifier with skops"):
        return skops.io.dumps(estimator)


def loads(content: bytes, trust: Sequence[str], folder: Path, other_paths: Sequence[str] = ()) -> Any:
    """`other_paths` are what the rest of the model names, so that one message asks for all."""
    named = skops.io.get_untrusted_types(data=content)
    foreign = [path for path in named if not is_part_of_an_estimator(path)]
    require_trust([*other_paths, *foreign], trust, folder)
    for path in foreign:
        locate(path)  # for its message, if the module is missing
    estimator = skops.io.loads(content, trusted=named)
    check_trees(estimator)
    return estimator
