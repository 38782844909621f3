"""One grey scale for the whole set, so that dim images keep their texture and labels stay comparable."""

import math

import numpy as np
import pandas as pd

from dem.data.guesses import Guess, Question, examples
from dem.data.levels import WIDENING_FACTORS, Scale, nominal_size

_BLANK_SPAN = 20  # levels; a set that spans fewer is only noise, and is not stretched
_MIN_IMAGES_TO_ASK = 5  # in a smaller set, two images are too many to count as outliers


def guess_grey_scale(images: pd.DataFrame) -> tuple[Scale, Guess]:
    """Return the scale of `fit_scale`, or ask if it depends on a single image."""
    scale = fit_scale(images)
    is_deep = images.deep
    if min(is_deep.sum(), (~is_deep).sum()) > 1 and not scale.is_nominal and not _widening_factor(images):
        raise Question(
            f"Some images have 8 bits ({examples(images.path[~is_deep])}) and others more "
            f"({examples(images.path[is_deep])}). They do not fill their range, so nothing shows how the two kinds "
            "compare. Save all images in the same way, or give the depth of the deeper ones in data.bit_depth."
        )
    if (narrower := fit_scale(images, left_out=2)) != scale:
        odd = images.path[narrower.clips(images) & ~scale.clips(images)].tolist()
        odd += images.path[scale.clips(images)].tolist()
        raise Question(
            f"The grey scale hangs on images that reach beyond all others: {examples(odd)}. "
            f"Give data.grey_range={scale.as_grey_range} to keep their extremes, "
            f"or data.grey_range={narrower.as_grey_range} to give the others more contrast."
        )
    clipped = images.path[scale.clips(images)]
    evidence = f"{examples(clipped)} reaches beyond all other images, and is cut off there." if len(clipped) else ""
    decision = f"The grey scale is {scale.described}."
    return scale, Guess(key="data.grey_range", decision=decision, evidence=evidence, is_doubtful=bool(evidence))


def fit_scale(ranges: pd.DataFrame, left_out: int = 1) -> Scale:
    """The range, in coarse steps such as powers of two, that holds all images but the most extreme one at each end.

    Args:
        ranges: One row per image, from `pixel_range`.
        left_out: How many images are ignored at each end. 2 shows whether the scale depends on one image.
    """
    deep, shallow = ranges[ranges.deep], ranges[~ranges.deep]  # shallow files have 8 bits
    if factor := _widening_factor(ranges):
        shallow = pd.concat([shallow, deep.assign(low=deep.low / factor, high=deep.high / factor)])
    gain = 256 / _black_and_span(shallow.assign(gap=1), left_out)[1] if len(shallow) else 1
    if deep.empty or factor:
        return Scale(gain=gain, step=factor / gain if factor else None)
    black, size = _black_and_span(deep, left_out)
    return Scale(gain=gain, black=black, step=size / 256, whole=_are_whole(deep))


def scale_for_prediction(trained: Scale, ranges: pd.DataFrame) -> Scale:
    """The scale of a model's training if it can hold most of these images, or else their own."""
    fitted, deep = fit_scale(ranges), ranges[ranges.deep]
    if deep.empty:
        return fitted if trained.step else trained
    if not trained.step or trained.whole != fitted.whole:
        return fitted
    room = 256 * trained.step * (1 if trained.is_nominal and trained.whole else 2)
    return trained if 0 < deep.high.median() - trained.black < room else fitted


def guess_one_channel(images: pd.DataFrame) -> tuple[bool, list[Guess]]:
    """Decide by majority whether the colour images are grey pictures shown in one colour, as in fluorescence."""
    single, mixed = images.path[images.one_channel], images.path[images.coloured & ~images.one_channel]
    if len(single) and len(mixed) and abs(len(single) - len(mixed)) < 2:
        raise Question(
            f"Some images lie in one colour channel ({examples(single)}), and as many do not ({examples(mixed)}). "
            "Set data.one_channel=true to measure the strongest channel of each, or false for the mean of all three."
        )
    if len(single) <= len(mixed):
        return False, []
    evidence = f"{len(single)} of {len(single) + len(mixed)} colour images hold next to nothing in the others."
    decision = "The strongest colour channel is measured."
    return True, [Guess(key="data.one_channel", decision=decision, evidence=evidence)]


def _widening_factor(ranges: pd.DataFrame) -> int:
    """In a mixed set, the factor by which the deep files are scaled-up 8-bit pictures; 0 if they are not."""
    deep = ranges[ranges.deep]
    if len(deep) in (0, len(ranges)) or not deep.whole.all() or deep.low.min() < 0:
        return 0
    factor = deep.gap.min()
    return int(factor) if factor in WIDENING_FACTORS and deep.high.max() / factor <= 255 else 0


def _are_whole(ranges: pd.DataFrame) -> bool:
    return bool(ranges.whole.mean() > 0.5)


def _black_and_span(ranges: pd.DataFrame, left_out: int) -> tuple[float, float]:
    """The value that becomes black, and the width of the range."""
    rank = left_out if len(ranges) >= _MIN_IMAGES_TO_ASK else int(len(ranges) > 2)
    low = float(np.sort(ranges.low)[rank])
    high, span = (float(np.sort(values)[-1 - rank]) for values in (ranges.high, ranges.high - ranges.low))
    whole, gap = _are_whole(ranges), float(ranges.gap.median())
    if span < _BLANK_SPAN * gap and low >= 0:
        return 0, nominal_size(high, whole)
    top = high + 1 if whole else high  # a whole number takes up a width of 1
    sizes = _power_of_two(top - low) * np.array([1, 1.5, 2])
    size = float(next(size for size in sizes if _round_black(low, size) + size >= top))
    if high <= 0 or low < -high / 50:
        return _round_black(low, size), size
    # Black stays at 0 unless an offset wastes most of the range. 8-bit pictures have no levels to gain from it.
    from_zero = _power_of_two(top)
    return (0, from_zero) if from_zero <= 2 * size or high / gap <= 255 else (_round_black(low, size), size)


def _round_black(low: float, size: float) -> float:
    return math.floor(low / (size / 4)) * size / 4


def _power_of_two(least: float) -> float:
    return 2.0 ** math.ceil(math.log2(least)) if least > 0 else 1
