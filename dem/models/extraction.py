"""The one path from pixels to features, in training and prediction: it does the batching, devices and caching."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache as once
from functools import partial

import numpy as np

from dem.data.specimens import Specimens
from dem.features.family import Family, NetworkFamily
from dem.features.values import in_order, measure
from dem.imaging.picture import Picture
from dem.models.hardware import Hardware
from dem.runs.cache import Arrays, Cache, as_array, from_array
from dem.runs.errors import DemError, blaming
from dem.runs.files import digest
from dem.runs.progress import track
from dem.runs.threads import thread_map

_IMAGES_AT_ONCE = 16  # whose crops are decoded side by side for a network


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
    specimens: Specimens, families: Mapping[str, Family], hardware: Hardware, cache: Cache
) -> dict[str, Features]:
    """Each family's features: a cached step for each image and family, keyed by content, settings and code."""
    uncropped = {name: family for name, family in families.items() if family.whole_image and specimens.are_cropped}
    networks = {name: family for name, family in families.items() if isinstance(family, NetworkFamily)}
    plain = {name: family for name, family in families.items() if name not in uncropped | networks}

    features = _measured(specimens, plain, cache) if plain else {}
    for name, family in networks.items():
        features[name] = _through_network(name, family, specimens, hardware, cache)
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
            name: cache.quick_step("features", (key, keys[name]), partial(step, name, image, crops)) for name in keys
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


def _through_network(
    name: str, family: NetworkFamily, specimens: Specimens, hardware: Hardware, cache: Cache
) -> Features:
    from dem.models.inference import apply_to_each

    family_key = digest(family.key())
    keys = {image: (specimens.key(image), family_key, hardware.device.type) for image in specimens.measured_images()}
    steps = {image: step for image, key in keys.items() if (step := cache.finished("features", key))}
    if missing := [image for image in keys if image not in steps]:
        network = family.network()
        if not family.is_users and digest(family.key()) != family_key:
            raise DemError(f"The weights of {name} were changed during the run. Run the same command again.")
        batches = [missing[first : first + _IMAGES_AT_ONCE] for first in range(0, len(missing), _IMAGES_AT_ONCE)]
        for images in track(batches, name, len(batches)):
            prepared = thread_map(lambda image: [family.measure(crop) for crop in specimens.crops(image)], images)
            start = time.perf_counter()
            with blaming(f"features.{name}"):
                values = apply_to_each(network, [crop for crops in prepared for crop in crops], hardware.device)
            seconds = (time.perf_counter() - start) / len(images)
            ends = np.cumsum([len(crops) for crops in prepared])
            for image, rows in zip(images, np.split(values, ends[:-1]), strict=True):
                steps[image] = cache.quick_step("features", keys[image], {"values": rows, "seconds": seconds}.copy)
    ordered = [steps[image] for image in keys]
    return Features(specimens.rows([step["values"] for step in ordered]), _seconds(ordered), [])


def _seconds(steps: list[Arrays]) -> float:
    return float(sum(step["seconds"] for step in steps))
