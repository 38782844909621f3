"""From specimens to features, in training and in prediction. Each image is decoded once for many families."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache as once
from functools import partial
from typing import Any

import numpy as np

from dem.data.specimens import Specimens
from dem.features.family import Family, NetworkFamily
from dem.features.values import measure, reorder_columns
from dem.imaging.picture import Picture
from dem.runs.cache import Arrays, Cache, as_array, from_array
from dem.runs.errors import DemError, blaming
from dem.runs.files import digest
from dem.runs.sharing import shared_map
from dem.training.runner import Runner


@dataclass(frozen=True)
class Features:
    """What one family has measured.

    Attributes:
        values: A row for each specimen.
        seconds: The time spent computing them.
        names: The names of the columns. A network's are left to its family, since they take time to find.
    """

    values: np.ndarray
    seconds: float
    names: list[str]


def extract(specimens: Specimens, families: Mapping[str, Family], runner: Runner) -> dict[str, Features]:
    """Each family's features. Ours are a cached step for each image, and a user's are measured afresh."""
    uncropped = {name: family for name, family in families.items() if family.whole_image and specimens.are_cropped}
    networks = {name: family for name, family in families.items() if isinstance(family, NetworkFamily)}
    plain = {name: family for name, family in families.items() if name not in uncropped | networks}

    features = _measured(specimens, plain, runner.cache) if plain else {}
    if networks:
        features |= _through_networks(specimens, networks, runner)
    if uncropped:
        for name, of_images in extract(specimens.uncropped(), uncropped, runner).items():
            features[name] = replace(of_images, values=of_images.values[specimens.table.image])
    return {name: features[name] for name in families}


class ImageMeasurer:
    """Measures the crops of one image at a time, with families that need no network."""

    def __init__(self, specimens: Specimens, families: Mapping[str, Family], cache: Cache) -> None:
        self.specimens, self.families, self.cache = specimens, families, cache
        self._keys = {name: digest(family.key()) for name, family in families.items() if not family.is_users}

    def __call__(self, image: int, crops: Callable[[], list[Picture]] | None = None) -> dict[str, Arrays]:
        """Each family's step. `crops` gives the pictures, if the caller has them at hand."""
        crops = once(crops or partial(self.specimens.crops, image))  # decoded once for all families, or not at all
        image_key, steps = digest(self.specimens.key(image)), {}
        for name in self.families:
            compute = partial(self._compute, name, image, crops)
            key = self._keys.get(name)
            steps[name] = self.cache.quick_step("features", (image_key, key), compute) if key else compute()
        return steps

    def _compute(self, name: str, image: int, crops: Callable[[], list[Picture]]) -> Arrays:
        pictures, start = crops(), time.perf_counter()
        with blaming(f"features.{name} on {self.specimens.images.table.path[image]}"):
            values, names = measure(self.families[name], pictures)
        return {"values": values, "names": as_array(names), "seconds": np.array(time.perf_counter() - start)}


def _measured(specimens: Specimens, families: Mapping[str, Family], cache: Cache) -> dict[str, Features]:
    measurer = ImageMeasurer(specimens, families, cache)
    measured = shared_map(measurer, specimens.measured_images(), "Measuring features")
    features = {}
    for name in families:
        steps = [of_image[name] for of_image in measured]
        names = [from_array(step["names"]) for step in steps]
        with blaming(f"features.{name}"):
            values = [reorder_columns(step["values"], own, names[0]) for step, own in zip(steps, names, strict=True)]
        seconds = float(sum(step["seconds"] for step in steps))
        features[name] = Features(specimens.rows(np.concatenate(values)), seconds, names[0])
    return features


def _through_networks(
    specimens: Specimens, families: Mapping[str, NetworkFamily], runner: Runner
) -> dict[str, Features]:
    from dem.training.prediction import FixedNetwork, Items, predict  # imported late, since it loads torch

    images = specimens.measured_images()
    by_setting = {f"features.{name}": family for name, family in families.items()}
    keys = {name: digest(family.key()) for name, family in by_setting.items() if not family.is_users}

    def build(name: str) -> Any:
        with blaming(name):
            network = by_setting[name].network()
        if name in keys and digest(by_setting[name].key()) != keys[name]:
            raise DemError(f"The weights of {name} were changed during the run. Run the same command again.")
        return network

    def load(item: int, names: list[str]) -> dict[str, list[Any]]:
        crops, inputs = specimens.crops(images[item]), {}
        for name in names:
            with blaming(name):
                inputs[name] = [by_setting[name].measure(crop) for crop in crops]
        return inputs

    networks = {name: FixedNetwork(partial(build, name), keys.get(name)) for name in by_setting}
    counts = [len(specimens.boxes[image]) for image in images]
    items = Items(counts, load, [digest(specimens.key(image)) for image in images])
    title = next(iter(families)) if len(families) == 1 else f"Applying {len(families)} networks"
    outputs = predict(runner, networks, items, title).values()
    return {
        name: Features(specimens.rows(own.values), float(own.seconds.sum()), [])
        for name, own in zip(families, outputs, strict=True)
    }
