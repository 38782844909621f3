"""Whether the deposit is brighter or darker than its substrate, as far as one image shows."""

import cv2
import numpy as np

from dem.imaging.picture import halved

_SIDE = 96  # pixels a side of the thumbnail from which the background is estimated
_STANDS_OUT = 7  # a deposit lies this many spreads from the substrate; the gaps of a confluent one reach about 5
_BARE_SPREAD = 4  # the bare floor of a well has a spread below this many grey levels


def deposit_contrast(grey: np.ndarray, usable: np.ndarray | None) -> tuple[int, float]:
    """Judge from a uint8 image whether its deposit is bright or dark.

    A substrate is known by being even: many pixels have nearly one level, and the deposit lies far to one side of it.
    Failing that, a drop may fill a part of the image that is brighter or darker than the rest.

    Returns:
        The vote: 1 for a bright deposit, -1 for a dark one, and 0 if the image shows no substrate.
        The skew of its fine detail, from -1 (dark) to 1 (bright). In a confluent deposit it points to the gaps.
    """
    if min(grey.shape) < 16:
        return 0, 0
    picture = halved(grey, 300)
    small = cv2.resize(picture, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    background = cv2.medianBlur(small, 21)  # a median keeps the edge of a well or of a filled drop
    steps = cv2.morphologyEx(background, cv2.MORPH_GRADIENT, np.ones((9, 9), np.uint8))
    is_level = steps <= max(0.3 * np.ptp(np.quantile(small, [0.01, 0.99])), 8)
    detail = picture - cv2.resize(background.astype(np.float32), picture.shape[::-1])

    inner = _inner_part(background, is_level, np.abs(small.astype(np.float32) - background))
    counted = is_level if inner is None else is_level & inner
    if usable is not None:
        counted = counted & _resized(usable, small.shape)
    values = detail[_resized(counted, picture.shape)] if counted.mean() > 0.02 else np.zeros(4)
    values = np.sort(values[:: 1 + len(values) // 30_000]).astype(np.float64)
    outliers = len(values) // 1000
    level, spread = _densest_quarter(values)
    excess = values[outliers : len(values) - outliers] - level
    skew, skew_from_substrate = _skew(excess - excess.mean()), _skew(excess)
    if np.abs(excess).max() >= _STANDS_OUT * spread and abs(skew_from_substrate) > 0.5:
        return int(np.sign(skew_from_substrate)), skew
    if inner is None:
        return 0, skew
    is_brighter = background[inner].mean() > background[~inner].mean()
    is_blank_well = is_brighter and spread < _BARE_SPREAD
    return 0 if is_blank_well else 1 if is_brighter else -1, skew


def _inner_part(background: np.ndarray, is_level: np.ndarray, roughness: np.ndarray) -> np.ndarray | None:
    """If a step splits the background in two, the mask of the enclosed part, or else of the much rougher one."""
    is_bright = cv2.threshold(background, 0, 1, cv2.THRESH_OTSU)[1]
    boundary = cv2.morphologyEx(is_bright, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).view(bool)
    if not boundary.any() or is_level[boundary].mean() > 0.5:
        return None
    bright = is_bright.view(bool)
    on_frame = np.concatenate([bright[0], bright[-1], bright[:, 0], bright[:, -1]]).mean()
    if not 0.35 < on_frame < 0.65:
        return bright if on_frame < 0.5 else ~bright
    bright_roughness, dark_roughness = np.median(roughness[bright]) + 0.5, np.median(roughness[~bright]) + 0.5
    if max(bright_roughness, dark_roughness) < 3 * min(bright_roughness, dark_roughness):
        return None
    return bright if bright_roughness > dark_roughness else ~bright


def _densest_quarter(ordered: np.ndarray) -> tuple[float, float]:
    """The middle of the densest quarter of sorted values, and the standard deviation that its width implies."""
    quarter = len(ordered) // 4
    widths = ordered[quarter:] - ordered[: len(ordered) - quarter]
    start = widths.argmin()
    # The central quarter of a normal distribution is 0.64 deviations wide. Rounding to grey levels adds 0.5.
    return ordered[start] + widths[start] / 2, widths[start] / 0.64 + 0.5


def _skew(values: np.ndarray) -> float:
    """The side of 0 on which the large values lie, from -1 (all negative) to 1 (all positive)."""
    cubes = values * values * values
    return float(cubes.sum() / max(np.abs(cubes).sum(), 1e-9))


def _resized(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(mask.view(np.uint8), shape[::-1], interpolation=cv2.INTER_NEAREST).view(bool)
