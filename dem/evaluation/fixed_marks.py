"""Marks that stay in place from image to image, such as dust on the camera. A classifier reads a label from them."""

from functools import cache

import cv2
import numpy as np
import pandas as pd
from scipy.special import betainc, comb

from dem.data.splits import spread_over

_FEWEST, _MOST = 4, 24  # images of a label that are compared
_TILES = 8  # a side; a place is compared with the others in its tile, since deposits crowd in some parts
_BY_CHANCE = 1e-9  # at one place; an image has tens of thousands
_REACH = 4  # pixels of an overview from a speck to its neighbours
_FAINTEST = 2  # grey levels


def find_fixed_marks(images: pd.DataFrame) -> pd.DataFrame:
    """A row for each mark that one `label` has and another `lacks`, with its `x` and `y` in the file.

    What all labels have, such as the edge of a well, tells none of them apart.
    """
    images = images[images.overview.notna() & (images.label != "")]
    by_label = images.groupby("label", sort=False).overview
    overviews = {label: np.array(spread_over(own.tolist(), _MOST), np.float32) for label, own in by_label}
    specks = {label: np.array([_specks(overview) for overview in own]) for label, own in overviews.items()}
    rows = []
    for label in (label for label, own in specks.items() if len(own) >= _FEWEST and len(specks) > 1):
        left, top, width, height = images.window[images.label == label].iloc[0]
        side = specks[label].shape[1]
        for y, x in _places(overviews[label], specks[label]):
            if lacking := _labels_without(label, (y, x), overviews, specks):
                rows.append(
                    (label, left + int((x + 0.5) * width / side), top + int((y + 0.5) * height / side), lacking[0])
                )
    return pd.DataFrame(rows, columns=["label", "x", "y", "lacks"])


def _labels_without(
    label: str, place: tuple[int, int], overviews: dict[str, np.ndarray], specks: dict[str, np.ndarray]
) -> list[str]:
    """Those that have no such speck at this place of the overviews, in clearly more images than `label`."""
    at = np.s_[:, *place]
    speck, level = np.median(specks[label][at]), np.median(overviews[label][at])
    shows = {
        name: (specks[name][at] / speck > 1 / 3) | ((level - overviews[name][at]) / speck < 0.1) for name in specks
    }
    own, without = shows[label], []
    for other, theirs in shows.items():
        # The chance that the images which show it are dealt to the two labels so unevenly: Fisher's exact test.
        showing, counts = own.sum() + theirs.sum(), np.arange(own.sum(), len(own) + 1)
        p = (comb(len(own), counts) * comb(len(theirs), showing - counts)).sum() / comb(len(own) + len(theirs), showing)
        is_clear = (own.all() and not theirs.any()) or p < 0.001
        if is_clear and theirs.mean() < 1 / 3:
            without.append(other)
    return without


def _specks(overview: np.ndarray) -> np.ndarray:
    """How far each place lies over or under both its neighbours on a circle around the middle, which a rim follows."""
    smooth = cv2.GaussianBlur(overview, (0, 0), 0.6)
    before, after = (cv2.remap(smooth, grid, None, cv2.INTER_LINEAR) for grid in _neighbours(len(smooth)))
    over_both, under_both = smooth - np.maximum(before, after), smooth - np.minimum(before, after)
    inner = (np.maximum(over_both, 0) + np.minimum(under_both, 0))[_REACH:-_REACH, _REACH:-_REACH]
    return np.pad(inner, _REACH)


@cache
def _neighbours(side: int) -> list[np.ndarray]:
    middle = (side - 1) / 2
    y, x = np.indices((side, side)) - middle
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    turned = (angle + sign * _REACH / np.maximum(radius, 2) for sign in (-1, 1))
    return [(middle + radius[..., None] * np.dstack([np.cos(own), np.sin(own)])).astype(np.float32) for own in turned]


def _places(overviews: np.ndarray, specks: np.ndarray) -> list[list[int]]:
    """As y, x: where there is a speck in most images, and its contrast or its very grey level is beyond chance."""
    strength = np.abs(np.median(specks, axis=0))
    is_mark = (strength > _FAINTEST) & (_is_extreme(specks) | (_is_extreme(overviews) & (strength > 3 * _FAINTEST)))
    strength *= is_mark
    return np.argwhere(is_mark & (strength == cv2.dilate(strength, np.ones((11, 11), np.uint8)))).tolist()


def _is_extreme(maps: np.ndarray) -> np.ndarray:
    """Where far more of the images than chance gives have one of the highest values of their tile, or of the lowest."""
    count, side = len(maps), maps.shape[1] // _TILES
    tiles = maps.reshape(count, _TILES, side, _TILES, side).transpose(1, 3, 2, 4, 0).reshape(_TILES**2, -1, count)
    ordered, pooled = np.sort(tiles, axis=2), np.sort(tiles.reshape(_TILES**2, -1), axis=1)
    shares = np.arange(1, pooled.shape[1]) / pooled.shape[1]
    is_extreme = np.zeros(ordered.shape[:2], bool)
    for agreeing in {max(_FEWEST, round(share * count)) for share in (0.6, 0.9)}:
        # Of a tile's values, so many may be as extreme before that many images would agree by chance.
        rare = np.searchsorted(betainc(agreeing, count - agreeing + 1, shares), _BY_CHANCE)
        is_extreme |= ordered[..., count - agreeing] > pooled[:, [-1 - rare]]
        is_extreme |= ordered[..., agreeing - 1] < pooled[:, [rare]]
    return is_extreme.reshape(_TILES, _TILES, side, side).swapaxes(1, 2).reshape(maps.shape[1:])
