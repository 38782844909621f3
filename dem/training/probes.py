"""What a user's code gives for a fixed picture. A stored model keeps that, and so notices if the code has changed."""

from contextlib import suppress

import numpy as np
from torch import nn

from dem.features.family import Family, NetworkFamily
from dem.features.values import measure
from dem.imaging.picture import Picture
from dem.runs.cache import Cache
from dem.training.config import TrainerConfig
from dem.training.prediction import apply
from dem.training.runner import Runner


def probe_network(name: str, network: nn.Module, image_shape: tuple[int, ...]) -> np.ndarray:
    colour = _picture(image_shape[0])
    return _outputs(name, network, colour if len(image_shape) == 3 else colour[..., 0])


def probe_family(family: Family) -> dict[str, float]:
    """Each column that it gives twice alike, for the picture in grey and in colour."""
    first, second = _measured(family), _measured(family)
    return {name: value for name, value in first.items() if value == second.get(name)}


def still_gives(family: Family, probed: dict[str, float]) -> bool:
    now = _measured(family)
    return all(np.isclose(now.get(name, np.nan), value, rtol=1e-3, atol=1e-6) for name, value in probed.items())


def _picture(size: int) -> np.ndarray:
    """uint8 (size, size, 3), with all grey levels and detail at several scales."""
    y, x, channel = np.ogrid[:size, :size, :3]
    blobs = np.sin(x / (5 + channel) + y**2 / 900) * np.cos(y / 7 + x**2 / 1500)
    grain = (x * x * 7 + y * y * 13 + x * y * 3) % 41 - 20
    return np.clip(110 + 140 * blobs + grain, 0, 255).astype(np.uint8)


def _outputs(name: str, network: nn.Module, single_input: np.ndarray) -> np.ndarray:
    """Always on the CPU and in float32, so that the run's devices change nothing."""
    return apply(Runner(TrainerConfig(accelerator="cpu"), Cache()), name, network, single_input[None])


def _measured(family: Family) -> dict[str, float]:
    colour = _picture(192)
    measured: dict[str, float] = {}
    for kind, pixels in (("grey", colour[..., 0].copy()), ("colour", colour)):
        with suppress(Exception):  # it may be written for only one of them, or for real deposits alone
            values, names = _values(family, Picture(pixels))
            measured |= {f"{kind} {name}": float(value) for name, value in zip(names, values, strict=True)}
    return measured


def _values(family: Family, picture: Picture) -> tuple[np.ndarray, list[str]]:
    if not isinstance(family, NetworkFamily):
        (values,), names = measure(family, [picture])
        return values, names
    (values,) = _outputs("The network", family.network(), np.asarray(family.measure(picture)))
    return values, [str(column) for column in range(len(values))]
