"""The base of everything that a config file can build."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from dem.runs.errors import DemError


def _expanded(path: object) -> Path:
    if path == "":  # an unset shell variable must not mean the current folder
        raise ValueError("the path is empty")
    return Path(str(path)).expanduser()


UserPath = Annotated[Path, BeforeValidator(_expanded)]
Share = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    """Checked, frozen constructor arguments. `model_dump` turns them into cache keys and stored models."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class Registered(Settings):
    """Settings that a stored model names by the short `kind`, which each subclass gives a default."""

    kind: str

    @classmethod
    def named(cls, settings: Mapping[str, Any]) -> Self:
        candidates = [cls]
        for candidate in candidates:
            if candidate.model_fields["kind"].default == settings.get("kind"):
                return candidate(**settings)
            candidates += candidate.__subclasses__()
        raise DemError(f"There is no {cls.__name__.lower()} of the kind {settings.get('kind')!r}.")
