"""The files of a model: plain values and arrays, so that opening one runs none of its code."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from dem.nn.backbone import Backbone, backbones_in
from dem.runs.cache import Arrays, checksum
from dem.runs.errors import DemError
from dem.runs.files import check_file, content_digest, write
from dem.runs.folder import read_marker
from dem.runs.lazy_config import as_config, imports_in
from dem.storage.migrations.conventions import facts_from_format_2
from dem.storage.trust import require_trust, trusting

FORMAT = 3
FILE_NAME = "model.safetensors"
ESTIMATOR = "estimator"
_SKOPS_FILE = "classifier.skops"
_SKOPS_DIGEST = "skops_digest"
_WEIGHTS = "weights"
_ARRAY = "(array)"


def write_model(folder: Path, kind: str, content: dict[str, Any]) -> None:
    """Write nested plain values and arrays, their `ESTIMATOR`, and the pretrained weights that they name."""
    content = dict(content)
    arrays: Arrays = {}
    if (estimator := content.pop(ESTIMATOR, None)) is not None:
        from dem.storage.estimator_file import store_estimator  # a cube's prediction needs no scikit-learn

        content[ESTIMATOR], users_file = store_estimator(estimator)
        if users_file:
            write(folder / _SKOPS_FILE, users_file)
            content[_SKOPS_DIGEST] = content_digest(users_file)
    facts = to_jsonable_python(_without_arrays(content, arrays), fallback=as_config)
    for backbone in backbones_in(facts):
        if weights := Backbone(**backbone).as_safetensors():
            backbone["weights"] = f"{content_digest(weights)}.safetensors"
            write(folder / _WEIGHTS / backbone["weights"], weights)
    header = {"format": FORMAT, "kind": kind, "facts": facts}
    header["seal"] = _seal(header, arrays)
    write(folder / FILE_NAME, save(arrays, {"dem": json.dumps(header)}))


def read_model(folder: Path, trust: Sequence[str] = (), plain: bool = False) -> tuple[str, dict[str, Any]]:
    """The kind and the content that `write_model` was given, whichever release wrote them.

    With `plain`, only its values and arrays are wanted: the estimator is not opened, and so nothing needs trust.
    """
    path = folder / FILE_NAME
    if not path.is_file():
        state = "has no model: it is unfinished, or trained none" if read_marker(folder) else "is not a run folder"
        raise DemError(f"{folder} {state}. Give the output folder of a finished `python -m dem.train`.")
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["dem"])
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if (version := int(header["format"])) > FORMAT:
            raise DemError(f"{path} has format {version}, and this dem reads up to {FORMAT}. Upgrade dem.")
        if version == 1:
            from dem.storage.migrations.format_1 import from_format_1

            _find_weights(header["facts"], folder)
            with trusting(trust, folder):
                return header["kind"], from_format_1(header["kind"], header["facts"], arrays, folder)
        if header["seal"] != _seal(header, arrays):
            raise DemError(f"{path} is damaged: its checksum does not fit. Copy it again, or train again.")
        facts = facts_from_format_2(header["facts"]) if version == 2 else header["facts"]
        _find_weights(facts, folder)
        if plain:
            return header["kind"], _with_arrays(facts, arrays)
        return header["kind"], _content(facts, arrays, folder, trust, version)
    except DemError:
        raise
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise DemError(f"{path} cannot be read as a model ({error}). If it is a copy, copy it again.") from error


def _content(facts: dict[str, Any], arrays: Arrays, folder: Path, trust: Sequence[str], version: int) -> dict[str, Any]:
    for backbone in backbones_in(facts):
        if backbone["weights"]:
            check_file(backbone["weights"], backbone["weights"].stem)
    content, named = _with_arrays(facts, arrays), list(imports_in(facts))
    if ESTIMATOR not in facts:
        require_trust(named, trust, folder)
        return content
    from dem.storage.estimator_file import restore_estimator
    from dem.storage.migrations.format_2 import estimator_from_format_2

    if version == 2:
        state, users_file = estimator_from_format_2(check_file(folder / _SKOPS_FILE, facts[ESTIMATOR]).read_bytes())
    else:
        state, expected = content[ESTIMATOR], content.pop(_SKOPS_DIGEST, None)
        users_file = check_file(folder / _SKOPS_FILE, expected).read_bytes() if expected else None
    return content | {ESTIMATOR: restore_estimator(state, users_file, trust, folder, named)}


def _find_weights(facts: dict[str, Any], folder: Path) -> None:
    """Point each backbone at its weights, which can only be a safetensors file in this folder."""
    for backbone in backbones_in(facts):
        if backbone["weights"]:
            backbone["weights"] = folder / _WEIGHTS / f"{Path(backbone['weights']).stem}.safetensors"


def _without_arrays(value: Any, arrays: Arrays, place: str = "") -> Any:
    """The value with a reference in place of each array. The arrays go to `arrays`, named after their place."""
    if isinstance(value, np.ndarray):
        arrays[place] = np.asarray(value, order="C")
        return {_ARRAY: place}
    if isinstance(value, dict):
        return {name: _without_arrays(part, arrays, f"{place}/{name}".lstrip("/")) for name, part in value.items()}
    return value


def _with_arrays(value: Any, arrays: Arrays) -> Any:
    if not isinstance(value, dict):
        return value
    return arrays[value[_ARRAY]] if _ARRAY in value else {name: _with_arrays(value[name], arrays) for name in value}


def _seal(header: dict[str, Any], arrays: Arrays) -> str:
    return content_digest(json.dumps([header["kind"], header["facts"], checksum(arrays)]).encode())
