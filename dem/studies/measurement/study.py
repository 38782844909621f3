"""The settings and the work of `dem.measure`."""

from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Literal

import cv2
import numpy as np
import pandas as pd
from pydantic import Field

from dem.data.images import IDENTITY, ImageSet
from dem.data.specimens import Specimens
from dem.evaluation.checks import FAMILIES, FLAGS, Checks
from dem.evaluation.profiles import Profiles
from dem.features.family import AnyFamily, Family, NetworkFamily
from dem.features.fractal import Fractal
from dem.features.lcfd import lcfd
from dem.features.presets import families
from dem.features.radial import Radial
from dem.report.wording import announce_design, announce_images, counted
from dem.runs.folder import Run
from dem.runs.threads import thread_map
from dem.statistics.design import Design
from dem.statistics.effects import Effects
from dem.statistics.factorial import Factorial
from dem.statistics.intervals import Resampling
from dem.statistics.measurements import compare_pairs, contrasts
from dem.studies.base import ImageStudy, Outcome
from dem.training.extraction import Features, extract

_MOST_PAIRED = 16  # variants; more need a control, since the pairs grow with the square


class MeasurementStudy(ImageStudy):
    """Measures each image, and tests each measurement.

    Attributes:
        features: The families, by name.
        save: Which pictures to write for each image, under `images/`.
        report: With false, only the table is written.
    """

    name: str = "measure"
    features: dict[str, AnyFamily] = Field(default=families("intensity", "glcm", "fractal"), min_length=1)
    save: tuple[Literal["subtracted", "mask", "lcfd"], ...] = ()
    report: bool = True

    @property
    def uses_networks(self) -> bool:
        return any(isinstance(family, NetworkFamily) for family in self.features.values())

    def check(self, images: ImageSet) -> None:
        if self.report:
            images.require_crossed_factors()

    def conduct(self, images: ImageSet, run: Run) -> Outcome:
        announce_images(images)
        specimens = Specimens.of(images, self.preparation, self.crop, run.cache)
        table = specimens.table
        factorial = Factorial.of(table, images.factor_names)
        if self.report:
            announce_design(images, factorial)
        features = extract(specimens, self._families(images), self.runner(run))
        measurements = pd.DataFrame(
            np.hstack([features[name].values for name in self.features]), columns=self._columns(features)
        )
        checks = Checks.of(images, self.preparation, run.cache)
        about = checks.images.assign(pixel_size_um=images.pixel_size_um).iloc[specimens.table.image]
        rows = specimens.table[IDENTITY].join([measurements, about.reset_index(drop=True)])
        run.write_table("features.csv", images.with_cells(rows, specimens.table.image))
        if self.save:
            thread_map(partial(self._save_pictures, images, run), range(len(images)), "Saving pictures")
        metrics = {
            "n_images": images.photographs,
            "simulated": images.simulated,
            "n_measurements": measurements.shape[1],
        }
        if not self.report:
            noun = "simulated image" if images.simulated else "image"
            return Outcome(run.folder, metrics, [f"Measured {counted(images.photographs, noun)}."])

        from dem.studies.measurement.report import Measurements, publish_measurement

        resampling = Resampling(seed=self.seed)
        radial = features.get(self._radial) if self._has_profiles(images) else None
        profiles = Profiles.of(radial.values, table, factorial, resampling) if radial else None
        measured = Measurements(images, checks, table, measurements, Design.of(table), profiles)
        if len(images.labels) > 1:
            effects, design = Effects.of(measurements, table, factorial, resampling), factorial.design
            measured = replace(measured, design=design, effects=effects)
            if self.data.control:
                measured = replace(measured, contrasts=contrasts(measurements, design, self.data.control, resampling))
            elif len(images.labels) <= _MOST_PAIRED:
                pairs = list(combinations(images.labels, 2))
                measured = replace(measured, pairs=compare_pairs(measurements, design, pairs, resampling))
        return Outcome(run.folder, metrics, publish_measurement(run, measured))

    @property
    def _radial(self) -> str:
        """The name of the family that gives the profiles."""
        return next((name for name, family in self.features.items() if isinstance(family, Radial)), "report: rings")

    def _has_profiles(self, images: ImageSet) -> bool:
        return self.report and self.crop.to != "patches" and self.may_show_outlines(images)

    def _families(self, images: ImageSet) -> dict[str, Family]:
        """The study's families, and those of the checks and the profiles, so that each image is decoded once."""
        along: dict[str, Family] = {}
        if self.crop.to in ("image", "array"):
            along |= {f"checks: {name}": family for name, family in FAMILIES.items()}
        if self._has_profiles(images):
            along[self._radial] = Radial(shape=False)
        return along | self.features

    def _columns(self, features: dict[str, Features]) -> list[str]:
        """A name that another column of the table has too gets that of its family before it."""
        columns = {name: features[name].names or family.columns() for name, family in self.features.items()}
        named = [(name, column) for name in columns for column in columns[name]]
        others = [*IDENTITY, *FAMILIES["quality"].columns(), *FLAGS, "pixel_size_um"]
        uses = Counter([column for _, column in named] + others)
        return [f"{name}_{column}" if uses[column] > 1 else column for name, column in named]

    def _save_pictures(self, images: ImageSet, run: Run, index: int) -> None:
        flat = images.picture(index, self.preparation).flat
        mask = flat.foreground() if flat.region is None else flat.foreground() & flat.region
        pictures = {"subtracted": flat.pixels, "mask": mask * np.uint8(255)}
        if "lcfd" in self.save:
            window = next((f.window for f in self.features.values() if isinstance(f, Fractal)), Fractal().window)
            levels = np.nan_to_num(lcfd(flat.foreground()[None], window)[0] * 127.5).clip(0, 255).astype(np.uint8)
            pictures["lcfd"] = cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1] * mask[..., None]
        for kind in self.save:
            run.write_picture(kind, index + 1, images.table.path[index], pictures[kind])
