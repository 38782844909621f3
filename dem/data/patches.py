"""The full-texture patches of a set of images."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dem.data.images import IDENTITY, ImageSet
from dem.data.pixels import CachedPixels
from dem.data.sampling import STEPS, OutlierTest, PatchSampler, cut
from dem.data.specimens import Specimens
from dem.data.splits import evenly_spaced
from dem.imaging.picture import FlatImage, Picture, Preparation
from dem.runs.cache import Arrays, Cache
from dem.runs.errors import DemError
from dem.runs.files import digest
from dem.runs.threads import thread_map


class Patches:
    """Samples patches from images that stream through a thread pool.

    Attributes:
        table: A row a patch: `image` (its row in the image table), that image's identity, `x` and `y`.
        pixels: Indexed like uint8 (N, size, size), background-subtracted.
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
        self._key = digest(preparation, sampler, seed)

        def without_pixels(image: int) -> Arrays:
            return {name: array for name, array in self._sample(image).items() if name != "pixels"}

        samples = thread_map(without_pixels, range(len(self.images)), "Sampling patches")
        image = np.repeat(np.arange(len(samples)), [len(sample["corners"]) for sample in samples])
        corners, thumbnails = (np.concatenate([s[name] for s in samples]) for name in ("corners", "thumbnails"))
        if self.outlier_test is None and len(image) > 1:
            self.outlier_test = self.sampler.fit_outliers(thumbnails)
        outlier = self.outlier_test(thumbnails) if self.outlier_test else np.zeros(len(image), bool)

        self.dropped = pd.DataFrame([sample["dropped"] for sample in samples], columns=list(STEPS))
        self.dropped["PCA outlier"] = np.bincount(image[outlier], minlength=len(samples))
        self._first_dropped = np.array([sample["first_dropped"] for sample in samples])
        self._first_dropped[image[outlier], -1] = corners[outlier]
        place_in_sample = np.arange(len(image)) - np.searchsorted(image, image)
        image, self._corners, self._places = image[~outlier], corners[~outlier], place_in_sample[~outlier]
        self._starts = np.searchsorted(image, np.arange(len(samples) + 1))
        identity = self.images.table[IDENTITY].iloc[image].reset_index(drop=True)
        self.table = identity.assign(image=image, x=self._corners[:, 1], y=self._corners[:, 0])
        self.pixels = CachedPixels(self.counts, (sampler.size, sampler.size), lambda index: self._kept(index)[0])

    def specimens(self) -> Specimens:
        """For feature families, which then see what the network sees."""
        sizes = np.full_like(self._corners, self.sampler.size)
        boxes = np.split(np.hstack([self._corners[:, ::-1], sizes]), self._starts[1:-1])
        return _FlatSpecimens(self.images, self.preparation, self.table, boxes, patches=self._kept)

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

    def dropped_examples(self, count: int) -> dict[str, np.ndarray]:
        """For each step that dropped any: the pixels of up to `count` such candidates, from all over the images."""
        examples = {}
        for number, (step, dropped) in enumerate(self.dropped.items()):
            if images := evenly_spaced(np.flatnonzero(dropped).tolist(), count):
                corners = self._first_dropped[:, [number]]
                squares = [cut(self.flat(image).pixels, corners[image], self.sampler.size) for image in images]
                examples[str(step)] = np.concatenate(squares)
        return examples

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
        def sample() -> Arrays:
            flat = self.flat(image)
            drawn = self.sampler.sample(flat, self.seed)
            pixels = cut(flat.pixels, drawn["corners"], self.sampler.size)
            return drawn | {"pixels": pixels, "threshold": np.array(flat.threshold)}

        return self.cache.step("patches", (self.images.key(image), self._key), sample)

    def _kept(self, image: int) -> tuple[np.ndarray, int]:
        """The pixels of an image's patches, and its foreground threshold."""
        sample = self._sample(image)
        return sample["pixels"][self._places[self._rows(image)]], int(sample["threshold"])


@dataclass(frozen=True, kw_only=True)
class _FlatSpecimens(Specimens):
    """Crops of the images without their background."""

    patches: Callable[[int], tuple[np.ndarray, int]]

    def key(self, image: int) -> tuple[object, ...]:
        return *super().key(image), "flat"

    def crops(self, image: int) -> list[Picture]:
        pixels, threshold = self.patches(image)
        return [Picture.from_flat(FlatImage(patch, threshold)) for patch in pixels]
