"""Time whole jobs beside chains of the fastest peers, and take their peak memory.

    python scripts/benchmark_studies.py JOB [options]

dem runs through its command line, from an empty cache, with its imports and its report. The peers run in this
process, already imported.
"""

import argparse
import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import h5py
import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))  # the peers are with the tests' oracles

import dem
from dem.config.invocation import Invocation
from dem.data.simulators.arrays import ArraySimulator
from dem.data.simulators.bacteria import BacteriaSimulator
from dem.data.simulators.base import Simulator
from dem.features.presets import PATCH_FAMILIES
from dem.runs.files import digest
from dem.runs.progress import console
from dem.runs.shipped import shipped

DATA = Path(os.environ.get("DEM_TEST_DATA", "../shared/data")).absolute()
CHECKOUT = Path(__file__).parents[1].absolute()
RELEASED = "ade0306"
TINY = "test_resnet.r160_in1k"
# The release's command line does not start under today's Hydra, so it runs from Python, which spares it Hydra's time.
FROM_PYTHON = "import dem; dem.{study}(**{settings!r}).run({run!r}, dem.Cache({cache!r}))"
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in dem.IDLE_THREADS}


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def run_python(*arguments: object, checkout: Path = CHECKOUT) -> tuple[float, float]:
    """The seconds and the peak resident gigabytes of a new Python process."""
    start = time.perf_counter()
    line = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL, cwd=checkout, env=ENVIRONMENT)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {line}")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def run_dem(scratch: Path, command: str, *arguments: object, folder: Path | None = None) -> tuple[Path, float, float]:
    """The run's folder, its seconds and its peak resident gigabytes. Its cache lies beside the folder."""
    folder = folder or Path(tempfile.mkdtemp(dir=scratch))
    places = f"output_dir={folder / 'run'}", f"cache_dir={folder / 'cache'}"
    return folder / "run", *run_python("-m", f"dem.{command}", *arguments, *places)


def real_pictures(scratch: Path, count: int) -> Path:
    """A manifest of up to 960 pictures of 960 x 720: the urine droplets, and then each mirrored in three ways."""
    files, rows = sorted((DATA / "urine-droplets").glob("*/*.jpg")), []
    (folder := scratch / "real").mkdir()
    for number, (mirror, file) in enumerate(list(product([None, 0, 1, -1], files))[:count]):
        pixels = cv2.resize(cv2.imread(str(file)), (960, 720), interpolation=cv2.INTER_AREA)
        cv2.imwrite(str(folder / f"{number}.jpg"), pixels if mirror is None else cv2.flip(pixels, mirror))
        rows.append({"path": f"{number}.jpg", "label": file.parent.name, "group": f"{file.parent.name} {file.stem}"})
    pd.DataFrame(rows).to_csv(folder / "real.csv", index=False)
    return folder / "real.csv"


