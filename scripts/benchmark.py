"""Time dem's kernels beside their peers, in one run: `python scripts/benchmark.py [NAME ...]`.

Each pair is first checked to give the same answer. Times are the best of several runs.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import mahotas
import numpy as np
import scipy.fft
import torch
from rich.console import Console
from rich.table import Table
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

sys.path.insert(0, str(Path(__file__).parents[1]))  # the peers are the tests' oracles

import dem
from dem.data.simulators.bacteria import BacteriaSimulator
from dem.features.crystal import CrystalLines, CrystalRegions
from dem.imaging.picture import Picture, to_grey
from dem.nn.gabor_bank import gabor_kernels
from dem.runs.progress import console
from dem.runs.threads import core_count
from dem.studies.model import Model
from dem.studies.recognition.recogniser import Recogniser
from tests.oracles import imagej, texture
from tests.oracles.crystals import crystal_features_by_skimage

DATA = Path(os.environ.get("DEM_TEST_DATA", "../shared/data"))

# The work, the peer, its seconds and ours for one item, and the ratio aimed at.
Row = tuple[str, str, float, float, float | None]


def best(work: Callable[[], object], runs: int = 9) -> float:
    times = []
    for _ in range(runs + 1):  # the first one warms up
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def best_of_each(work: Callable, items: np.ndarray, runs: int = 3) -> float:
    """For a peer that takes one item at a time: in a loop or on all cores, whichever is faster."""
    with ThreadPoolExecutor(core_count()) as pool:
        return min(best(lambda each=each: list(each(work, items)), runs) for each in (map, pool.map)) / len(items)


def photographs() -> dict[str, list[np.ndarray]]:
    """Eight grey images of 960 x 720 from the simulator, and from each real set that is present."""
    simulator = dem.DropletSimulator(width=960, height=720)
    files = [np.frombuffer(simulator.photograph(index), np.uint8) for index in range(0, 72, 9)]
    sets = {"simulated": [cv2.imdecode(file, cv2.IMREAD_GRAYSCALE) for file in files]}
    for name in ("coffee-ring-salts", "urine-droplets"):
        if paths := sorted((DATA / name).glob("*/*.jpg")):
            chosen = paths[:: len(paths) // 8][:8]
            sets[name] = [cv2.resize(to_grey(dem.read_image(path)), (960, 720)) for path in chosen]
    return sets


def squares(images: list[np.ndarray], size: int) -> np.ndarray:
    """32 squares from around the centres."""
    return np.array([i[y : y + size, x : x + size] for i in images for y in (104, 360) for x in (224, 480)])


def background(images: list[np.ndarray]) -> Iterator[Row]:
    if not imagej.AVAILABLE:
        print(f"background: skipped, {imagej.MISSING}")
        return
    with imagej.ImageJ() as peer:
        for method in ("paraboloid", "rolling_ball"):
            theirs = ours = 0.0
            for image in images:
                times = []
                for _ in range(5):
                    peer.seconds = 0
                    expected = peer.subtract_background(image, method=method)
                    times.append(peer.seconds)
                np.testing.assert_allclose(dem.subtract_background(image, method=method), expected, atol=1)
                theirs += min(times)
                ours += best(partial(dem.subtract_background, image, method=method), 5)
            yield f"background, {method}", "ImageJ", theirs / len(images), ours / len(images), 3


def lcfd(images: list[np.ndarray]) -> Iterator[Row]:
    patches = squares([dem.subtract_background(image) for image in images], 128)
    masks = patches > np.quantile(patches, 2 / 3, axis=(1, 2), keepdims=True)
    np.testing.assert_allclose(dem.lcfd(masks), texture.lcfd_by_flood_fill(masks), atol=1e-5)
    peer = "parallel numba flood fill"
    yield (
        "LCFD, batch",
        peer,
        best(lambda: texture.lcfd_by_flood_fill(masks)) / 32,
        best(lambda: dem.lcfd(masks)) / 32,
        10,
    )
    theirs, ours = (
        best(lambda f=f: [f(m[None]) for m in masks], 3) / 32 for f in (texture.lcfd_by_flood_fill, dem.lcfd)
    )
    yield "LCFD, single call", peer, theirs, ours, None


def glcm(images: list[np.ndarray]) -> Iterator[Row]:
    patches = squares([dem.subtract_background(image) for image in images], 128)
    np.testing.assert_allclose(dem.glcm_features(patches), [texture.glcm_by_skimage(p) for p in patches], atol=1e-8)
    peers = {"mahotas": mahotas.features.haralick, "scikit-image": texture.glcm_by_skimage}
    theirs, peer = min((best_of_each(work, patches), name) for name, work in peers.items())
    yield "GLCM, batch", peer, theirs, best(lambda: dem.glcm_features(patches), 50) / 32, 30
    theirs = best(lambda: [peers[peer](patch) for patch in patches], 3) / 32
    yield (
        "GLCM, single call",
        peer,
        theirs,
        best(lambda: [dem.glcm_features(p[None]) for p in patches]) / 32,
        None,
    )


def lbp(images: list[np.ndarray]) -> Iterator[Row]:
    batch = squares(images, 256)
    for options in ((8, 1, "uniform"), (16, 2, "nri_uniform")):
        peer = partial(texture.lbp_by_skimage, points=options[0], radius=options[1], method=options[2])
        ours = partial(dem.lbp_histogram, points=options[0], radius=options[1], method=options[2])
        # scikit-image settles the ties of a flat area by its rounding, so the check is on squares that have none.
        uneven = (batch[::4] // 2 + np.random.default_rng(0).integers(0, 128, batch[::4].shape)).astype(np.uint8)
        moved = np.abs(ours(uneven) - [peer(square) for square in uneven]).sum(axis=1) / 2
        np.testing.assert_array_less(moved, 0.001)  # the share of pixels that are in another bin
        yield f"LBP {options[0]}, batch", "scikit-image", best_of_each(peer, batch), best(partial(ours, batch)) / 32, 10
        yield (
            f"LBP {options[0]}, single call",
            "scikit-image",
            best(partial(peer, batch[0])),
            best(partial(ours, batch[:1])),
            None,
        )


def gabor(images: list[np.ndarray]) -> Iterator[Row]:
    batch, bank = squares(images, 256).astype(np.float32) / 255, dem.GaborBank()
    spectra = []
    for kernels in gabor_kernels(4, 6):
        half, side = kernels.shape[1] // 2, scipy.fft.next_fast_len(255 + kernels.shape[1])
        spectra.append((half, side, scipy.fft.fft2(kernels, (side, side)).astype(np.complex64)))

    def peer(image: np.ndarray, workers: int = 1) -> np.ndarray:
        magnitudes = np.empty((4, 6, 256, 256), np.float32)
        for out, (half, side, stored) in zip(magnitudes, spectra, strict=True):
            spectrum = scipy.fft.fft2(np.pad(image, half, "reflect"), (side, side))
            responses = scipy.fft.ifft2(spectrum * stored, overwrite_x=True, workers=workers)
            np.abs(responses[:, 2 * half :, 2 * half :][:, :256, :256], out=out)
        return magnitudes.reshape(24, 256, 256)

    tensors = torch.from_numpy(batch)[:, None]
    np.testing.assert_allclose(bank(tensors[:1])[0], peer(batch[0]), atol=1e-4)
    yield "Gabor, batch", "SciPy's FFT", best_of_each(peer, batch), best(lambda: bank(tensors), 3) / 32, 2
    theirs = min(best(partial(peer, batch[0], workers)) for workers in (1, core_count()))
    yield "Gabor, single call", "SciPy's FFT", theirs, best(lambda: bank(tensors[:1])), None


def check_regions(ours: np.ndarray, theirs: np.ndarray) -> None:
    """Two masks, each with five measures of three blobs, the count and the area."""
    ours, theirs = ours.reshape(2, 17), theirs.reshape(2, 17)
    np.testing.assert_array_equal(ours[:, 15:], theirs[:, 15:])
    ours, theirs = ours[:, :15].reshape(6, 5), theirs[:, :15].reshape(6, 5)
    np.testing.assert_array_equal(ours[:, 0], theirs[:, 0])
    large = ours[:, 0] >= 30  # specks tie in area, and the two then choose different ones
    _, perimeter, filled, convex, eccentricity = ours[large].T
    _, their_perimeter, their_filled, their_convex, their_eccentricity = theirs[large].T
    np.testing.assert_allclose(eccentricity, their_eccentricity, atol=1e-6)
    np.testing.assert_allclose(filled, their_filled, rtol=0.15)  # holes that touch at a corner count differently
    np.testing.assert_allclose(convex, their_convex, rtol=0.15)  # the hull of pixels' centres, against their edges
    np.testing.assert_allclose(np.log(perimeter), np.log(their_perimeter), atol=np.log(2))  # theirs has the holes'


def crystals(images: list[np.ndarray]) -> Iterator[Row]:
    """The peer's edges differ in detail, so only the 34 region features can be required to agree."""
    colour, families = (
        [cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) for image in images],
        (CrystalRegions(field="fluorescence"), CrystalLines()),
    )

    def ours(image: np.ndarray) -> np.ndarray:
        return np.concatenate([family.measure(Picture(image)) for family in families])

    for image in colour:
        small = cv2.resize(image, (320, 240), interpolation=cv2.INTER_AREA)  # so that both start from the same pixels
        check_regions(ours(small)[:34], crystal_features_by_skimage(small)[:34])
    yield (
        "45 crystal features",
        "scikit-image",
        best_of_each(crystal_features_by_skimage, colour, 1),
        best_of_each(ours, colour),
        3,
    )


