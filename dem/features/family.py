"""A feature family: one stateless class with named columns."""

import inspect
import re
from abc import abstractmethod
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, SerializeAsAny, SerializerFunctionWrapHandler, model_serializer

from dem.imaging.picture import Picture
from dem.runs.errors import DemError
from dem.runs.lazy_config import TARGET, import_path, is_ours, locate
from dem.runs.settings import Registered

if TYPE_CHECKING:
    from torch import nn


class Family(Registered):
    """Subclass it, with each setting as a typed attribute, and write `measure`.

    In the package, `kind` starts with the name of the module in `dem.features` that holds the class.

    Attributes:
        whole_image: It is measured on the image, whatever the crop.
    """

    kind: str = ""
    whole_image: ClassVar[bool] = False

    @abstractmethod
    def measure(self, picture: Picture) -> np.ndarray | Mapping[str, float]:
        """A value for each of `columns`, or a dict whose keys are the columns. It runs in a thread pool."""

    def columns(self) -> list[str]:
        return []

    def key(self) -> object:
        """All that the values depend on, besides the picture."""
        return self

    @property
    def is_users(self) -> bool:
        return not is_ours(type(self)) or self.kind == "function"

    @property
    def is_learned(self) -> bool:
        """Whether it comes from a trained network, and is not handcrafted."""
        return self.kind == "deep" or (self.is_users and isinstance(self, NetworkFamily))

    @model_serializer(mode="wrap")
    def _with_its_origin(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A user's family is named by its import path, where ours are named by their `kind`."""
        settings = dump(self)
        if is_ours(type(self)):
            return settings
        settings.pop("kind", None)
        return {TARGET: import_path(type(self))} | settings


class NetworkFamily(Family):
    """A family whose `measure` only prepares an array, which `network` takes in batches, on the run's device."""

    @abstractmethod
    def network(self) -> "nn.Module": ...


def of_each_kind(families: Mapping[str, Family]) -> dict[str, tuple[str, ...]]:
    """The names of the families that describe the deposit."""
    return {
        "cnn": tuple(name for name, family in families.items() if family.is_learned),
        "handcrafted": tuple(
            name for name, family in families.items() if not (family.is_learned or family.whole_image)
        ),
    }


def as_family(given: Any) -> Family:
    """Make a family from its class, its kind, a function, or settings with `kind`, `function` or `_target_`."""
    if isinstance(given, Family):
        return given
    if isinstance(given, type) and issubclass(given, Family):
        return given()
    settings = dict(given) if isinstance(given, Mapping) else {"function" if callable(given) else "kind": given}
    if TARGET in settings:
        return _subclass(settings.pop(TARGET))(**settings)
    kind = settings.setdefault("kind", "function" if "function" in settings else None)
    module = re.split(r"[^a-z]", str(kind))[0]
    if not module or not find_spec(f"dem.features.{module}"):
        raise DemError(
            f"There is no feature family {kind!r}. docs/features.md lists ours; yours needs `function` or `_target_`"
        )
    import_module(f"dem.features.{module}")
    return Family.named(settings)


def _subclass(path: str) -> type[Family]:
    found = locate(path)
    if not (isinstance(found, type) and issubclass(found, Family)):
        raise DemError(f"{path} is no subclass of dem.Family. Give a plain function as `function`, not `_target_`")
    if inspect.isabstract(found):
        raise DemError(f"{path} lacks the method {min(found.__abstractmethods__)}")
    return found


AnyFamily = Annotated[SerializeAsAny[Family], BeforeValidator(as_family)]
