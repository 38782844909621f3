"""The model file: arrays and plain values, so that loading one runs none of its code."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pydantic_core import to_jsonable_python
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from dem.data.images import ImageSet
from dem.features.backbone import Backbone, backbones_in
from dem.models.migration import from_format_1
from dem.runs.cache import Arrays, checksum
from dem.runs.errors import DemError
from dem.runs.files import content_digest, digest, file_digest, write
from dem.runs.folder import read_marker

FORMAT = 2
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
                content = _as_safetensors(weights)
                backbone["weights"] = f"{content_digest(content)}.safetensors"
                write(folder / _WEIGHTS / backbone["weights"], content)
        arrays = {
            f"{part}/{name}": np.asarray(array, order="C")
            for part, named in self.parts.items()
            for name, array in named.items()
        }
        header = {"format": FORMAT, "kind": self.kind, "facts": facts}
        header["seal"] = _seal(header, arrays)
        write(folder / FILE_NAME, save(arrays, {"dem": json.dumps(header)}))

    @classmethod
    def load(cls, folder: Path) -> "StoredModel":
        path = folder / FILE_NAME
        if not path.is_file():
            state = "has no model: it is unfinished, or trained none" if read_marker(folder) else "is not a run folder"
            raise DemError(f"{folder} {state}. Give the output folder of a finished `python -m dem.train`.")
        try:
            with safe_open(path, "numpy") as file:
                header = json.loads(file.metadata()["dem"])
                arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            version = int(header["format"])
            if version > FORMAT:
                raise DemError(f"{path} has format {version}, and this dem reads up to {FORMAT}. Upgrade dem.")
            if not (header["seal"] == _seal(header, arrays) if version > 1 else _plausible(arrays)):
                raise ValueError("it does not hold what was written")
            model = cls(header["kind"], header["facts"], _by_part(arrays), file_digest(path))
            if version == 1:
                from_format_1(model.kind, model.facts, model.parts)
        except DemError:
            raise
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise DemError(
                f"{path} is damaged, or no model of dem ({error}). Copy it again, or train again."
            ) from error
        for backbone in backbones_in(model.facts):
            if backbone["weights"]:  # only ever a safetensors file of this folder, whatever the model says
                backbone["weights"] = folder / _WEIGHTS / f"{Path(backbone['weights']).stem}.safetensors"
                if version > 1 or _named_by_content(folder):
                    _check_weights(backbone["weights"])
        return model


def _by_part(arrays: Arrays) -> dict[str, Arrays]:
    parts: dict[str, Arrays] = {}
    for key, array in arrays.items():
        part, name = key.split("/", 1)
        parts.setdefault(part, {})[name] = array
    return parts


def _seal(header: dict[str, Any], arrays: Arrays) -> str:
    return digest(header["kind"], header["facts"], checksum(arrays))


def _plausible(arrays: Arrays) -> bool:
    """Format 1 has no seal. But training leaves no matrix all zeros, and no weight NaN."""
    matrices = [array for array in arrays.values() if array.dtype.kind == "f" and array.squeeze().ndim > 1]
    return all(matrix.any() and not np.isnan(matrix).any() for matrix in matrices)


def _named_by_content(folder: Path) -> bool:
    """Format 1 named weights that it had converted after the file that they came from."""
    try:
        config = yaml.safe_load((folder / "config.yaml").read_bytes())
    except (OSError, yaml.YAMLError):
        return False
    return all(str(backbone["weights"] or ".safetensors").endswith(".safetensors") for backbone in backbones_in(config))


def _check_weights(path: Path) -> None:
    if not path.is_file() or file_digest(path) != path.stem:
        raise DemError(f"{path} is missing or damaged. Copy the whole run folder again, or train again.")


def _as_safetensors(weights: Path) -> bytes:
    if weights.suffix == ".safetensors":
        return weights.read_bytes()
    from timm.models import load_state_dict

    return save(
        {name: tensor.contiguous().numpy() for name, tensor in load_state_dict(str(weights), weights_only=True).items()}
    )