def spectra() -> Iterator[Row]:
    """Prediction on 2^18 spectra of 261 bands, with the same weights on both sides."""
    simulator, rng = BacteriaSimulator(), np.random.default_rng(0)
    cube = np.tile(simulator.spectra(rng.integers(1, 4, 2**14), rng), (16, 1))
    for size in ({"hidden": [32]}, {"components": 64, "hidden": [256, 256]}):
        with tempfile.TemporaryDirectory() as folder:
            run = dem.RecognitionStudy(model=size | {"smoothing": 0, "epochs": 2}).run(
                Path(folder, "run"), dem.Cache(Path(folder, "cache"))
            )
            state = Model.load(run.folder).recogniser
        ours, axes = Recogniser(state), state.get("projection", state["axes"]).astype(np.float32)
        pca, network = PCA(axes.shape[1]).fit(cube[:999]), MLPClassifier(size["hidden"])
        pca.components_, pca.mean_ = np.ascontiguousarray(axes.T), state["centre"]
        network.partial_fit(pca.transform(cube[:9]), np.arange(9) % 3 + 1, classes=state["classes"])
        network.coefs_, network.intercepts_ = (
            [w.T.copy() for w, _ in ours.layers],
            [b for _, b in ours.layers],
        )
        peer = make_pipeline(pca, network)
        assert (peer.predict(cube) == ours(cube)[0]).mean() > 0.99
        name = f"recognition, {axes.shape[1]}-{'-'.join(map(str, size['hidden']))}-3"
        yield name, "scikit-learn", best(partial(peer.predict, cube), 5), best(partial(ours, cube), 5), 2


BENCHMARKS = {work.__name__: work for work in (background, lcfd, glcm, lbp, gabor, crystals, spectra)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(BENCHMARKS)} (default: all)")
    table = Table("work", "images", "peer", "peer, ms", "dem, ms", "ratio", "target", title=f"{core_count()} cores")
    sets, console.quiet = photographs(), True
    for name in parser.parse_args().names or BENCHMARKS:
        sources = {"simulated": spectra()} if name == "spectra" else {s: BENCHMARKS[name](i) for s, i in sets.items()}
        for source, rows in sources.items():
            for work, peer, theirs, ours, target in rows:
                verdict = f"{target}x, {'met' if theirs >= target * ours else 'MISSED'}" if target else ""
                table.add_row(
                    work,
                    source,
                    peer,
                    f"{theirs * 1e3:.3g}",
                    f"{ours * 1e3:.3g}",
                    f"{theirs / ours:.1f}x",
                    verdict,
                )
    Console(width=140).print(table)


if __name__ == "__main__":
    main()
