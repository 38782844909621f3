"""Time dem's kernels beside their peers, in one run: `python scripts/benchmark.py [NAME ...]`.

Each pair is first checked to give the same answer. Times are the best of several runs.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import mahotas
import numpy as np
from rich.console import Console
from rich.table import Table

sys.path.insert(0, str(Path(__file__).parents[1]))  # the peers are the tests' oracles

import dem
from dem.imaging.picture import to_grey
from dem.runs.threads import core_count
from tests.oracles import imagej, texture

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


BENCHMARKS = {work.__name__: work for work in (background, lcfd, glcm)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(BENCHMARKS)} (default: all)")
    table = Table("work", "images", "peer", "peer, ms", "dem, ms", "ratio", "target", title=f"{core_count()} cores")
    sets = photographs()
    for name in parser.parse_args().names or BENCHMARKS:
        for source, images in sets.items():
            for work, peer, theirs, ours, target in BENCHMARKS[name](images):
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
