"""The base of everything that a config file can build."""

from collections.abc import Mapping
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Self, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, SerializationInfo

from dem.runs.errors import DemError

ABSOLUTE = "absolute"  # the context of a dump whose paths hold in any folder


def _expanded(path: object) -> Path:
    if path == "":  # an unset shell variable must not mean the current folder
        raise ValueError("the path is empty")
    return Path(str(path)).expanduser()


def _as_text(path: Path, info: SerializationInfo) -> str:
    return str(path.absolute() if info.context == ABSOLUTE else path)


UserPath = Annotated[Path, BeforeValidator(_expanded), PlainSerializer(_as_text, when_used="json")]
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


def fields_of_type(wanted: type, *classes: type[Settings]) -> set[str]:
    """The keys of these classes that can hold a single value of the `wanted` type."""

    def holds(annotation: object) -> bool:
        if get_origin(annotation) in (Union, UnionType, Annotated):
            return any(map(holds, get_args(annotation)))
        return annotation is wanted

    fields = (item for cls in classes for item in cls.model_fields.items())
    return {field.alias or name for name, field in fields if holds(field.annotation)}
