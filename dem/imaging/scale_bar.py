"""Finding a scale bar that is burnt into a photograph, with its text."""

from collections.abc import Sequence

import cv2
import numpy as np

Box = tuple[int, int, int, int]  # x, y, width, height

_INK_TOLERANCE = 28  # grey levels by which a bar may differ from pure ink
_STRICT_TOLERANCE = 5  # the same where the photograph itself comes close to the ink
_MARGIN = 2  # pixels of smoothing and ringing around what is drawn
_MOST_BARS = 5  # more are a drawing, not an annotation


def find_scale_bars(pixels: np.ndarray) -> list[Box]:
    """Boxes around the scale bars of a uint8 image, and around their text.

    A bar is a long rectangle of pure black, white or a full colour, or a label box of those. It is exactly level or
    upright, has sharp sides, and lies away from the middle. No dried deposit is all of that.
    """
    height, width = pixels.shape[:2]
    shortest = max(min(height, width) // 25, min(width // 8, 25), 12) | 1
    inks = _distances_to_ink(pixels)
    if all((distance[::8, ::8] == 0).mean() > 0.3 for distance in (inks[0], inks[-1])):  # a drawing or a mask
        return []
    bars: list[Box] = []
    boxes: list[Box] = []
    for distance, fringe in zip(inks, (0, 2, 0), strict=False):  # JPEG keeps colour at half the resolution
        is_common = (distance[::8, ::8] <= _INK_TOLERANCE).mean() > 0.1
        tolerance = _STRICT_TOLERANCE if is_common else _INK_TOLERANCE
        for bar in _rectangles(distance <= tolerance, shortest):
            if _is_bar(bar, distance, fringe) and not any(_overlap(bar, other) for other in bars):
                captions, (thickness, length) = _text(bar, distance), sorted(bar[2:])
                is_thin = thickness < 2 or (thickness < 4 and length < min(height, width) / 6)
                # A thin bar needs a caption, to tell it from a needle crystal or a hot column of the sensor.
                if not is_thin or (captions and length < min(height, width) / 2):
                    bars.append(bar)
                    boxes += [bar, *captions]
    return [_widened(box, _MARGIN, _MARGIN, pixels.shape) for box in boxes] if len(bars) <= _MOST_BARS else []


def _distances_to_ink(pixels: np.ndarray) -> list[np.ndarray]:
    """How far each pixel is from white, from a full colour and from black."""
    if pixels.ndim == 2:
        return [255 - pixels, pixels]
    red, green, blue = cv2.split(pixels)
    brightest = cv2.max(cv2.max(red, green), blue)
    darkest = cv2.min(cv2.min(red, green), blue)
    # JPEG thins out the colour of a narrow bar, so only its strongest channel has to be full.
    from_colour = cv2.max(255 - brightest, np.maximum(darkest, 128) - 128)
    return [255 - darkest, from_colour, brightest]


def _rectangles(ink: np.ndarray, shortest: int) -> list[Box]:
    """The patches of `ink` that are made of long runs, and whose first and last run span them."""
    found = []
    left, top, across, down = cv2.boundingRect(ink.view(np.uint8))
    ink = ink[top : top + down, left : left + across]
    if np.count_nonzero(ink) < 2 * shortest:
        return []
    for run in ((1, shortest), (shortest, 1)):
        runs = cv2.morphologyEx(ink.view(np.uint8), cv2.MORPH_OPEN, np.ones(run, np.uint8), borderValue=0)
        for outline in cv2.findContours(runs, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            x, y, width, height = cv2.boundingRect(outline)
            patch = runs[y : y + height, x : x + width]
            cover = patch.mean(axis=1) if run[0] == 1 else patch.mean(axis=0)
            full = np.flatnonzero(cover >= 0.85)  # bright crystals may touch a bar, and lengthen a run beside it
            if len(full) and len(cover) - np.ptp(full) <= 4:
                first, count = int(full[0]), int(np.ptp(full)) + 1
                found.append((x, y + first, width, count) if run[0] == 1 else (x + first, y, count, height))
    return [(left + x, top + y, width, height) for x, y, width, height in found]


def _is_bar(box: Box, distance: np.ndarray, fringe: int) -> bool:
    """Whether a box is a long, off-centre bar of even ink with sharp sides, which are tested `fringe` pixels out."""
    x, y, length, thickness = box
    if thickness > length:
        return _is_bar((y, x, thickness, length), distance.T, fringe)
    height, width = distance.shape
    inside = distance[y : y + thickness, x : x + length]
    holds_text = 0.03 < (inside > 128).mean() < 0.5
    is_long = length >= (1.5 if holds_text else 4) * thickness and thickness <= height / 5
    is_central = height / 4 < y < 3 * height / 4 and width / 4 < x + length / 2 < 3 * width / 4
    if not is_long or is_central:
        return False
    # Light spreads over several pixels, and ink does not.
    ink = np.median(inside)
    if ink > 24:
        return False
    above, below = distance[:y, x : x + length][::-1], distance[y + thickness :, x : x + length]
    sides = [side[fringe : fringe + 5] for side in (above, below)]
    contrasts = [np.median(side, axis=1) - ink for side in sides if len(side) == 5]
    is_straight = all((side[1] <= ink + _STRICT_TOLERANCE).mean() < 0.3 for side in sides if len(side) == 5)
    is_even = holds_text or np.ptp(np.quantile(inside[thickness // 2], [0.1, 0.9])) <= 10
    is_sharp = all(side[0] >= 0.3 * side[4] and side[1] >= max(0.6 * side[4], 7) for side in contrasts)
    return bool(contrasts) and is_straight and is_even and is_sharp


def _text(bar: Box, distance: np.ndarray) -> list[Box]:
    """Boxes around the lines of letters near a bar that are written in its ink."""
    reach = max(int(0.6 * max(bar[2:])), min(distance.shape) // 10, 20)
    x, y, width, height = _widened(bar, 2 * reach, reach, distance.shape)
    window = distance[y : y + height, x : x + width].copy()
    left, top, across, down = _widened((bar[0] - x, bar[1] - y, *bar[2:]), 1, 1, window.shape)
    window[top : top + down, left : left + across] = 255
    # Thin letters are smoothed and never reach the ink, but are still closer to it than the photograph comes.
    step = 2 + max(distance.shape) // 150
    photograph = distance[::step, ::step].copy()
    photograph[y // step : (y + height) // step + 1, x // step : (x + width) // step + 1] = 255
    loosest = np.clip(np.median(window[::4, ::4]) / 2, _STRICT_TOLERANCE, 70)
    tolerance = np.clip(np.quantile(photograph, 0.005), _STRICT_TOLERANCE, loosest)
    _, pieces, boxes, _ = cv2.connectedComponentsWithStats((window <= tolerance).view(np.uint8))
    heights, bottoms = boxes[:, cv2.CC_STAT_HEIGHT], y + boxes[:, cv2.CC_STAT_TOP] + boxes[:, cv2.CC_STAT_HEIGHT]
    cut_by_frame = (bottoms == len(distance)) & (boxes[:, cv2.CC_STAT_WIDTH] >= 4)
    is_letter = ((heights >= 5) | cut_by_frame) & (boxes[:, cv2.CC_STAT_AREA] < window.size / 10)
    is_letter[0] = False  # the background
    is_letter &= (heights <= reach) & (boxes[:, cv2.CC_STAT_WIDTH] <= 4 * np.maximum(heights, 5) + 20)
    if not is_letter.any():
        return []
    gap = np.ones((1, 2 * int(heights[is_letter].max()) + 13), np.uint8)
    lines = cv2.morphologyEx(is_letter[pieces].view(np.uint8), cv2.MORPH_CLOSE, gap)
    outlines = cv2.findContours(lines, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(x, y))[0]
    found = (_as_caption(cv2.boundingRect(outline), bar, len(distance)) for outline in outlines)
    return [_widened(line, 2, 0, distance.shape) for line in found if line]


def _as_caption(line: Sequence[int], bar: Box, frame_height: int) -> Box | None:
    """The box of a word right beside the bar, or None. It is widened to span the bar, as thin letters are missed."""
    x, y, width, height = line
    size = max(height, 2 * min(bar[2:])) if y + height == frame_height else height  # the frame may cut the letters
    across, down = (max(bar[k] - line[k] - line[k + 2], line[k] - bar[k] - bar[k + 2], 0) for k in (0, 1))
    if width < 1.5 * height or (across and down) or across + down > 1.5 * size + 4:
        return None
    left, right = min(x, bar[0]), max(x + width, bar[0] + bar[2])
    return left, y, right - left, height


def _overlap(a: Box, b: Box) -> bool:
    return all(a[k] < b[k] + b[k + 2] and b[k] < a[k] + a[k + 2] for k in (0, 1))


def _widened(box: Sequence[int], across: int, down: int, shape: tuple[int, ...]) -> Box:
    x, y, width, height = box
    left, top = max(x - across, 0), max(y - down, 0)
    return left, top, min(x + width + across, shape[1]) - left, min(y + height + down, shape[0]) - top
