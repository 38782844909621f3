"""The one path from pixels to features, in training and prediction: it does the batching, devices and caching."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache as once
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from dem.data.specimens import Specimens
from dem.features.family import Family, NetworkFamily
from dem.features.values import in_order, measure
from dem.imaging.picture import Picture
from dem.runs.cache import Arrays, Cache, as_array, from_array
from dem.runs.errors import DemError, blaming
from dem.runs.files import digest
from dem.runs.threads import return_freed_memory, thread_map
from dem.training.config import TrainerConfig


@dataclass(frozen=True)
class Features:
    """A family's values.

    Attributes:
        values: A row a specimen.
        seconds: That it took when it was computed.
        names: Of the columns. A network's are left to its family, since they take time to find.
    """

    values: np.ndarray
    seconds: float
    names: list[str]


def extract(
    specimens: Specimens, families: Mapping[str, Family], hardware: TrainerConfig, cache: Cache
) -> dict[str, Features]:
    """Each family's features. Ours are a cached step for each image, and a user's are measured afresh."""
    uncropped = {name: family for name, family in families.items() if family.whole_image and specimens.are_cropped}
    networks = {name: family for name, family in families.items() if isinstance(family, NetworkFamily)}
    plain = {name: family for name, family in families.items() if name not in uncropped | networks}

    features = _measured(specimens, plain, cache) if plain else {}
    if networks:
        features |= _through_networks(specimens, networks, hardware, cache)
        return_freed_memory()
    if uncropped:
        for name, of_images in extract(specimens.uncropped(), uncropped, hardware, cache).items():
            features[name] = replace(of_images, values=of_images.values[specimens.table.image])
    return {name: features[name] for name in families}


def _measured(specimens: Specimens, families: Mapping[str, Family], cache: Cache) -> dict[str, Features]:
    keys = {name: digest(family.key()) for name, family in families.items()}
    paths = specimens.images.table.path.tolist()

    def step(name: str, image: int, crops: Callable[[], list[Picture]]) -> Arrays:
        pictures, start = crops(), time.perf_counter()
        with blaming(f"features.{name} on {paths[image]}"):
            values, names = measure(families[name], pictures)
        return {"values": values, "names": as_array(names), "seconds": np.array(time.perf_counter() - start)}

    def measure_image(image: int) -> dict[str, Arrays]:
        crops = once(partial(specimens.crops, image))  # decoded once for all families, or not at all
        key = digest(specimens.key(image))
        return {
            name: _step(cache, families[name], (key, keys[name]), partial(step, name, image, crops)) for name in keys
        }

    measured = thread_map(measure_image, specimens.measured_images(), "Measuring features")
    features = {}
    for name in families:
        steps = [of_image[name] for of_image in measured]
        names = [from_array(step["names"]) for step in steps]
        with blaming(f"features.{name}"):
            values = [in_order(step["values"], own, names[0]) for step, own in zip(steps, names, strict=True)]
        features[name] = Features(specimens.rows(values), _seconds(steps), names[0])
    return features


def _through_networks(
    specimens: Specimens, families: Mapping[str, NetworkFamily], hardware: TrainerConfig, cache: Cache
) -> dict[str, Features]:
    images, device = specimens.measured_images(), hardware.device
    family_keys = {name: digest(family.key()) for name, family in families.items()}
    image_keys = {image: digest(specimens.key(image), device.type) for image in images}
    keys = {(name, image): (family_keys[name], image_keys[image]) for name in families for image in images}
    ours = {job: key for job, key in keys.items() if not families[job[0]].is_users}
    steps = {job: step for job, key in ours.items() if (step := cache.finished("features", key))}
    if missing := {job: key for job, key in keys.items() if job not in steps}:
        steps |= _computed(specimens, families, missing, hardware, cache)
        return_freed_memory()  # the networks', before the steps are joined
    features = {}
    for name in families:
        own = [steps.pop((name, image)) for image in images]
        features[name] = Features(specimens.rows([step["values"] for step in own]), _seconds(own), [])
    return features


def _computed(
    specimens: Specimens,
    families: Mapping[str, NetworkFamily],
    missing: dict[tuple[str, int], tuple[str, str]],
    hardware: TrainerConfig,
    cache: Cache,
) -> dict[tuple[str, int], Arrays]:
    """The step of each family and image that is `missing`, which gives the keys of both.

    A job decodes a few images once, for all networks. Jobs run side by side, so that decoding overlaps the rest.
    """
    from dem.training.prediction import apply_to_each, in_parts

    device, networks, steps = hardware.device, {}, {}
    for name, key in {name: key for (name, _), (key, _) in missing.items()}.items():
        with blaming(f"features.{name}"):
            networks[name] = families[name].network().to(device).eval()
        if not families[name].is_users and digest(families[name].key()) != key:
            raise DemError(f"The weights of {name} were changed during the run. Run the same command again.")

    def measure_images(some: list[int]) -> None:
        prepared: dict[str, dict[int, list[Any]]] = defaultdict(dict)
        for image in some:
            crops = specimens.crops(image)
            for name in (name for name in networks if (name, image) in missing):
                with blaming(f"features.{name}"):
                    prepared[name][image] = [families[name].measure(crop) for crop in crops]
        for name, of_images in prepared.items():
            start = time.perf_counter()
            with blaming(f"features.{name}"):
                values = apply_to_each(networks[name], list(chain(*of_images.values())), device)
            seconds = (time.perf_counter() - start) / len(of_images)
            ends = np.cumsum([len(crops) for crops in of_images.values()])
            for image, rows in zip(of_images, np.split(values, ends[:-1]), strict=True):
                result = {"values": rows, "seconds": np.array(seconds)}
                steps[name, image] = _step(cache, families[name], missing[name, image], result.copy)

    title = next(iter(networks)) if len(networks) == 1 else f"Applying {len(networks)} networks"
    in_parts(measure_images, sorted({image for _, image in missing}), device, title)
    return steps


def _step(cache: Cache, family: Family, key: object, compute: Callable[[], Arrays]) -> Arrays:
    return compute() if family.is_users else cache.quick_step("features", key, compute)


def _seconds(steps: list[Arrays]) -> float:
    return float(sum(step["seconds"] for step in steps))
