"""The settings of recognition imaging, and the spectra that it trains on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from dem.runs.lazy_config import LazyConfig
from dem.runs.settings import Settings
from dem.studies.recognition.spectra import Cleaned, Cleaning, Components
from dem.training.fine_tuning import ADAMW, Optimizer


@dataclass(frozen=True)
class Size:
    components: int
    smoothing: float
    hidden: tuple[int, ...]


@dataclass(frozen=True)
class Spectra:
    """The labelled spectra and a sample of the rest, with label 0: `raw`, and as `cleaning` returns them."""

    raw: np.ndarray
    cleaned: Cleaned
    labels: np.ndarray
    pixels: np.ndarray  # flat indices in the cube
    cleaning: Cleaning

    @cached_property
    def sound(self) -> np.ndarray:
        return self.cleaned.sound(self.labels > 0)

    @cached_property
    def components(self) -> Components:
        return Components.fit(self.sound)


class Recognition(Settings):
    """What is None is chosen on validation pixels.

    Attributes:
        components, smoothing, hidden: How many are kept; the Gaussian along the spectrum, in bands; the layers.
        despike: Repair spikes first.
        epochs: Of 100 steps each.
        module: A subclass of `dem.SpectralNetwork`, which may change how its layers are trained.
        classic: Full whitening, sigmoid units and squared error, with the validation pixels never trained on.
        tolerance: How much farther than its training pixels a pixel may lie from a class, and still be recognised.
        clusters: Of the k-means map, when there are no labels.
    """

    components: PositiveInt | None = None
    smoothing: NonNegativeFloat | None = None
    hidden: tuple[PositiveInt, ...] | None = None
    classic: bool = False
    despike: bool = True
    epochs: PositiveInt = 12
    module: LazyConfig = LazyConfig("dem.SpectralNetwork")
    optimizer: Optimizer = ADAMW
    tolerance: float = Field(default=1.5, ge=1)
    clusters: int = Field(default=3, ge=2, le=64)

    def sizes(self, components: Components) -> list[Size]:
        """The candidates, the smallest first."""
        bands = len(components.variances)
        usual = (components.rank, 0.0, (32,)), (64, 2.0, (256, 256)), (bands, 0.0, (128, 128))
        given = self.components, self.smoothing, self.hidden
        sizes = [[own if ours is None else ours for own, ours in zip(size, given, strict=True)] for size in usual]
        return list(dict.fromkeys(Size(min(k, bands), smoothing, hidden) for k, smoothing, hidden in sizes))  # type: ignore
