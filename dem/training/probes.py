"""What a user's family measures in a fixed picture. A model keeps it, and so notices if the code has changed."""

from contextlib import suppress

import numpy as np
import torch

from dem.features.family import Family, NetworkFamily
from dem.features.values import measure
from dem.imaging.picture import Picture


def probe(family: Family) -> dict[str, float]:
    """Each column that it gives, and gives again, for the picture in grey and in colour."""
    first, second = _measured(family), _measured(family)
    return {name: value for name, value in first.items() if value == second.get(name)}


def still_gives(family: Family, probed: dict[str, float]) -> bool:
    now = _measured(family)
    return all(np.isclose(now.get(name, np.nan), value, rtol=1e-3, atol=1e-6) for name, value in probed.items())


def probe_picture(size: int) -> np.ndarray:
    """uint8 (size, size, 3), with all grey levels and detail at several scales."""
    y, x, channel = np.ogrid[:size, :size, :3]
    blobs = np.sin(x / (5 + channel) + y**2 / 900) * np.cos(y / 7 + x**2 / 1500)
    grain = (x * x * 7 + y * y * 13 + x * y * 3) % 41 - 20
    return np.clip(110 + 140 * blobs + grain, 0, 255).astype(np.uint8)


def _measured(family: Family) -> dict[str, float]:
    colour = probe_picture(192)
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
    with torch.no_grad():
        (values,) = family.network().cpu().eval()(torch.as_tensor(family.measure(picture))[None]).numpy()
    return values, [str(column) for column in range(len(values))]
