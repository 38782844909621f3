"""Whether two photographs show the same scene, moved a little."""

import cv2
import numpy as np

_SIDE, _TILE = 256, 16  # pixels a side, of the resized images and of a tile
_SLACK = 5  # pixels by which a tile may lie off the common shift, as after a slight turn
_MIN_TILES = 6


def matching_share(first: np.ndarray, second: np.ndarray) -> float:
    """The share of the distinct tiles of one grey image that the other shows too; 0 if it has hardly any.

    A tile is distinct if it has detail in every direction, unlike the edge of a drop or of a well.
    """
    first, second = _band_pass(first), _band_pass(second)
    window = cv2.createHanningWindow((_SIDE, _SIDE), cv2.CV_32F)
    shift, _ = cv2.phaseCorrelate(first.copy(), second.copy(), window)
    across, down = map(round, shift)
    eigenvalues = cv2.cornerEigenValsAndVecs(first, _TILE, 3)[_TILE // 2 :: _TILE, _TILE // 2 :: _TILE, :2]
    weak, strong = eigenvalues.min(axis=2), eigenvalues.max(axis=2)
    is_distinct = (weak > 0.25 * strong) & (weak >= min(4 * np.median(weak), np.quantile(weak, 0.7)))
    is_distinct &= weak > 0.02 * np.quantile(weak, 0.98)
    matches = []
    for top, left in _TILE * np.argwhere(is_distinct):
        y, x = top + down - _SLACK, left + across - _SLACK
        if min(x, y) >= 0 and max(x, y) + _TILE + 2 * _SLACK <= _SIDE:
            around = second[y : y + _TILE + 2 * _SLACK, x : x + _TILE + 2 * _SLACK]
            tile = first[top : top + _TILE, left : left + _TILE]
            matches.append(cv2.matchTemplate(around, tile, cv2.TM_CCOEFF_NORMED).max() > 0.8)
    return float(np.mean(matches)) if len(matches) >= _MIN_TILES else 0


def _band_pass(grey: np.ndarray) -> np.ndarray:
    small = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(small, (0, 0), 0.7) - cv2.GaussianBlur(small, (0, 0), 2)
