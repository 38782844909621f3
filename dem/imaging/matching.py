"""Whether two photographs show the same scene, moved a little."""

import cv2
import numpy as np

_SIDE, _TILE = 256, 16
_PLAY = 5  # pixels by which a tile may lie off the common shift, as after a slight turn
_LEAST_TILES = 6


def matching_share(first: np.ndarray, second: np.ndarray) -> float:
    """The share of one grey image's distinct places that the other has too; 0 if it has hardly any.

    A place is distinct if it has detail in every direction, which the edge of a drop or a well has not.
    """
    first, second = _detail(first), _detail(second)
    window = cv2.createHanningWindow((_SIDE, _SIDE), cv2.CV_32F)
    shift, _ = cv2.phaseCorrelate(first.copy(), second.copy(), window)
    across, down = map(round, shift)
    corners = cv2.cornerEigenValsAndVecs(first, _TILE, 3)[_TILE // 2 :: _TILE, _TILE // 2 :: _TILE, :2]
    weak, strong = corners.min(axis=2), corners.max(axis=2)
    is_distinct = (weak > 0.25 * strong) & (weak >= min(4 * np.median(weak), np.quantile(weak, 0.7)))
    is_distinct &= weak > 0.02 * np.quantile(weak, 0.98)
    matches = []
    for top, left in _TILE * np.argwhere(is_distinct):
        y, x = top + down - _PLAY, left + across - _PLAY
        if min(x, y) >= 0 and max(x, y) + _TILE + 2 * _PLAY <= _SIDE:
            around = second[y : y + _TILE + 2 * _PLAY, x : x + _TILE + 2 * _PLAY]
            tile = first[top : top + _TILE, left : left + _TILE]
            matches.append(cv2.matchTemplate(around, tile, cv2.TM_CCOEFF_NORMED).max() > 0.8)
    return float(np.mean(matches)) if len(matches) >= _LEAST_TILES else 0


def _detail(grey: np.ndarray) -> np.ndarray:
    small = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(small, (0, 0), 0.7) - cv2.GaussianBlur(small, (0, 0), 2)
