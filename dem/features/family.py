"""A feature family: one stateless class with named columns."""

import re
from abc import abstractmethod
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import BeforeValidator, SerializeAsAny

from dem.imaging.picture import Picture
from dem.runs.errors import DemError
from dem.runs.settings import Registered

if TYPE_CHECKING:
    from torch import nn


class Family(Registered):
    """`kind` starts with the name of the module in `dem.features` that holds the class."""

    @abstractmethod
    def columns(self) -> list[str]: ...

    @abstractmethod
    def measure(self, picture: Picture) -> np.ndarray:
        """A value for each column. It runs in a thread pool."""

    def key(self) -> object:
        """All that the values depend on, besides the picture."""
        return self


class NetworkFamily(Family):
    """A family whose `measure` only prepares an array of a fixed shape, which `network` takes in batches."""

    @abstractmethod
    def network(self) -> "nn.Module": ...


def as_family(family: Any) -> Family:
    """A family from itself, its kind, or its settings with `kind`."""
    if isinstance(family, Family):
        return family
    settings = {"kind": family} if isinstance(family, str) else dict(family)
    module = re.split(r"[^a-z]", str(settings.get("kind")))[0]
    if not module or not find_spec(f"dem.features.{module}"):
        raise DemError(f"There is no feature family {settings.get('kind')!r}. docs/features.md lists them.")
    import_module(f"dem.features.{module}")
    return Family.named(settings)


AnyFamily = Annotated[SerializeAsAny[Family], BeforeValidator(as_family)]
