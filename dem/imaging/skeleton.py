"""The skeleton of a mask: how long it is, and how often it branches."""

import cv2
import numpy as np

from dem.imaging.arrays import kernel

# (dy, dx) of the eight neighbours, from the right and against the clock. A pixel's code has a bit for each.
_NEIGHBOURS = np.array([(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)])
_BITS = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(bool)


def _removable() -> np.ndarray:
    """A table (2, 256) of the neighbourhood codes whose pixel may be removed, in each half of a thinning round."""
    sides, corners = _BITS[:, ::2], _BITS[:, 1::2]
    next_sides = np.roll(sides, -1, axis=1)
    splits_nothing = (~sides & (corners | next_sides)).sum(axis=1) == 1
    fullness = np.minimum((sides | corners).sum(axis=1), (corners | next_sides).sum(axis=1))
    is_no_end = (fullness == 2) | (fullness == 3)
    halves = (_BITS, np.roll(_BITS, 4, axis=1))
    faces_out = np.array([~((x[:, 1] | x[:, 2] | ~x[:, 7]) & x[:, 0]) for x in halves])
    return splits_nothing & is_no_end & faces_out


def _links() -> np.ndarray:
    """A table (256, 8) of the neighbours that each code links to. Two straight steps replace a diagonal link."""
    links, sides = _BITS.copy(), _BITS[:, ::2]
    links[:, 1::2] &= ~(sides | np.roll(sides, -1, axis=1))
    return links


_REMOVABLE, _LINKS = _removable(), _links()
_HALF_LENGTHS = _LINKS @ np.hypot(*_NEIGHBOURS.T) / 2


def skeleton_measures(mask: np.ndarray) -> tuple[float, int]:
    """The length of the skeleton, and its number of branch points. Branch points within three pixels count once.

    >>> cross = np.zeros((21, 21), bool)
    >>> cross[10], cross[:, 10] = True, True
    >>> skeleton_measures(cross)
    (40.0, 1)
    """
    padded, points, codes = framed_skeleton(mask)
    forks = np.zeros(padded.shape, np.uint8)
    forks.flat[points[_LINKS.sum(axis=1)[codes] > 2]] = 1
    pieces = cv2.connectedComponents(cv2.dilate(forks, np.ones((3, 3), np.uint8)))[0]
    return float(_HALF_LENGTHS[codes].sum()), pieces - 1


def framed_skeleton(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mask, thinned to lines of one pixel by the parallel method of Guo and Hall (1989).

    Returns:
        The skeleton in a frame of one pixel, the flat indices of its pixels, and their codes.
    """
    padded = cv2.copyMakeBorder(mask.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=0)
    offsets = _NEIGHBOURS @ (padded.shape[1], 1)
    points, codes = _thin(padded.reshape(-1), np.flatnonzero(padded.view(bool)), offsets, _REMOVABLE)
    return padded.view(bool), points, codes


@kernel
def _thin(
    pixels: np.ndarray, points: np.ndarray, offsets: np.ndarray, removable: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Thin the flattened mask `pixels` in place. Returns the `points` that remain, and their neighbourhood codes."""
    codes, count = np.zeros(len(points), np.uint8), len(points)
    half = idle = 0
    while idle < 2:
        for index in range(count):
            code = 0
            for bit in range(8):
                code |= pixels[np.uint64(points[index] + offsets[bit])] << bit
            codes[index] = code
        kept = 0
        for index in range(count):
            stays = not removable[half, codes[index]]
            pixels[points[index]] = stays
            points[kept] = points[index]
            kept += stays
        idle = idle + 1 if kept == count else 0
        half, count = 1 - half, kept
    return points[:count], codes[:count]
