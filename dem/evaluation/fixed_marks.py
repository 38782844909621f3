"""Find marks that stay in place from image to image, such as dust on the camera, and could give a label away."""

from functools import cache

import cv2
import numpy as np
import pandas as pd
from scipy.special import betainc, comb

from dem.data.splits import evenly_spaced

_FEWEST_IMAGES, _MOST_IMAGES = 4, 24  # that are compared for each label
_TILES = 8  # along a side; a pixel is compared with the others in its tile, since deposits crowd in some parts
_FALSE_ALARM_RATE = 1e-9  # at one pixel; an overview has tens of thousands
_REACH = 4  # the distance from a speck to the neighbours that it is compared with, in pixels of an overview
_FAINTEST = 2  # the least contrast of a mark, in grey levels


def find_fixed_marks(images: pd.DataFrame) -> pd.DataFrame:
    """A row for each mark that one `label` has and another `lacks`, with its `x` and `y` in the file.

    Marks are sought in the images' small overviews. What all labels have, such as the edge of a well, is not listed.
    """
    images = images[images.overview.notna() & (images.label != "")]
    by_label = images.groupby("label", sort=False).overview
    overviews = {label: np.array(evenly_spaced(stack.tolist(), _MOST_IMAGES), np.float32) for label, stack in by_label}
    specks = {label: np.array([_specks(overview) for overview in stack]) for label, stack in overviews.items()}
    rows = []
    for label in (label for label, stack in specks.items() if len(stack) >= _FEWEST_IMAGES and len(specks) > 1):
        left, top, width, height = images.window[images.label == label].iloc[0]
        side = specks[label].shape[1]
        for y, x in _mark_positions(overviews[label], specks[label]):
            if lacking := _labels_without(label, (y, x), overviews, specks):
                file_x, file_y = left + int((x + 0.5) * width / side), top + int((y + 0.5) * height / side)
                rows.append((label, file_x, file_y, lacking[0]))
    return pd.DataFrame(rows, columns=["label", "x", "y", "lacks"])


def _labels_without(
    label: str, position: tuple[int, int], overviews: dict[str, np.ndarray], specks: dict[str, np.ndarray]
) -> list[str]:
    """The labels that show the speck at this position in clearly fewer of their images than `label` does."""
    at = np.s_[:, *position]
    speck, level = np.median(specks[label][at]), np.median(overviews[label][at])
    shows = {
        name: (specks[name][at] / speck > 1 / 3) | ((level - overviews[name][at]) / speck < 0.1) for name in specks
    }
    here, without = shows[label], []
    for other, there in shows.items():
        # Fisher's exact test of whether `label` shows the speck in a larger share of its images than `other`.
        showing, counts = here.sum() + there.sum(), np.arange(here.sum(), len(here) + 1)
        p = (comb(len(here), counts) * comb(len(there), showing - counts)).sum() / comb(len(here) + len(there), showing)
        is_clear = (here.all() and not there.any()) or p < 0.001
        if is_clear and there.mean() < 1 / 3:
            without.append(other)
    return without


def _specks(overview: np.ndarray) -> np.ndarray:
    """Each pixel's contrast to both its neighbours on a circle around the middle. A droplet's rim has none there."""
    smooth = cv2.GaussianBlur(overview, (0, 0), 0.6)
    before, after = (cv2.remap(smooth, grid, None, cv2.INTER_LINEAR) for grid in _neighbours(len(smooth)))
    over_both, under_both = smooth - np.maximum(before, after), smooth - np.minimum(before, after)
    inner = (np.maximum(over_both, 0) + np.minimum(under_both, 0))[_REACH:-_REACH, _REACH:-_REACH]
    return np.pad(inner, _REACH)


@cache
def _neighbours(side: int) -> list[np.ndarray]:
    """The two `cv2.remap` grids that move each pixel by `_REACH` along its circle, one in each direction."""
    middle = (side - 1) / 2
    y, x = np.indices((side, side)) - middle
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    turned = (angle + sign * _REACH / np.maximum(radius, 2) for sign in (-1, 1))
    directions = (np.dstack([np.cos(turn), np.sin(turn)]) for turn in turned)
    return [(middle + radius[..., None] * direction).astype(np.float32) for direction in directions]


def _mark_positions(overviews: np.ndarray, specks: np.ndarray) -> list[list[int]]:
    """The y, x at which most images have a speck, and agree beyond chance in its contrast or its grey level."""
    strength = np.abs(np.median(specks, axis=0))
    is_mark = (strength > _FAINTEST) & (_is_extreme(specks) | (_is_extreme(overviews) & (strength > 3 * _FAINTEST)))
    # A rim that always lies in one corner of a tile is extreme for that tile, but not for its own surroundings.
    is_mark &= strength > 2 * cv2.blur(np.abs(specks).mean(axis=0), (9, 9))
    strength *= is_mark
    return np.argwhere(is_mark & (strength == cv2.dilate(strength, np.ones((11, 11), np.uint8)))).tolist()


def _is_extreme(maps: np.ndarray) -> np.ndarray:
    """A mask of the pixels at which improbably many images have one of their tile's highest, or lowest, values."""
    count, side = len(maps), maps.shape[1] // _TILES
    tiles = maps.reshape(count, _TILES, side, _TILES, side).transpose(1, 3, 2, 4, 0).reshape(_TILES**2, -1, count)
    ordered, pooled = np.sort(tiles, axis=2), np.sort(tiles.reshape(_TILES**2, -1), axis=1)
    shares = np.arange(1, pooled.shape[1]) / pooled.shape[1]
    is_extreme = np.zeros(ordered.shape[:2], bool)
    for agreeing in {max(_FEWEST_IMAGES, round(share * count)) for share in (0.6, 0.9)}:
        # The number of a tile's values that may count as extreme, before `agreeing` images would have one by chance.
        rare = np.searchsorted(betainc(agreeing, count - agreeing + 1, shares), _FALSE_ALARM_RATE)
        is_extreme |= ordered[..., count - agreeing] > pooled[:, [-1 - rare]]
        is_extreme |= ordered[..., agreeing - 1] < pooled[:, [rare]]
    return is_extreme.reshape(_TILES, _TILES, side, side).swapaxes(1, 2).reshape(maps.shape[1:])
