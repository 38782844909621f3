"""A user's plain function as a feature family."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from pydantic import ConfigDict, field_serializer, field_validator

from dem.features.family import Family
from dem.imaging.picture import Picture
from dem.runs.lazy_config import as_config, instantiate, locate


class Function(Family):
    """Any further setting is passed to the function as a keyword.

    Attributes:
        function: Or its import path. It takes a uint8 image, (H, W) or (H, W, 3), and returns a dict of numbers.
            If it has a parameter `mask`, that is bool (H, W), true in the region to measure.
    """

    model_config = ConfigDict(extra="allow")

    kind: str = "function"
    function: Callable[..., Mapping[str, float]]

    @field_validator("function", mode="before")
    @classmethod
    def _imported(cls, given: object) -> object:
        if isinstance(given, Mapping):
            return instantiate(given)
        return locate(given) if isinstance(given, str) else given

    @field_serializer("function")
    def _named(self, function: Callable[..., object]) -> Any:
        config = as_config(function)
        return config["path"] if hasattr(function, "__qualname__") else config

    def measure(self, picture: Picture) -> Mapping[str, float]:
        keywords = dict(self.model_extra or {})
        if "mask" in inspect.signature(self.function).parameters:
            keywords["mask"] = (
                np.ones(picture.pixels.shape[:2], bool) if picture.region is None else picture.region.copy()
            )
        image = picture.shown if picture.pixels.ndim == 3 else picture.shown[..., 0]
        return self.function(image.copy(), **keywords)  # a copy, since other families read the same pixels
