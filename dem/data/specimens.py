"""What is measured in an image: all of it, its deposit, each deposit of an array, or its patches."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from dem.data.images import IDENTITY, ImageSet
from dem.data.pixels import CachedPixels
from dem.data.sampling import PatchSampler
from dem.imaging.deposit import bounding_box, cut_array, edge_hull
from dem.imaging.outline import find_outline, whole_frame
from dem.imaging.picture import Picture, Preparation
from dem.runs.cache import Cache
from dem.runs.settings import Settings, Share
from dem.runs.sharing import shared_map


class Cropping(Settings):
    """What is measured in an image.

    Attributes:
        to: With "array", each drop is an image of its own. With "patches", an image's features are the mean over them.
        margin: The room that is left around a deposit, as a share of its size.
    """

    to: Literal["image", "deposit", "array", "patches"] = "image"
    margin: Share = 0.05
    sampling: PatchSampler = PatchSampler()

    def find(self, picture: Picture) -> dict[str, object]:
        shape, size = picture.pixels.shape, self.sampling.size
        if self.to != "patches":
            boxes = cut_array(picture.pixels, self.margin) if self.to == "array" else []  # as older models had it
            if not boxes:
                # A box around scattered objects still holds the deposit, so a crop needs no rim.
                by_edges = picture.outline_method == "edges"
                outline = (
                    edge_hull(picture.pixels) if by_edges else find_outline(picture.pixels, picture.usable, "hull")
                )
                boxes = [bounding_box(whole_frame(shape) if outline is None else outline, shape, self.margin)]
            return {"boxes": boxes}
        corners = self.sampling.sample(picture.flat, seed=0)["corners"]
        middle = [((shape[0] - size) // 2, (shape[1] - size) // 2)]  # for an image with no full texture
        return {"boxes": [(x, y, size, size) for y, x in corners.tolist() or middle]}


@dataclass(frozen=True)
class Specimens:
    """The images of a study, with their crops.

    Attributes:
        table: A row a specimen: the identity of its image, and the row `image` of that image.
        boxes: For each image, its crops as (x, y, width, height).
    """

    images: ImageSet
    preparation: Preparation
    table: pd.DataFrame
    boxes: list[np.ndarray]

    @classmethod
    def whole(cls, images: ImageSet, preparation: Preparation) -> "Specimens":
        boxes = [np.array([[0, 0, *size]]) for size in images.table[["width", "height"]].to_numpy()]
        return cls(images, preparation, images.table[IDENTITY].assign(image=range(len(images))), boxes)

    @classmethod
    def of(cls, images: ImageSet, preparation: Preparation, cropping: Cropping, cache: Cache) -> "Specimens":
        whole = cls.whole(images, preparation)
        if cropping.to == "image" or images.array_margin is not None:
            return whole
        if cropping.to == "patches":
            images.require_size(cropping.sampling.size, "crop.sampling.size")

        def find(index: int) -> dict[str, np.ndarray]:
            key = images.key(index), preparation, cropping
            return cache.step("crops", key, lambda: cropping.find(images.picture(index, preparation)))

        found = shared_map(find, range(len(images)), "Cropping")
        table, boxes = whole.table, [some["boxes"] for some in found]
        if cropping.to == "array":
            table = table.iloc[np.repeat(table.index, [len(some) for some in boxes])].reset_index(drop=True)
        return cls(images, preparation, table, boxes)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def are_cropped(self) -> bool:
        sizes = self.images.table[["width", "height"]].to_numpy().tolist()
        return [boxes.tolist() for boxes in self.boxes] != [[[0, 0, *size]] for size in sizes]

    def uncropped(self) -> "Specimens":
        return Specimens.whole(self.images, self.preparation)

    def measured_images(self) -> list[int]:
        """The images that have any crop."""
        return [image for image, boxes in enumerate(self.boxes) if len(boxes)]

    def key(self, image: int) -> tuple[object, ...]:
        return self.images.key(image), self.preparation, self.boxes[image]

    def boxes_of(self, specimen: int) -> np.ndarray:
        return np.concatenate(self.boxes)[self.crop_owners() == specimen]

    def picture(self, image: int) -> Picture:
        return self.images.picture(image, self.preparation)

    def crops(self, image: int) -> list[Picture]:
        picture = self.picture(image)
        return [picture.crop(*box) for box in self.boxes[image].tolist()]

    def pixels(self, size: int, cache: Cache) -> CachedPixels:
        """All crops, resized: uint8 (crops, size, size, 3)."""

        def resized(image: int) -> dict[str, object]:
            return {"pixels": [crop.resized(size) for crop in self.crops(image)]}

        def of_image(image: int) -> np.ndarray:
            return cache.quick_step("resized", (self.key(image), size), partial(resized, image))["pixels"]

        return CachedPixels(np.array([len(some) for some in self.boxes]), (size, size, 3), of_image)

    def rows(self, of_crops: np.ndarray) -> np.ndarray:
        """A row for each specimen, which is the mean of its crops' rows."""
        if len(of_crops) == len(self):
            return of_crops
        return pd.DataFrame(of_crops).groupby(self.crop_owners()).mean().to_numpy()

    def crop_owners(self) -> np.ndarray:
        """The specimen of each crop."""
        counts = [len(some) for some in self.boxes]
        return np.arange(len(self)) if sum(counts) == len(self) else np.repeat(np.arange(len(counts)), counts)
