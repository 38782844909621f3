"""Background subtraction with the results of ImageJ's Process > Subtract Background."""

from typing import Literal

import cv2
import numpy as np

from dem.imaging.arrays import accepts_tensors, kernel
from dem.imaging.paraboloid import slide_paraboloid
from dem.imaging.rolling_ball import roll_ball
from dem.runs.errors import DemError

Method = Literal["paraboloid", "rolling_ball"]


@accepts_tensors
def subtract_background(
    image: np.ndarray, radius: float = 50, method: Method = "paraboloid", light_background: bool = False
) -> np.ndarray:
    """Remove what varies more slowly than a paraboloid or ball of `radius` pixels can follow.

    Args:
        image: (H, W) of uint8, uint16 or float. Integers are rounded and clipped, floats are neither.
        radius: At least the size of the largest object that is not background.
        method: "paraboloid" or "rolling_ball".
        light_background: Objects are darker than the background, which becomes white (0 in floats).

    Returns:
        The same shape and type.

    >>> glare = np.full((9, 9), 40, np.uint8)
    >>> int(subtract_background(glare).max())
    0
    """
    is_float = image.dtype.kind == "f"
    if image.ndim != 2 or not image.size or not (is_float or image.dtype in (np.uint8, np.uint16)):
        raise DemError(
            f"`image` must be uint8, uint16 or float of shape (H, W), not {image.dtype} of shape "
            f"{image.shape}. Average the channels of a colour image first."
        )
    if method not in ("paraboloid", "rolling_ball") or not radius > 0:
        raise DemError(
            f"`method` must be 'paraboloid' or 'rolling_ball' and `radius` positive, not {method!r} and {radius}."
        )
    if is_float and not np.isfinite(image).all():
        raise DemError("`image` holds NaN or infinite values. Replace them first.")
    return _without_background(image, radius, method, light_background)


def _without_background(
    image: np.ndarray, radius: float, method: Method, light_background: bool = False, counted: np.ndarray | None = None
) -> np.ndarray:
    """Subtract the background of a valid image. Stored models seed their patches from the result, so keep every bit.

    ImageJ applies a 3 x 3 maximum filter before the paraboloid, and then lowers the background by the mean rise that
    this filter caused. With a uint8 mask `counted` and a uint8 image, that mean is taken over the mask alone.
    """
    surface = image.astype(np.float32, order="C")
    sign = np.float32(-1 if light_background else 1)
    if light_background:
        np.negative(surface, out=surface)
    rise = 0.0
    if method == "paraboloid":
        rise = _filter_3x3(surface, maximum=True)
        if counted is not None:
            rise = cv2.mean(cv2.dilate(image, np.ones((3, 3), np.uint8)) - image, counted)[0]
    _filter_3x3(surface, maximum=False)
    lower_to_background = slide_paraboloid if method == "paraboloid" else roll_ball
    lower_to_background(surface, radius)
    if image.dtype.kind == "f":
        return image - (sign * (surface - np.float32(rise))).astype(image.dtype)
    white = np.float32(np.iinfo(image.dtype).max)
    offset = np.float32(0.5 + white * light_background)
    return _subtract(np.ascontiguousarray(image), surface, np.float32(rise), sign, offset, white)


def subtract_within(
    image: np.ndarray, inside: np.ndarray | None, counted: np.ndarray, radius: float, method: Method
) -> np.ndarray:
    """Subtract the background of a uint8 image within the mask `inside`, of which the `counted` pixels are measured.

    Pixels that are not `inside` become 0, and have no effect. They are first replaced by the darkest level nearby,
    since the background would otherwise climb into the rim. If `inside` is None, the whole image is used.
    """
    if inside is None:
        return _without_background(image, radius, method, counted=counted.astype(np.uint8))
    x, y, width, height = cv2.boundingRect(inside.astype(np.uint8))
    result, window = np.zeros_like(image), np.s_[y : y + height, x : x + width]
    if width:
        part, keep = image[window], inside[window].astype(np.uint8)
        isolated = _with_dark_surround(part, keep, reach=8)
        result[window] = _without_background(isolated, radius, method, counted=counted[window].astype(np.uint8)) * keep
    return result


def subtract_locally(image: np.ndarray, inside: np.ndarray, radius: float, method: Method) -> np.ndarray:
    """Subtract the background so that the parts of a deposit can be compared. The image is cropped to `inside`.

    ImageJ lowers the paraboloid by the roughness of all that counts, so a rough rim would brighten the centre. Unlike
    in `subtract_within`, it is not lowered here, and the darkest level is sought far enough to span a wide rim.
    """
    margin = 4
    keep = np.pad(inside, margin).view(np.uint8)
    isolated = _with_dark_surround(np.pad(image, margin), keep, reach=20)
    flat = _without_background(isolated, radius, method, counted=np.zeros_like(keep))
    return flat[margin:-margin, margin:-margin] * inside


def _with_dark_surround(image: np.ndarray, keep: np.ndarray, reach: int) -> np.ndarray:
    """Replace each pixel outside `keep` by the darkest level inside it, within `reach` / 128 of the longer side."""
    step = 1 + max(image.shape) // 128
    coarse = cv2.blur(image | (keep - 1), (3, 3))[::step, ::step]  # uint8 wraps, so the outside is white
    darkest = cv2.erode(coarse, np.ones((2 * reach + 1, 2 * reach + 1), np.uint8))
    return cv2.copyTo(image, keep, cv2.resize(darkest, image.shape[::-1], interpolation=cv2.INTER_LINEAR))


@kernel
def _combine(a: np.ndarray, b: np.ndarray, c: np.ndarray, maximum: bool, out: np.ndarray) -> None:
    if maximum:
        for i in range(len(out)):
            out[i] = max(a[i], b[i], c[i])
    else:
        for i in range(len(out)):
            out[i] = (a[i] + b[i] + c[i]) * np.float32(1 / 3)


@kernel
def _filter_3x3(surface: np.ndarray, maximum: bool) -> float:
    """Replace each pixel by the maximum or mean around it, edges repeated. Returns the mean rise."""
    height, width = surface.shape
    padded = np.empty(width + 2, np.float32)
    rows = np.empty((3, width), np.float32)  # the last three rows, filtered along x
    rise = np.zeros(width)
    for y in range(height + 1):
        if y < height:
            row, inside = surface[y], padded[1:]
            for x in range(width):
                inside[x] = row[x]
                rise[x] -= row[x]
            padded[0], padded[-1] = row[0], row[-1]
            _combine(padded, padded[1:], padded[2:], maximum, rows[y % 3])
        if y > 0:
            row = surface[y - 1]
            _combine(rows[max(y - 2, 0) % 3], rows[(y - 1) % 3], rows[min(y, height - 1) % 3], maximum, row)
            for x in range(width):
                rise[x] += row[x]
    return rise.sum() / surface.size


@kernel
def _subtract(
    image: np.ndarray, surface: np.ndarray, rise: float, sign: float, offset: float, white: float
) -> np.ndarray:
    result = np.empty_like(image)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            value = np.float32(image[y, x]) - sign * (surface[y, x] - rise) + offset
            result[y, x] = np.int32(min(max(value, np.float32(0)), white))
    return result
