"""The one extractor above all feature families: it does their batching, devices and caching."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache as once
from functools import partial

import numpy as np

from dem.data.specimens import Specimens
from dem.features.family import Family, NetworkFamily
from dem.imaging.picture import Picture
from dem.models.hardware import Hardware
from dem.runs.cache import Arrays, Cache
from dem.runs.errors import DemError
from dem.runs.files import digest
from dem.runs.progress import track
from dem.runs.threads import thread_map


@dataclass(frozen=True)
class Features:
    values: np.ndarray  # a row a specimen
    seconds: float  # that it took when it was computed


def extract(
    specimens: Specimens, families: Mapping[str, Family], hardware: Hardware, cache: Cache
) -> dict[str, Features]:
    """Each family's features: a cached step for each image and family, keyed by content and parameters."""
    plain = {name: family for name, family in families.items() if not isinstance(family, NetworkFamily)}
    family_keys = {name: digest(family.key()) for name, family in plain.items()}

    def measure_image(image: int) -> dict[str, Arrays]:
        crops = once(partial(specimens.crops, image))  # decoded once for all families, or not at all
        key = digest(specimens.key(image))
        return {
            name: cache.quick_step("features", (key, family_keys[name]), partial(_measure, family, crops))
            for name, family in plain.items()
        }

    measured = thread_map(measure_image, range(len(specimens.images)), "Measuring features") if plain else []
    features = {}
    for name, family in families.items():
        if isinstance(family, NetworkFamily):
            steps = _through_network(name, family, specimens, hardware, cache)
        else:
            steps = [of_image[name] for of_image in measured]
        features[name] = Features(specimens.rows([s["values"] for s in steps]), float(sum(s["seconds"] for s in steps)))
    return features


def _measure(family: Family, crops: Callable[[], list[Picture]]) -> Arrays:
    pictures, start = crops(), time.perf_counter()
    values = np.array([family.measure(picture) for picture in pictures])
    return {"values": values, "seconds": np.array(time.perf_counter() - start)}


def _through_network(
    name: str, family: NetworkFamily, specimens: Specimens, hardware: Hardware, cache: Cache
) -> list[Arrays]:
    from dem.models.inference import predict_batches

    family_key = family.key(), hardware.device.type
    keys = [(specimens.key(image), family_key) for image in range(len(specimens.images))]
    steps = {image: step for image, key in enumerate(keys) if (step := cache.finished("features", key))}
    if missing := [image for image in range(len(keys)) if image not in steps]:
        crops = sum(len(specimens.boxes[image]) for image in missing)
        size = 2 if hardware.device.type == "cpu" else 32
        batches = np.array_split(missing, min(-(-crops // size), len(missing)))

        def prepare(images: np.ndarray) -> np.ndarray:
            parts = thread_map(lambda i: _measure(family, partial(specimens.crops, i))["values"], images.tolist())
            return np.concatenate(parts)

        def store(index: int, values: np.ndarray, seconds: float) -> None:
            ends = np.cumsum([len(specimens.boxes[image]) for image in batches[index]])
            for image, rows in zip(batches[index], np.split(values, ends[:-1]), strict=True):
                result = {"values": rows, "seconds": seconds * len(rows) / len(values)}
                steps[image] = cache.step("features", keys[image], result.copy)

        network = family.network()
        if family.key() != family_key[0]:
            raise DemError(f"The weights of {name} were changed during the run. Run the same command again.")
        predict_batches(network, map(prepare, track(batches, name, len(batches))), store, hardware)
    return [steps[image] for image in range(len(keys))]
