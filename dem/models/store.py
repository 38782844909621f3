"""The model file: arrays and plain values, so that loading one runs none of its code."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_json
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from dem.runs.cache import Arrays
from dem.runs.errors import DemError
from dem.runs.files import write
from dem.runs.folder import read_marker

FORMAT = 1
FILE_NAME = "model.safetensors"


@dataclass(frozen=True)
class StoredModel:
    """Attributes:
    kind: The short name of the study that made it.
    facts: Settings and other plain values.
    parts: Named sets of arrays.
    """

    kind: str
    facts: dict[str, Any]
    parts: dict[str, Arrays]

    def save(self, folder: Path) -> None:
        arrays = {
            f"{part}/{name}": np.asarray(array, order="C")
            for part, named in self.parts.items()
            for name, array in named.items()
        }
        header = to_json({"format": FORMAT, "kind": self.kind, "facts": self.facts})
        write(folder / FILE_NAME, save(arrays, {"dem": header.decode()}))

    @classmethod
    def load(cls, folder: Path) -> "StoredModel":
        path = folder / FILE_NAME
        if not path.is_file():
            state = "has no model: it is unfinished, or trained none" if read_marker(folder) else "is not a run folder"
            raise DemError(f"{folder} {state}. Give the output folder of a finished `python -m dem.train`.")
        parts: dict[str, Arrays] = {}
        try:
            with safe_open(path, "numpy") as file:
                header = json.loads(file.metadata()["dem"])
                for key in file.keys():  # noqa: SIM118
                    part, name = key.split("/", 1)
                    parts.setdefault(part, {})[name] = file.get_tensor(key)
            version, model = int(header["format"]), cls(header["kind"], header["facts"], parts)
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise DemError(
                f"{path} is damaged, or no model of dem ({error}). Copy it again, or train again."
            ) from error
        if version > FORMAT:
            raise DemError(f"{path} has format {version}, and this dem reads up to {FORMAT}. Upgrade dem.")
        return model