def simulate(
    scratch: Path, images: int, width: int = 960, height: int = 720, seed: int = 0
) -> tuple[pd.DataFrame, str]:
    """The table of a simulated study from 5 days, and the argument that gives it to dem."""
    simulator = dem.DropletSimulator(droplets=images // 3, days=5, width=width, height=height, seed=seed)
    return manifest_of(simulator, scratch)


def manifest_of(simulator: Simulator, scratch: Path) -> tuple[pd.DataFrame, str]:
    table, manifest = simulator.files(dem.Cache(scratch / "images")), scratch / f"{digest(simulator)}.csv"
    table[["file", "label", "day"]].rename(columns={"file": "path"}).to_csv(manifest, index=False)
    return table, f"data.manifest={manifest}"


def cold_and_again(scratch: Path, *command: Any) -> tuple[float, float, float]:
    """The seconds from an empty cache and of the same command again, and the peak gigabytes."""
    run, cold, memory = run_dem(scratch, *command)
    again = run_dem(scratch, *command, folder=run.parent)[1]
    shutil.rmtree(run.parent)
    return cold, again, memory


def describe(run: Path, seconds: float, memory: float) -> str:
    metrics = json.loads((run / "metrics.json").read_text())
    cached = sum(file.stat().st_size for file in run.parent.glob("cache/*/*/*")) / metrics["n_images"] / 1e6
    accuracy = metrics.get("accuracy") or metrics["holdout_accuracy"]
    return f"{seconds:.1f} s, {memory:.2f} GB, {cached:.2f} MB cached an image, accuracy {accuracy:.3f}"


def released(scratch: Path, options: argparse.Namespace) -> None:
    """Beside the last release, which is taken from git and runs with the libraries that are installed now."""
    old = scratch / "released"
    subprocess.run(["git", "archive", f"--output={old}.tar", RELEASED], cwd=CHECKOUT, check=True)
    shutil.unpack_archive(f"{old}.tar", old)

    def run_released(study: str, settings: dict[str, Any]) -> tuple[Path, float, float]:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        code = FROM_PYTHON.format(study=study, settings=settings, run=f"{folder}/run", cache=f"{folder}/cache")
        return folder / "run", *run_python("-W", "ignore", "-c", code, checkout=old)

    manifest, urine = real_pictures(scratch, options.images), DATA / "urine-droplets"
    real = {"data": {"manifest": str(manifest)}}
    tiny = real | {"model": {"backbone": {"name": TINY}}, "features": {"glcm": PATCH_FAMILIES["glcm"].model_dump()}}
    real_words = [f"data.manifest={manifest}", "data.copies=keep"]
    jobs = {
        "vaq": ("TextureStudy", real, real_words, 1.7),
        "tiny vaq": ("TextureStudy", tiny, [*real_words, f"model.backbone.name={TINY}", "features=[patch_glcm]"], 2),
        "classify": (
            "ClassificationStudy",
            {"data": {"root": str(urine)}},
            ["experiment=classify", f"data.root={urine}"],
            1.2,
        ),
    }
    salts = DATA / "coffee-ring-salts"
    run_released("TextureStudy", tiny | {"data": {"root": str(salts)}})  # these two compile the kernels
    run_dem(scratch, "train", f"data.root={salts}", f"model.backbone.name={TINY}")
    for name, (study, settings, words, target) in jobs.items():
        theirs, ours = run_released(study, settings), run_dem(scratch, "train", *words)
        print(f"{name}, released: {describe(*theirs)}\n{name}, now: {describe(*ours)}")
        print(f"{name}: {theirs[1] / ours[1]:.2f}x (target {target}x)", flush=True)


def processes(scratch: Path, options: argparse.Namespace) -> None:
    """`vaq` in two processes of one core each, against one such process."""
    ENVIRONMENT["OMP_NUM_THREADS"] = "1"
    words = f"data.manifest={real_pictures(scratch, options.images)}", "data.copies=keep", "trainer.accelerator=cpu"
    one, two = (run_dem(scratch, "train", *words, f"trainer.devices={count}") for count in (1, 2))
    print(f"one process: {describe(*one)}\ntwo: {describe(*two)}\n{one[1] / two[1]:.2f}x (target 1.6x)")
    clusters = [pd.read_csv(run / "patches.csv").cluster for run, _, _ in (one, two)]
    print(f"{np.mean(clusters[0] == clusters[1]):.2%} of the patches have the same cluster")


def together(scratch: Path, options: argparse.Namespace) -> None:
    """Two runs at once on the same cores, each with its own cache; and one with the libraries' own waiting."""
    command = *options.run[0].split(), simulate(scratch, options.images, options.width, options.height)[1]
    alone = run_dem(scratch, *command)[1]
    with ThreadPoolExecutor(2) as pool:
        both = max(pool.map(lambda _: run_dem(scratch, *command)[1], range(2)))
    ENVIRONMENT.update(GOMP_SPINCOUNT="300000", OPENBLAS_THREAD_TIMEOUT="28")
    spinning = run_dem(scratch, *command)[1]
    print(f"{options.run[0]}: alone {alone:.1f} s, two at once {both:.1f} s, {both / alone:.2f}x (target 2.2x)")
    print(f"alone with spinning threads {spinning:.1f} s, {alone / spinning - 1:+.0%} without (target 5%)")


def measure(scratch: Path, _: argparse.Namespace) -> None:
    from tests.oracles.plain_study import ImageJs, plain_measurements

    root = DATA / "urine-droplets"
    files = sorted(root.glob("*/*.jpg"))
    with ImageJs() as imagejs:  # Java starts before the clock
        plain_measurements(files[:16], imagejs)  # compiles the flood fill, and warms Java
        expected, theirs = timed(plain_measurements, files, imagejs)
    command = "measure", f"data.root={root}", "report=false"
    ours = min(run_dem(scratch, *command)[1] for _ in range(2))
    run = run_dem(scratch, *command, "data.region=image")[0]  # the peers find no outline and no scale bar
    np.testing.assert_allclose(pd.read_csv(run / "features.csv").loc[:, "grey_mean":"lacunarity"], expected, rtol=0.01)
    print(f"{len(files)} photographs: peers {theirs:.1f} s, dem {ours:.1f} s, {theirs / ours:.1f}x (target 8x)")


def training(scratch: Path, options: argparse.Namespace) -> None:
    """All layers. After a warm-up, the time of one epoch is subtracted from that of more, to leave out the start."""
    from dem.training.fine_tuner import FineTuner
    from dem.training.fine_tuning import FineTuning
    from dem.training.runner import Runner
    from tests.oracles.plain_training import PlainTuner

    on_gpu = options.device == "cuda"
    rows, epochs = np.arange(2048 if on_gpu else 384), 3 if on_gpu else 1
    pixels = np.random.default_rng(0).integers(0, 256, (len(rows), 128, 128), np.uint8)
    settings: dict[str, dict[str, Any]] = {"default": {}}
    if on_gpu:
        settings["bf16"] = {"precision": "bf16-mixed"}
        settings["fast_gpu"] = shipped("trainer/fast_gpu")

    def rate(tuner_for: Callable[[int], Any]) -> float:
        tuner_for(1).fit(rows[:64], rows[:64] % 3, 3)
        short, long = (timed(tuner_for(count).fit, rows, rows % 3, 3)[1] for count in (1, 1 + epochs))
        return epochs * len(rows) / (long - short)

    plain = rate(lambda count: PlainTuner(pixels, count, options.device))
    for name, keys in settings.items():
        config = dem.TrainerConfig(accelerator=options.device, **keys)

        def tuner(count: int, config: dem.TrainerConfig = config) -> FineTuner:
            cache = dem.Cache(tempfile.mkdtemp(dir=scratch))
            return FineTuner(
                FineTuning(trained_stages="all", epochs=count, validation=0), pixels, Runner(config, cache)
            )

        ours = rate(tuner)
        print(f"all layers, {name}: plain Lightning {plain:.1f} patches/s, dem {ours:.1f}, {ours / plain:.2f}x")


def study(scratch: Path, options: argparse.Namespace) -> None:
    """With --peer-epochs under 10, the peer's training time is scaled up to 10 epochs: an estimate."""
    from tests.oracles.plain_study import ImageJs, plain_study
    from tests.oracles.plain_training import PlainTuner

    class Timed(PlainTuner):
        def fit(self, *arguments: Any) -> Any:
            model, seconds = timed(super().fit, *arguments)
            fits.append(seconds)
            return model

    table, data = simulate(scratch, options.images)
    # dem runs first, since a child's peak memory starts at its parent's, which the peers raise.
    device = f"trainer.accelerator={options.device}"
    runs = {seed: run_dem(scratch, "train", data, f"seed={seed}", device) for seed in options.seeds}
    for seed, (run, ours, memory) in runs.items():
        fits: list[float] = []
        accuracy = json.loads((run / "metrics.json").read_text())["holdout_accuracy"]
        print(f"seed {seed}, dem: {ours:.0f} s, {memory:.2f} GB, accuracy {accuracy:.3f}")
        with ImageJs() as imagejs:
            tuner_for = partial(Timed, epochs=options.peer_epochs, accelerator=options.device)
            accuracy, theirs = timed(plain_study, table, seed, tuner_for, imagejs)
        full = theirs + sum(fits) * (10 / options.peer_epochs - 1)
        print(
            f"seed {seed}, peers: {theirs:.0f} s with {options.peer_epochs} epochs ({sum(fits):.0f} s training), "
            f"{full:.0f} s with 10, accuracy {accuracy:.3f}; {full / ours:.1f}x"
        )


def small_inputs(command: str) -> list[str]:
    """Keys that give the frozen networks few pixels. Every table keeps its size, so what grows with it stands out."""
    name, *words = command.split()
    families = Invocation.parse(name, words).compose().get("features", {})
    networks = {key: family.backbone.name for key, family in families.items() if "backbone" in family}
    return [f"features.{key}.size={28 if 'patch14' in network else 32}" for key, network in networks.items()]


def scale(scratch: Path, options: argparse.Namespace) -> None:
    """Commands on simulated images, cold and then again. `predict` applies a classifier of 12 images."""
    _, droplets = simulate(scratch, options.images, options.width, options.height)
    keys_for = small_inputs if options.small_inputs else lambda _: []
    for command in options.run:
        words = [*command.split(), *keys_for(command), droplets]
        if "regress" in command:
            doses = dem.DoseSimulator(droplets=options.images // 6, width=options.width, height=options.height)
            words[-1] = manifest_of(doses, scratch)[1]
        if "lysozyme" in command:
            words[-1] = manifest_of(ArraySimulator(arrays=options.images // 4), scratch)[1]
        if command == "predict":
            keys = "experiment=classify", *keys_for("train experiment=classify")
            trained = run_dem(scratch, "train", *keys, simulate(scratch, 12, seed=1)[1])[0]
            words.append(f"run={trained}")
        cold, again, memory = cold_and_again(scratch, *words)
        print(f"{command}, {options.images} images: {cold:.1f} s, again {again:.1f} s, {memory:.2f} GB", flush=True)


def cube(scratch: Path, options: argparse.Namespace) -> None:
    side, rng = options.side, np.random.default_rng(0)
    simulator = BacteriaSimulator(side=side)
    truth = simulator.truth()
    with h5py.File(scratch / "cube.h5", "w") as file:
        values = file.create_dataset("cube", (side, side, 261), np.float32)
        for y, row in enumerate(truth):
            values[y] = simulator.spectra(row, rng)
    np.save(scratch / "labels.npy", truth * (np.arange(side) < side // 3))
    data = f"data.cube={scratch / 'cube.h5'}"

    def report(*command: str) -> Path:
        run, cold, memory = run_dem(scratch, *command, data)
        again = run_dem(scratch, *command, data, folder=run.parent)[1]
        right = (np.load(run / "labels.npy") == truth).mean()
        costs = f"{cold:.1f} s, again {again:.1f} s, {memory:.2f} GB"
        print(f"{side} x {side} x 261, {command[0]}: {costs}, {right:.2%} right")
        return run

    trained = report("train", "experiment=spm", f"data.labels={scratch / 'labels.npy'}")
    report("predict", f"run={trained}")


def main() -> None:
    jobs = {job.__name__: job for job in (released, processes, together, measure, training, study, scale, cube)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--run", nargs="+", default=["train"], help="for scale and together: commands with their keys")
    parser.add_argument("--small-inputs", action="store_true", help="for scale: frozen networks see 32 pixels a side")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    for name, default in {"images": 606, "width": 960, "height": 720, "side": 1024, "peer-epochs": 10}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options, console.quiet = parser.parse_args(), True
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        jobs[options.job](Path(scratch), options)


if __name__ == "__main__":
    main()
