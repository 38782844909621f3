"""What all studies share: check the data, take a run folder, work, and sum up."""

import json
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Protocol

import pandas as pd
from pydantic import Field, model_validator

from dem import __version__
from dem.data.images import ImageSet
from dem.data.scan import ScanSource
from dem.data.source import ImageSource
from dem.data.specimens import Cropping
from dem.imaging.picture import Preparation
from dem.nn.backbone import Backbone, backbones_in
from dem.report.labels import Labels
from dem.runs.cache import Cache, code_digest
from dem.runs.errors import DemError
from dem.runs.files import digest
from dem.runs.folder import Run, keep_finding, kept_finding, open_run, read_marker
from dem.runs.lazy_config import TARGET, as_config, has_users_code, import_path
from dem.runs.progress import console, say
from dem.runs.settings import ABSOLUTE, Settings, fields_of_type
from dem.runs.sharing import sharing_among
from dem.runs.threads import describe_cpu
from dem.training.config import TrainerConfig
from dem.training.runner import Runner


class Input(Protocol):
    def digest(self) -> str: ...


@dataclass(frozen=True)
class Outcome:
    """What a finished run returns.

    Attributes:
        folder: Where the results are.
        metrics: The contents of `metrics.json`.
        finding: The result in plain words, a paragraph an item.
    """

    folder: Path
    metrics: dict[str, Any]
    finding: list[str]


class Study[Data: Input](Settings):
    """All that a command does.

    Attributes:
        main_metric: What a job returns to Hydra's sweeper.
        name: Starts the name of the output folder.
        seed: The seed of sampling, splits, training and resampling.
        trainer: The devices, and options of Lightning's Trainer.
    """

    main_metric: ClassVar[str] = "accuracy"

    name: str = Field(pattern=r"^[\w.-]+$")
    seed: int = Field(default=0, ge=0, lt=2**32)
    trainer: TrainerConfig = TrainerConfig()

    def run(
        self, output_dir: str | Path | None = None, cache: Cache | None = None, parent: str | Path = "outputs"
    ) -> Outcome:
        """Run the study, or go on with it.

        Args:
            output_dir: By default a folder under `parent`, named after the study, its settings and its data.
            cache: By default the user's.
        """
        runner = Runner(self.trainer, cache or Cache())
        if not runner.is_distributed:
            return self._run(runner, output_dir, parent)
        from dem.training.trainer import start_processes  # imported late, since it loads torch

        with sharing_among(start_processes(runner)):
            return self._run(runner, output_dir, parent)

    def _run(self, runner: Runner, output_dir: str | Path | None, parent: str | Path) -> Outcome:
        cache, config = runner.cache, self.config()
        console.quiet |= runner.rank > 0
        parent = Path(output_dir or parent).expanduser().absolute()
        data = self.load(cache, parent)
        identity = self._identity(data)
        folder = parent if output_dir else self._folder_under(parent, identity)
        key = digest(identity, config, code_digest())
        if not (runner.is_distributed or self.runs_users_code) and (finding := kept_finding(folder, key)):
            say("This run had finished already.")
            return Outcome(folder, json.loads((folder / "metrics.json").read_bytes()), finding)
        device = self._announce_device(runner)
        if runner.rank:  # this process only takes its share of the work, so what it writes is thrown away
            with TemporaryDirectory() as scratch:
                return self.conduct(data, Run(Path(scratch), cache, config, device))
        try:
            with open_run(Run(folder, cache, config, device), identity, self.config(ABSOLUTE)) as run:
                outcome = self.conduct(data, run)
                run.write_json("metrics.json", outcome.metrics)
            keep_finding(folder, key, outcome.finding)
        finally:
            cache.prune()
        return outcome

    def config(self, context: str | None = None) -> dict[str, Any]:
        """The settings as plain values, from which Hydra builds this study again."""
        return {TARGET: import_path(type(self)), **self.model_dump(mode="json", fallback=as_config, context=context)}

    @property
    def uses_networks(self) -> bool:
        return True

    @property
    def runs_users_code(self) -> bool:
        return has_users_code(self)

    def runner(self, run: Run) -> Runner:
        return Runner(self.trainer, run.cache, self.seed, folder=run.folder)

    def _announce_device(self, runner: Runner) -> str:
        device = runner.devices.name if self.uses_networks else describe_cpu()
        say(f"Device: {device}.")
        if self.uses_networks and runner.devices.idle_card:
            say(f"{runner.devices.idle_card}.", "yellow")
        return device

    def _identity(self, data: Data) -> str:
        """A key for the settings and the data. Files count by what they hold, and not by where they lie."""
        places = {"data": fields_of_type(Path, ImageSource, ScanSource), "trained": True}
        no_effect = {"trainer": {"workers", "predict_batch_size"}, "logger": True, "trust": True, "labels": True}
        settings = self.model_dump(mode="json", fallback=as_config, exclude=places | no_effect)  # type: ignore[arg-type]
        for backbone in backbones_in(settings):
            backbone["weights"] = backbone["weights"] and Backbone(**backbone).key()
        return digest(__version__, settings, data.digest())

    def _folder_under(self, parent: Path, identity: str) -> Path:
        """A user's code may have changed in any way since a run finished, so that run's results are left alone."""
        folder, number = parent / f"{self.name}-{identity[:8]}", 1
        while self.runs_users_code and read_marker(folder).get("finished"):
            number += 1
            folder = parent / f"{self.name}-{identity[:8]}-{number}"
        return folder

    @abstractmethod
    def load(self, cache: Cache, output_dir: Path) -> Data:
        """Read and check the input. All that can be refused is refused here, before torch is imported."""

    @abstractmethod
    def conduct(self, data: Data, run: Run) -> Outcome: ...


