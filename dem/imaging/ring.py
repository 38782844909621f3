"""Find the rim of a round or oval drop, even if it is faint or the substrate around it is scratched.

Along a rim the gradient points inwards everywhere, or outwards everywhere. Along any other closed curve it cancels.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from scipy import fft
from scipy.special import j1

from dem.imaging.arrays import kernel

_FFT_SIDE = 192  # the side of the Fourier transform of the half-size image, which has at most 128 pixels a side
_RADII = np.arange(14, 74)  # the radii that are tried in the half-size image
_ANGLES = np.linspace(0, 2 * np.pi, 360, endpoint=False)
_POOLED = 3  # neighbouring angles that are summed before a curve is bent
_SEEDS = 3  # the best circles that are bent into rings
_SECTORS = 12  # the parts of a ring in which its support is judged
_BEYOND_DOUBT = 20  # a ring of this strength ends the search


@dataclass(frozen=True)
class Ring:
    """A smooth closed curve.

    Attributes:
        points: (N, 2), as x, y.
        strength: The gradient across it, in standard errors. Texture alone gives up to about 13.
        support: The share of its sectors within the frame in which it is seen.
    """

    points: np.ndarray
    strength: float
    support: float


def find_ring(grey: np.ndarray, valid: np.ndarray) -> Ring:
    """The strongest ring in a float image of at most 256 pixels a side, from its `valid` pixels."""
    gradient, rings = _levelled_gradient(grey, valid), []
    for seed in _seeds(grey, valid):
        rings.append(_fit_ring(gradient, *seed))
        if rings[-1].strength > _BEYOND_DOUBT and rings[-1].support > 0.9:
            break
    return max(rings, key=lambda ring: ring.strength)


def _seeds(grey: np.ndarray, valid: np.ndarray) -> Iterator[tuple[float, float, int]]:
    """Yield circles to start from, as x, y, radius. The first fits an image that was cropped to its drop."""
    half = [max(side // 2, 1) for side in grey.shape[::-1]]
    yield half[0], half[1], max(min(half) - 2, 14)
    coarse = [cv2.resize(image, half, interpolation=cv2.INTER_AREA) for image in (grey, valid.astype(np.float32))]
    for x, y, radius in _circles(_levelled_gradient(*coarse)):
        yield 2 * x + 0.5, 2 * y + 0.5, 2 * radius


def _levelled_gradient(grey: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The gradient, (H, W, 2), levelled off so that a few bright crystals count no more than a faint line."""
    across, down = cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1)
    squares = across**2 + down**2
    levelled = np.dstack([across, down]) / np.sqrt(squares + np.median(squares[::2, ::2]) + 1)[..., None]
    glare = cv2.blur(levelled, (max(grey.shape) // 12 | 1,) * 2)  # it slopes in one direction over a wide area
    return (levelled - glare) * valid[..., None]


def _circles(gradient: np.ndarray) -> list[tuple[int, int, int]]:
    """The best few circles as x, y, radius. The sum along a circle is a convolution, so one FFT scores them all."""
    height, width = gradient.shape[:2]
    across, down = fft.rfft2(np.moveaxis(gradient, 2, 0), (_FFT_SIDE, _FFT_SIDE))
    directions, bessels = _circle_spectra()
    outflow = bessels * (directions[0] * across + directions[1] * down)
    steps = fft.irfft(fft.ifft(outflow, axis=1, overwrite_x=True)[:, :height], axis=2)[..., :width]
    # A rim is either a step in brightness or a thin line, which is two opposite steps.
    evidence = np.maximum(np.abs(steps[1:-1]), np.abs(steps[2:] - steps[:-2]) / np.float32(2**0.5))
    circles = []
    for _ in range(_SEEDS):
        size, y, x = np.unravel_index(evidence.argmax(), evidence.shape)
        circles.append((int(x), int(y), int(_RADII[size + 1])))
        evidence[tuple(slice(max(at - 3, 0), at + 4) for at in (size, y, x))] = 0
    return circles


@cache
def _circle_spectra() -> tuple[np.ndarray, np.ndarray]:
    """The spectrum of the unit vectors around a circle: the direction of each frequency, times a Bessel function."""
    down, across = np.meshgrid(fft.fftfreq(_FFT_SIDE), fft.rfftfreq(_FFT_SIDE), indexing="ij")
    frequency = np.hypot(down, across)
    distinct, place = np.unique(frequency, return_inverse=True)
    bessels = np.sqrt(_RADII)[:, None] * j1(2 * np.pi * _RADII[:, None] * distinct) * np.sinc(distinct) ** 2
    directions = 1j * np.stack([across, down]) / np.maximum(frequency, 1e-9)
    return directions.astype(np.complex64), np.ascontiguousarray(bessels.astype(np.float32)[:, place])


def _fit_ring(gradient: np.ndarray, x: float, y: float, radius: int) -> Ring:
    """Bend a circle to where the gradient across it is strongest."""
    radii = np.arange(0.75 * radius, 1.3 * radius, 0.5, dtype=np.float32)
    outwards = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).astype(np.float32)
    grid = np.array([x, y], np.float32) + outwards[:, None] * radii[:, None]
    polar = cv2.remap(gradient, grid, None, cv2.INTER_LINEAR)
    step = polar[..., 0] * outwards[:, :1] + polar[..., 1] * outwards[:, 1:]
    line = (np.roll(step, 2, axis=1) - np.roll(step, -2, axis=1)) / np.float32(2**0.5)
    # Where scratches run along the curve they are noise, and there it counts for less.
    weight = 1 / (np.square(step).mean(axis=1, keepdims=True) + 0.05)
    noise = np.sqrt((weight**2 * np.square(step).mean(axis=1, keepdims=True)).sum() * max(1, 115 / radius)) + 1e-6
    start = np.full(len(_ANGLES) // _POOLED, 2.0 * (radius - radii[0]))
    # The rim may be a step up, a step down, a bright line or a dark line.
    kinds = [weight * evidence for evidence in (step, -step, line, -line)]
    kinds = [evidence.reshape(-1, _POOLED, len(radii)).sum(axis=1) for evidence in kinds]
    fits = [_bend(evidence, start.copy(), _moves()) for evidence in kinds]
    best = int(np.argmax([total for _, total in fits]))
    path, total = fits[best]
    outwards, step = outwards[1::_POOLED], step[1::_POOLED]
    columns = (path + 0.5).astype(int).clip(0, len(radii) - 1)
    sectors = kinds[best][np.arange(len(path)), columns].reshape(_SECTORS, -1).sum(axis=1)
    in_frame = (step[np.arange(len(path)), columns] != 0).reshape(_SECTORS, -1).mean(axis=1) > 0.5
    support = np.sum(in_frame & (sectors > 1.5 * noise / _SECTORS**0.5)) / max(in_frame.sum(), _SECTORS / 2)
    reach = radii[0] + path / 2 + (2 if best >= 2 else 1)  # a line lies inside its outer edge
    return Ring(np.array([x, y]) + outwards * reach[:, None], float(total / noise), float(support))


@cache
def _moves() -> np.ndarray:
    """Ways to bend a curve: outwards all round, on one side, on two opposite sides, and a little on three."""
    facing = np.cos(_ANGLES - np.arange(8)[:, None] * np.pi / 4)
    one_side = [*(facing * (1 + facing) / 2), *(np.square(1 + facing[::2]) / 4)]  # the first keep the width
    two_sides = [np.square(np.cos(_ANGLES - side)) for side in np.arange(4) * np.pi / 4]
    three_sides = [0.1 * np.cos(3 * _ANGLES), 0.1 * np.sin(3 * _ANGLES)]
    return np.array([*one_side, np.ones(len(_ANGLES)), *two_sides, *three_sides])[:, 1::_POOLED].copy()


@kernel
def _bend(evidence: np.ndarray, path: np.ndarray, moves: np.ndarray) -> tuple[np.ndarray, float]:
    """Apply the best of the `moves` to `path` until none raises the `evidence` (angles, radii) that lies along it."""
    rows, columns = evidence.shape
    best, reach = -np.inf, columns // 3
    for _ in range(8):
        chosen, chosen_size = -1, 0
        for move in range(len(moves)):
            for size in range(-reach, reach + 1, max(reach // 8, 1)):
                total = 0.0
                for row in range(rows):
                    total += evidence[row, min(max(int(path[row] + size * moves[move, row] + 0.5), 0), columns - 1)]
                if total > best:
                    best, chosen, chosen_size = total, move, size
        if chosen >= 0:
            path += chosen_size * moves[chosen]
        elif reach > 8:
            reach = 8
        else:
            break
    return path, best
