"""Feature families as a step of a scikit-learn pipeline."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from dem.data.guesses.grey_scale import fit_scale, scale_for_prediction
from dem.data.levels import as_one_channel, is_one_channel, narrowed, pixel_range
from dem.features.family import NetworkFamily, as_family
from dem.features.values import measure, reorder_columns
from dem.imaging.picture import Picture, Polarity, grey_or_rgb
from dem.io.reader import read_image
from dem.runs.cache import Cache
from dem.runs.threads import thread_map
from dem.training.config import TrainerConfig
from dem.training.runner import Runner

Images = Sequence[np.ndarray | str | Path]


class ImageFeatures(TransformerMixin, BaseEstimator):
    """Turns images, as arrays (H, W) or (H, W, 3) or as paths, into the columns of one family.

    Args:
        family: A kind such as "lbp", settings such as {"kind": "lbp", "points": 16}, a `Family` or a function.
        polarity: Whether deposits are "bright" or "dark", for the families that subtract the background.
        accelerator: Where a network runs: "auto", "cpu" or "cuda".
    """

    def __init__(self, family: Any = "gabor", polarity: Polarity = "bright", accelerator: Any = "auto") -> None:
        self.family, self.polarity, self.accelerator = family, polarity, accelerator

    def fit(self, images: Images, labels: object = None) -> "ImageFeatures":
        """Only the bit depth is learnt, and what the columns are called."""
        family = as_family(self.family)
        self.scale_ = fit_scale(_ranges(images))
        first = Picture(self.scale_(_pixels(next(iter(images)))), self.polarity)
        self.names_ = [] if isinstance(family, NetworkFamily) else measure(family, [first])[1]
        return self

    def transform(self, images: Images) -> np.ndarray:
        family, scale = as_family(self.family), scale_for_prediction(self.scale_, _ranges(images))

        def picture(image: np.ndarray | str | Path) -> Picture:
            return Picture(scale(_pixels(image)), self.polarity)

        if isinstance(family, NetworkFamily):
            from dem.training.prediction import FixedNetwork, Items, predict  # imported late, since it loads torch

            images, runner = list(images), Runner(TrainerConfig(accelerator=self.accelerator), Cache())
            items = Items([1] * len(images), lambda item, _: {"family": [family.measure(picture(images[item]))]})  # type: ignore[list-item]
            return predict(runner, {"family": FixedNetwork(family.network)}, items)["family"].values
        rows = thread_map(lambda image: measure(family, [picture(image)]), list(images))
        return np.concatenate([reorder_columns(values, names, self.names_) for values, names in rows])

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        return np.array(self.names_ or as_family(self.family).columns(), object)


def _pixels(image: np.ndarray | str | Path) -> np.ndarray:
    pixels = narrowed(read_image(image) if isinstance(image, str | Path) else grey_or_rgb(image))
    return as_one_channel(pixels) if is_one_channel(pixels) else pixels


def _ranges(images: Images) -> pd.DataFrame:
    return pd.DataFrame(thread_map(lambda image: pixel_range(_pixels(image)), list(images)))
