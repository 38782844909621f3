"""The power that pilots state, beside the share of further simulated studies that are significant.

    python scripts/check_power.py [--pilots N] [--studies N] [--seed N]

Each scenario is a large pool of small simulated droplets, measured once as `dem.measure` and `vaq` do, with a small
network. Pilots and studies are days and droplets drawn from it.
"""

import argparse
import tempfile

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import dem
from dem.data.patches import Patches
from dem.data.specimens import Specimens
from dem.runs.progress import console
from dem.statistics.design import ALPHA, Design
from dem.statistics.difference import difference, differences
from dem.statistics.factorial import Factorial
from dem.statistics.intervals import Resampling
from dem.statistics.power import Plan, Power
from dem.studies.texture.fractality import image_means
from dem.training.extraction import extract
from dem.training.fine_tuner import FineTuner
from dem.training.runner import Runner

VARIANTS, DAYS, DROPLETS = 3, 120, 8
PILOT = 6, 4  # days, and droplets a day
PLANS = [(3, 4), (6, 2), (6, 4), (6, 8), (12, 4), (24, 4)]
SCENARIOS = {
    "weak": {"effect": 0.2},
    "medium": {"effect": 0.4},
    "strong, uneven flasks": {"effect": 0.7, "flask_effect": 0.5},
}


def pools(scenario: dict, seed: int) -> dict[str, np.ndarray]:
    """For each command: (variants, days, droplets, tests, dimensions)."""
    simulator = {"droplets": DAYS * DROPLETS, "days": DAYS, "width": 160, "height": 128, "seed": seed, **scenario}
    study = dem.TextureStudy(
        data={"simulator": simulator, "region": "image"},
        sampling={"size": 48, "per_image": 4, "max_skewness_sd": 1.5, "max_skewness_slope": 2},
        model={"backbone": {"name": "test_resnet.r160_in1k"}},
    )
    with tempfile.TemporaryDirectory() as folder:
        cache = dem.Cache(folder)
        images = study.data.load(study.data.files(cache), cache)
        specimens = Specimens.whole(images, study.preparation)
        features = extract(specimens, dem.MeasurementStudy().features, Runner(study.trainer, cache)).values()
        patches = Patches(images, study.preparation, study.sampling, cache)
        embeddings = FineTuner(study.model, patches.pixels, Runner(study.trainer, cache)).embeddings
    values = {
        "measure": np.hstack([some.values for some in features])[..., None],
        "vaq": image_means(embeddings, patches.table.image.to_numpy(), len(images))[:, None],
    }
    return {name: v.reshape(VARIANTS, DROPLETS, DAYS, *v.shape[1:]).swapaxes(1, 2) for name, v in values.items()}


def drawn(pool: np.ndarray, days: int, droplets: int, rng: np.random.Generator) -> tuple[np.ndarray, pd.DataFrame]:
    variant, day, droplet = np.indices((VARIANTS, days, droplets)).reshape(3, -1)
    values = pool[variant, rng.permutation(DAYS)[day], rng.permutation(DROPLETS)[droplet]]
    return values, pd.DataFrame({"label": np.array(list("ABC"))[variant], "group": "", "day": day.astype(str)})


def stated(pool: np.ndarray, seed: int) -> np.ndarray:
    """For each of `PLANS`: the power, and its interval."""
    values, table = drawn(pool, *PILOT, np.random.default_rng([0, seed]))
    power = Power.of(values, list(map(str, range(values.shape[1]))), Factorial.of(table, ["label"]), table)
    rows = [power.at("label", Plan(days, 1, droplets)) for days, droplets in PLANS]
    return pd.DataFrame(rows)[["power", "low", "high"]].to_numpy(float)


def found(pool: np.ndarray, plan: tuple[int, int], studies: int) -> float:
    rng, p_values = np.random.default_rng(1), []
    for seed in range(studies):
        values, table = drawn(pool, *plan, rng)
        design, resampling = Design.of(table), Resampling(permutations=499, seed=seed)
        if values.shape[2] > 1:
            p_values.append(difference(values[:, 0], design).p)
        else:
            p_values.append(differences(values[..., 0], design, resampling).p_adjusted.min())
    return float(np.mean(np.array(p_values) < ALPHA))


def compare(pool: np.ndarray, pilots: int, studies: int) -> list[str]:
    """A cell for each plan, and how often the intervals came within 2 points of what was found."""
    power, low, high = np.transpose(Parallel(-1)(delayed(stated)(pool, seed) for seed in range(pilots)), (2, 0, 1))
    truth = np.array(Parallel(-1)(delayed(found)(pool, plan, studies) for plan in PLANS))
    cells = [f"{100 * ours:.0f} / {100 * true:.0f}" for ours, true in zip(power.mean(axis=0), truth, strict=True)]
    return [*cells, f"{100 * np.mean((low - 0.02 <= truth) & (truth <= high + 0.02)):.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in {"pilots": 200, "studies": 300, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options, console.quiet = parser.parse_args(), True
    print(f"| stated / found | {' | '.join(f'{days} × {droplets}' for days, droplets in PLANS)} | interval holds |")
    print("|---" * (len(PLANS) + 2) + "|")
    for name, scenario in SCENARIOS.items():
        for command, pool in pools(scenario, options.seed).items():
            print(f"| `{command}`, {name} | {' | '.join(compare(pool, options.pilots, options.studies))} |", flush=True)


if __name__ == "__main__":
    main()
