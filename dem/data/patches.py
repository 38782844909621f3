"""The full-texture patches of a set of images."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache as once
from functools import partial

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
from dem.runs.sharing import shared_map
from dem.runs.threads import thread_map

_OUTLIER = "PCA outlier"
LazyPicture = Callable[[], Picture]


@dataclass(frozen=True)
class PatchMeasure:
    """A measurement that needs the image around each patch.

    Attributes:
        key: All settings that it depends on.
        function: From an image without its background, and its patches' corners, to arrays with a row for each patch.
    """

    key: object
    function: Callable[[FlatImage, np.ndarray], Arrays]


class Patches:
    """Samples patches from images that stream through a thread pool.

    Whole images are too large to cache, and slow to prepare. So all that needs one is done while it is at hand:
    `measure` is applied to its patches, and `along` is called with its row in the image table and the picture.

    Attributes:
        table: A row for each patch: `image` (its row in the image table), that image's identity, `x` and `y`.
        pixels: Indexed like uint8 (N, size, size), background-subtracted.
        measured: The arrays of `measure`, with a row for each patch.
        dropped: A row for each image, with the number of candidates that each step dropped.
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
        measure: PatchMeasure | None = None,
        along: Callable[[int, LazyPicture], object] | None = None,
    ) -> None:
        self.images, self.preparation, self.sampler = images, preparation, sampler
        self.cache, self.seed, self.outlier_test = cache, seed, outlier_test
        self._key = digest(preparation, sampler, seed)

        of_images = shared_map(partial(self._prepare, measure, along), range(len(images)), "Sampling patches")
        samples, measured = zip(*of_images, strict=True)
        image = np.repeat(np.arange(len(samples)), [len(sample["corners"]) for sample in samples])
        corners, thumbnails = (np.concatenate([s[name] for s in samples]) for name in ("corners", "thumbnails"))
        if self.outlier_test is None and len(image) > 1:
            self.outlier_test = self.sampler.fit_outliers(thumbnails)
        outlier = self.outlier_test(thumbnails) if self.outlier_test else np.zeros(len(image), bool)

        self.dropped = pd.DataFrame([sample["dropped"] for sample in samples], columns=list(STEPS))
        self.dropped[_OUTLIER] = np.bincount(image[outlier], minlength=len(samples))
        self.measured = {name: values[~outlier] for name, values in _joined(measured).items()}
        place_in_sample = np.arange(len(image)) - np.searchsorted(image, image)
        self._an_outlier = dict(zip(image[outlier], place_in_sample[outlier], strict=True))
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
        """The image without its background. It is prepared anew."""
        return self._picture(image).flat

    def overviews(self) -> np.ndarray:
        """Each image that has patches, whole but as small as a patch: uint8 (images, size, size)."""
        with_patches = np.flatnonzero(self.counts).tolist()
        return np.stack(thread_map(lambda image: self._sample(image)["overview"], with_patches))

    def dropped_examples(self, count: int) -> dict[str, np.ndarray]:
        """For each step that dropped any: the pixels of up to `count` such candidates, from all over the images."""
        examples = {}
        for step, dropped in self.dropped.items():
            if images := evenly_spaced(np.flatnonzero(dropped).tolist(), count):
                examples[str(step)] = np.stack([self._dropped_by(str(step), image) for image in images])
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

    def _picture(self, image: int) -> Picture:
        return self.images.picture(image, self.preparation)

    def _prepare(
        self, measure: PatchMeasure | None, along: Callable[[int, LazyPicture], object] | None, image: int
    ) -> tuple[Arrays, Arrays]:
        """An image's sample without its pixels, and what is measured of its patches."""
        picture = once(partial(self._picture, image))  # it is decoded once, or not at all if all is cached
        if along:
            along(image, picture)
        sample, measured = self._sample(image, picture), {}
        if measure and len(corners := sample["corners"]):
            key = self.images.key(image), self._key, measure.key
            measured = self.cache.quick_step("measures", key, lambda: measure.function(picture().flat, corners))
        return {name: sample[name] for name in ("corners", "thumbnails", "dropped")}, measured

    def _sample(self, image: int, picture: LazyPicture | None = None) -> Arrays:
        def sample() -> Arrays:
            flat, size = picture().flat if picture else self.flat(image), self.sampler.size
            drawn = self.sampler.sample(flat, self.seed)
            whole = Picture(flat.pixels, usable=flat.usable, region=flat.region, frame=self.images.frame)
            return drawn | {
                "pixels": cut(flat.pixels, drawn["corners"], size),
                "first_dropped": cut(flat.pixels, drawn["first_dropped"], size),
                "overview": whole.resized(size)[..., 0],
                "threshold": np.array(flat.threshold),
            }

        return self.cache.step("patches", (self.images.key(image), self._key), sample)

    def _dropped_by(self, step: str, image: int) -> np.ndarray:
        sample = self._sample(image)
        if step == _OUTLIER:
            return sample["pixels"][self._an_outlier[image]]
        return sample["first_dropped"][list(STEPS).index(step)]

    def _kept(self, image: int) -> tuple[np.ndarray, int]:
        """The pixels of an image's patches, and its foreground threshold."""
        sample = self._sample(image)
        return sample["pixels"][self._places[self._rows(image)]], int(sample["threshold"])


def _joined(of_images: Iterable[Arrays]) -> Arrays:
    parts = list(filter(None, of_images))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]} if parts else {}


@dataclass(frozen=True, kw_only=True)
class _FlatSpecimens(Specimens):
    """Crops of the images without their background."""

    patches: Callable[[int], tuple[np.ndarray, int]]

    def key(self, image: int) -> tuple[object, ...]:
        return *super().key(image), "flat"

    def crops(self, image: int) -> list[Picture]:
        pixels, threshold = self.patches(image)
        return [Picture.from_flat(FlatImage(patch, threshold)) for patch in pixels]
