"""The model file: arrays and plain values, so that loading one runs none of its code."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from dem.data.images import ImageSet
from dem.features.backbone import Backbone, backbones_in
from dem.runs.cache import Arrays
from dem.runs.errors import DemError
from dem.runs.files import file_digest, write
from dem.runs.folder import read_marker

FORMAT = 1
FILE_NAME = "model.safetensors"
_WEIGHTS = "weights"


@dataclass(frozen=True)
class StoredModel:
    """A model as it lies in a run folder.

    Attributes:
        kind: The short name of the study that made it.
        facts: Settings and other plain values.
        parts: Named sets of arrays.
    """

    kind: str
    facts: dict[str, Any]
    parts: dict[str, Arrays]
    content: str = ""  # the digest of the file that it was loaded from

    @classmethod
    def for_images(cls, kind: str, facts: dict[str, Any], parts: dict[str, Arrays], images: ImageSet) -> "StoredModel":
        """With what it takes to read new images as these were read."""
        mask = {} if images.mask is None else {"images": {"mask": images.mask}}
        return cls(kind, facts | {"images": images.conventions(), "simulated": images.simulated}, parts | mask)

    def save(self, folder: Path) -> None:
        """Write the model and, beside it, the pretrained weights that it needs."""
        facts = to_jsonable_python(self.facts)
        for backbone in backbones_in(facts):
            if weights := Backbone(**backbone).fetch():
                backbone["weights"] = f"{file_digest(weights)}.safetensors"
                write(folder / _WEIGHTS / backbone["weights"], _as_safetensors(weights))
        arrays = {
            f"{part}/{name}": np.asarray(array, order="C")
            for part, named in self.parts.items()
            for name, array in named.items()
        }
        write(
            folder / FILE_NAME, save(arrays, {"dem": json.dumps({"format": FORMAT, "kind": self.kind, "facts": facts})})
        )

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
            version, model = int(header["format"]), cls(header["kind"], header["facts"], parts, file_digest(path))
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise DemError(
                f"{path} is damaged, or no model of dem ({error}). Copy it again, or train again."
            ) from error
        if version > FORMAT:
            raise DemError(f"{path} has format {version}, and this dem reads up to {FORMAT}. Upgrade dem.")
        for backbone in backbones_in(model.facts):
            if backbone["weights"]:  # only ever a safetensors file of this folder, whatever the model says
                backbone["weights"] = folder / _WEIGHTS / f"{Path(backbone['weights']).stem}.safetensors"
        return model


def _as_safetensors(weights: Path) -> bytes:
    if weights.suffix == ".safetensors":
        return weights.read_bytes()
    from timm.models import load_state_dict

    return save(
        {name: tensor.contiguous().numpy() for name, tensor in load_state_dict(str(weights), weights_only=True).items()}
    )
