"""The full-texture patches of a set of images."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dem.data.images import IDENTITY, ImageSet
from dem.data.sampling import STEPS, OutlierTest, PatchSampler, cut
from dem.data.specimens import Specimens
from dem.imaging.picture import FlatImage, Picture, Preparation
from dem.runs.cache import Arrays, Cache
from dem.runs.errors import DemError
from dem.runs.threads import thread_map


class Patches:
    """Samples patches from images that stream through a thread pool.

    Attributes:
        table: A row a patch: `image` (its row in the image table), that image's identity, `x` and `y`.
        pixels: uint8 (N, size, size), background-subtracted.
        dropped: A row an image, with the number of candidates that each step dropped.
        outlier_test: Fitted on these patches, unless one was given.
    """

    def __init__(
        self,
        images: ImageSet,
        preparation: Preparation,
        sampler: PatchSampler,
        cache: Cache,
        seed: int = 0,
        outlier_test: OutlierTest | None = None,
    ) -> None:
        self.images, self.preparation, self.sampler = images, preparation, sampler
        self.cache, self.seed, self.outlier_test = cache, seed, outlier_test
        samples = thread_map(self._sample, range(len(self.images)), "Sampling patches")
        image = np.repeat(np.arange(len(samples)), [len(sample["corners"]) for sample in samples])
        corners, thumbnails = (np.concatenate([s[name] for s in samples]) for name in ("corners", "thumbnails"))
        if self.outlier_test is None and len(image) > 1:
            self.outlier_test = self.sampler.fit_outliers(thumbnails)
        outlier = self.outlier_test(thumbnails) if self.outlier_test else np.zeros(len(image), bool)

        self.dropped = pd.DataFrame([sample["dropped"] for sample in samples], columns=list(STEPS))
        self.dropped["PCA outlier"] = np.bincount(image[outlier], minlength=len(samples))
        image, self._corners = image[~outlier], corners[~outlier]
        self._starts = np.searchsorted(image, np.arange(len(samples) + 1))
        identity = self.images.table[IDENTITY].iloc[image].reset_index(drop=True)
        self.table = identity.assign(image=image, x=self._corners[:, 1], y=self._corners[:, 0])
        self.pixels = np.empty((len(image), self.sampler.size, self.sampler.size), np.uint8)
        thread_map(self._read_pixels, np.unique(image).tolist())

    def specimens(self) -> Specimens:
        """For feature families, which then see what the network sees."""
        sizes = np.full_like(self._corners, self.sampler.size)
        boxes = np.split(np.hstack([self._corners[:, ::-1], sizes]), self._starts[1:-1])
        return _FlatSpecimens(self.images, self.preparation, self.table, boxes, flat=self.flat)

    @property
    def counts(self) -> np.ndarray:
        """The number of patches of each image."""
        return np.diff(self._starts)

    def flat(self, image: int) -> FlatImage:
        return self.images.flat(image, self.preparation, self.cache)

    def measure(self, name: str, key: object, function: Callable[[FlatImage, np.ndarray], Arrays]) -> Arrays:
        """Join what `function` makes of each image and its patches' corners: a cached step an image."""

        def step(image: int) -> Arrays:
            corners = self._corners[self._rows(image)]
            inputs = self.images.key(image), self.preparation, self.sampler.size, corners, key
            return self.cache.step(name, inputs, lambda: function(self.flat(image), corners))

        parts = thread_map(step, np.flatnonzero(self.counts).tolist(), f"Measuring {name}")
        return {field: np.concatenate([part[field] for part in parts]) for field in parts[0]}

    def overviews(self) -> np.ndarray:
        """Each image that has patches, whole but as small as a patch: uint8 (images, size, size)."""

        def shrink(flat: FlatImage, corners: np.ndarray) -> Arrays:
            picture = Picture(flat.pixels, usable=flat.usable, region=flat.region, frame=self.images.frame)
            return {"pixels": picture.resized(self.sampler.size)[None, ..., 0]}

        return self.measure("overviews", None, shrink)["pixels"]

    def require(self, droplets: int, patches: int) -> None:
        """Refuse a variant that is left with too little, and name the step that took it."""
        for label, rows in self.images.table.groupby("label", sort=False).indices.items():
            counts = self.counts[rows]
            if np.count_nonzero(counts) < droplets or counts.sum() < patches:
                dropped = self.dropped.iloc[rows[counts <= np.median(counts)]].sum()
                step = str(dropped.idxmax())
                cause = f"The {step} test dropped the most candidates: relax {STEPS[step]}"
                if not dropped.any():
                    cause = "Patches do not fit into what data.exclude, data.mask and data.region leave: widen that"
                raise DemError(
                    f"{f'Variant {label!r}' if label else 'The data'} gave {counts.sum()} patches from "
                    f"{np.count_nonzero(counts)} of its {len(rows)} droplets, and needs {patches} from {droplets}. "
                    f"{cause}, or lower sampling.size."
                )

    def _rows(self, image: int) -> slice:
        return slice(self._starts[image], self._starts[image + 1])

    def _sample(self, image: int) -> Arrays:
        key = self.images.key(image), self.preparation, self.sampler, self.seed
        return self.cache.step("patches", key, lambda: self.sampler.sample(self.flat(image), self.seed))

    def _read_pixels(self, image: int) -> None:
        rows = self._rows(image)
        self.pixels[rows] = cut(self.flat(image).pixels, self._corners[rows], self.sampler.size)


@dataclass(frozen=True, kw_only=True)
class _FlatSpecimens(Specimens):
    """Crops of the images without their background."""

    flat: Callable[[int], FlatImage]

    def key(self, image: int) -> tuple[object, ...]:
        return *super().key(image), "flat"

    def crops(self, image: int) -> list[Picture]:
        flat = self.flat(image)
        crops = (flat.pixels[y : y + height, x : x + width].copy() for x, y, width, height in self.boxes[image])
        return [Picture.of_flat(FlatImage(crop, flat.threshold)) for crop in crops]
