"""The study and the routine measurements as one would chain them from the fastest peers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from queue import SimpleQueue

import cv2
import mahotas
import numpy as np
import pytorch_lightning as pl

import dem
from dem.data.sampling import cut
from dem.data.splits import hold_out
from dem.estimators.clustering import ward_clusters
from dem.imaging.picture import FlatImage, to_grey
from dem.imaging.threshold import foreground_threshold
from dem.runs.threads import core_count
from dem.statistics.design import Design
from dem.statistics.difference import difference
from dem.statistics.intervals import Resampling
from tests.oracles.imagej import ImageJ
from tests.oracles.plain_training import PlainClassifier
from tests.oracles.texture import box_measures_by_reshaping, lcfd_by_flood_fill


class ImageJs(ExitStack):
    """One ImageJ a core, started and answering."""

    def __enter__(self):
        self.idle = SimpleQueue()
        for _ in range(core_count()):
            imagej = self.enter_context(ImageJ())
            imagej.subtract_background(np.zeros((64, 64), np.uint8))
            self.idle.put(imagej)
        return self

    def flatten(self, file):
        grey, imagej = to_grey(cv2.imread(str(file))), self.idle.get()
        pixels = imagej.subtract_background(grey)
        self.idle.put(imagej)
        return FlatImage(pixels, foreground_threshold(pixels))


def flatten_all(files, imagejs):
    with ThreadPoolExecutor(core_count()) as pool:
        return list(pool.map(imagejs.flatten, files))


def plain_measurements(files, imagejs):
    """The columns of `dem.measure`, in its order."""

    def columns(flat):
        mask, (mean, sd) = flat.foreground(), cv2.meanStdDev(flat.pixels)
        haralick = mahotas.features.haralick(flat.pixels)
        asm, contrast, correlation, _, homogeneity, *_, entropy = haralick[:, :9].mean(axis=0)
        glcm = contrast, correlation, np.sqrt(haralick[:, 0]).mean(), homogeneity, asm, entropy * np.log(2)
        return [mean.item(), sd.item(), mask.mean(), *glcm, *box_measures_by_reshaping(mask)]

    flats = flatten_all(files, imagejs)
    with ThreadPoolExecutor(core_count()) as pool:
        rows = list(pool.map(columns, flats))
    for row, flat in zip(rows, flats, strict=True):  # the flood fill takes all cores by itself
        values = lcfd_by_flood_fill(flat.foreground()[None])[0][flat.foreground()]
        row[9:9] = values.mean(), values.std()
    return np.array(rows)


def plain_study(table, seed, tuner_for, imagejs):
    """Returns the held-out accuracy. It borrows dem's sampler, rounds and statistics, and writes no report."""
    pl.seed_everything(seed, verbose=False)
    flats, sampler = flatten_all(table.file, imagejs), dem.PatchSampler()
    samples = [sampler.sample(flat, seed) for flat in flats]
    thumbnails = np.concatenate([sample["thumbnails"] for sample in samples])
    kept = ~sampler.fit_outliers(thumbnails)(thumbnails)
    image = np.repeat(np.arange(len(flats)), [len(sample["corners"]) for sample in samples])[kept]
    places = [(flat, sample["corners"]) for flat, sample in zip(flats, samples, strict=True)]
    pixels = np.concatenate([cut(flat.pixels, corners, 128) for flat, corners in places])[kept]

    design, rng, tuner = Design.of(table), np.random.default_rng(seed), tuner_for(pixels)
    labels = design.label[design.unit][image]
    held_out = hold_out(labels, design.groups[image], 0.4, rng)[0]
    chain = dem.PseudoLabelClustering().run_chain(tuner, labels, image, held_out, rng)

    embeddings = tuner.logits(PlainClassifier(0), np.arange(len(pixels)))
    means = np.array([embeddings[image == index].mean(axis=0) for index in range(len(flats))])
    difference(means, design.among(image), Resampling())
    ward_clusters(np.array([mahotas.features.haralick(patch)[:, :5].ravel() for patch in pixels]), 3, seed)
    for flat, corners in places:
        for factor in (0.7, 1, 1.3):
            lcfd_by_flood_fill(cut(flat.foreground(factor), corners, 128))
    return (chain.cluster == labels)[chain.scored].mean()
