"""Writes the files in this folder with Zeiss's pylibCZIrw, which has no build for our Python. Run it on 3.12."""

from itertools import product
from pathlib import Path

import numpy as np
from pylibCZIrw import czi

HERE = Path(__file__).parent


def noise(seed, shape):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def write(name, planes):
    (HERE / name).unlink(missing_ok=True)
    with czi.create_czi(str(HERE / name)) as file:
        for pixels, place in planes:
            file.write(np.ascontiguousarray(np.atleast_3d(pixels)[..., ::-1]), **place)
        file.write_metadata(scale_x=0.65e-6, scale_y=0.65e-6)


if __name__ == "__main__":
    stack = noise(0, (3, 40, 50)) * np.uint16(16)
    write("channels.czi", [(plane, {"plane": {"C": channel}}) for channel, plane in enumerate(stack)])
    write("colour.czi", [(noise(1, (40, 50, 3)), {})])
    # The digits of a plane's value are its scene, time, depth and channel.
    places = product(range(2), range(2), range(3), range(2))
    planes = [
        (
            np.full((4, 6), 1000 * s + 100 * t + 10 * z + c, np.uint16),
            {"scene": s, "location": (20 * s, 0), "plane": {"T": t, "Z": z, "C": c}},
        )
        for s, t, z, c in places
    ]
    write("scenes.czi", planes)
