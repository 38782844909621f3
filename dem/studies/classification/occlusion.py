"""Specimens with one part blurred at a time, which shows what a classifier looks at."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from dem.data.specimens import Specimens
from dem.imaging.picture import Picture, reduced

GRID = 4  # cells a side
VERSIONS = 1 + GRID**2  # of a specimen: itself, and then each cell in reading order
_BLURRED_TO = 12  # pixels along the specimen


@dataclass(frozen=True)
class Occluded(Specimens):
    """Each version counts as an image of its own, so that it is cached and batched like one."""

    @classmethod
    def among(cls, specimens: Specimens, chosen: list[int]) -> "Occluded":
        rows = np.repeat(chosen, VERSIONS)
        table, images = specimens.table.iloc[rows].reset_index(drop=True), specimens.images
        images = replace(images, table=images.table.iloc[table.image].reset_index(drop=True))
        return cls(images, specimens.preparation, table.assign(image=table.index), list(map(specimens.boxes_of, rows)))

    def key(self, image: int) -> tuple[object, ...]:
        version = image % VERSIONS
        return (*super().key(image), "occluded", version) if version else super().key(image)

    def picture(self, image: int) -> Picture:
        picture, version = super().picture(image), image % VERSIONS
        if not version:
            return picture
        pixels = picture.pixels.copy()
        _blur_cell(pixels[window_around(self.boxes[image])], version - 1)
        return replace(picture, pixels=pixels)


def window_around(boxes: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns that hold all `boxes` (x, y, width, height)."""
    (left, top), (right, bottom) = boxes[:, :2].min(axis=0), (boxes[:, :2] + boxes[:, 2:]).max(axis=0)
    return slice(top, bottom), slice(left, right)


def _blur_cell(pixels: np.ndarray, cell: int) -> None:
    """In place. It gets the grain of the calmest cell and a soft edge, or its smoothness would be a new feature."""
    size = pixels.shape[1::-1]
    blur = cv2.resize(reduced(pixels, _BLURRED_TO), size, interpolation=cv2.INTER_LINEAR).astype(np.int16)
    details = [part for row in np.array_split(pixels - blur, GRID) for part in np.array_split(row, GRID, axis=1)]
    grain = min(details, key=np.var)
    spare = [(0, whole - part) for whole, part in zip(pixels.shape, grain.shape, strict=True)]
    filler = (blur + np.pad(grain, spare, mode="symmetric")).clip(0, 255).astype(np.uint8)
    in_eighths = (np.arange(GRID**2).reshape(GRID, GRID) == cell).repeat(8, axis=0).repeat(8, axis=1)
    weight = cv2.resize(in_eighths.astype(np.float32), size, interpolation=cv2.INTER_LINEAR)
    pixels[:] = cv2.blendLinear(filler, np.ascontiguousarray(pixels), weight, 1 - weight)