class ImageStudy(Study[ImageSet]):
    """A study of photographs.

    Attributes:
        data: Where the images come from, and which part of each counts.
        crop: What is measured in an image.
        preparation: The background and the threshold.
        labels: The order, names and colours of the labels in the report.
    """

    data: ImageSource = ImageSource()
    crop: Cropping = Cropping()
    preparation: Preparation = Preparation()
    labels: Labels = Labels()

    @model_validator(mode="before")
    @classmethod
    def _share_seed(cls, given: dict[str, Any]) -> dict[str, Any]:
        """An evaluator takes the study's seed, unless it has its own."""
        if "evaluator" not in cls.model_fields or "seed" not in given:
            return given
        own = given.get("evaluator", {})
        own = own.model_dump(exclude_unset=True) if isinstance(own, Settings) else own
        return given | {"evaluator": {"seed": given["seed"], **own}}

    def load(self, cache: Cache, output_dir: Path) -> ImageSet:
        files = self.data.files(cache)
        refuse_writing_into(self.data.folders(files), output_dir, cache)
        margin = self.crop.margin if self.crop.to == "array" else None
        images = self.data.load(files, cache, None, self.keeps_inside, self.measures_deposit, margin)
        self.check(images)
        self.labels.check(images.labels, images.factors)
        return images

    @property
    def keeps_inside(self) -> bool:
        """Whether the default region is the deposit, in images that show its outline."""
        return True

    @property
    def measures_deposit(self) -> bool:
        """Whether its finding says how much deposit there is, which the wrong polarity would reverse."""
        return True

    def may_show_outlines(self, images: ImageSet) -> bool:
        """False if the outlines of the drops were looked for, and the images show none."""
        return images.outlined or images.table.own_mask.any() or not (self.keeps_inside and self.data.region == "auto")

    def check(self, images: ImageSet) -> None:
        """Refuse images that this study cannot use."""


def list_new_images(source: ImageSource, cache: Cache, output_dir: Path) -> pd.DataFrame:
    """The files to which a model is applied. They need no labels."""
    if source.simulated:
        raise DemError("There is nothing to predict. Give new images with data.root=DIR or data.manifest=FILE.")
    files = source.files(cache, unknowns=True)
    refuse_writing_into(source.folders(files), output_dir, cache)
    return files


def refuse_writing_into(data_folders: Iterable[Path], output_dir: Path, cache: Cache) -> None:
    targets = {"cache_dir": cache.folder.resolve(), "output_dir": output_dir.resolve()}
    for folder in data_folders:
        for key, target in targets.items():
            if target.is_relative_to(folder):
                raise DemError(f"{target} lies inside the data folder {folder}. Set {key} to a folder outside it.")
