"""What all studies share: check the data, take a run folder, work, and sum up."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from pydantic import Field

from dem.data.images import ImageSet
from dem.data.source import ImageSource
from dem.imaging.picture import Preparation
from dem.models.hardware import Hardware
from dem.runs.cache import Cache
from dem.runs.errors import DemError
from dem.runs.files import digest
from dem.runs.folder import Run, open_run
from dem.runs.settings import Settings


class Input(Protocol):
    def digest(self) -> str: ...


Data = TypeVar("Data", bound=Input)


@dataclass(frozen=True)
class Outcome:
    """Attributes:
    folder: Where the results are.
    metrics: The contents of `metrics.json`.
    finding: The result in plain words, a paragraph an item.
    """

    folder: Path
    metrics: dict[str, Any]
    finding: list[str]


class Study(Settings, Generic[Data]):
    name: str = Field(pattern=r"^[\w.-]+$")
    seed: int = Field(default=0, ge=0, lt=2**32)
    trainer: Hardware = Hardware()

    def run(self, output_dir: str | Path | None = None, cache: Cache | None = None) -> Outcome:
        """Run the study, or go on with it.

        Args:
            output_dir: By default a folder under `outputs/`, named after the study, its settings and its data.
            cache: By default the user's.
        """
        cache = cache or Cache()
        parent = Path(output_dir or "outputs").expanduser().absolute()
        data = self.load(cache, parent)
        identity = digest(
            self.model_dump(exclude={"trainer": {"workers"}, "data": {"root", "manifest"}}), data.digest()
        )
        folder = parent if output_dir else parent / f"{self.name}-{identity[:8]}"
        with open_run(folder, identity, self.model_dump(mode="json"), cache) as run:
            outcome = self.conduct(data, run)
            run.write_json("metrics.json", outcome.metrics)
        cache.prune()
        return outcome

    @abstractmethod
    def load(self, cache: Cache, output_dir: Path) -> Data:
        """Read and check the input. All that can be refused is refused here, before torch is imported."""

    @abstractmethod
    def conduct(self, data: Data, run: Run) -> Outcome: ...


class ImageStudy(Study[ImageSet]):
    data: ImageSource = ImageSource()
    preparation: Preparation = Preparation()

    def load(self, cache: Cache, output_dir: Path) -> ImageSet:
        files = self.data.files(cache)
        refuse_writing_into(self.data.folders(files), output_dir, cache)
        images = self.data.load(files, cache)
        self.check(images)
        return images

    def check(self, images: ImageSet) -> None:
        """Refuse images that this study cannot use."""


def refuse_writing_into(data_folders: Iterable[Path], output_dir: Path, cache: Cache) -> None:
    targets = {"cache_dir": cache.folder.resolve(), "output_dir": output_dir.resolve()}
    for folder in data_folders:
        for key, target in targets.items():
            if target.is_relative_to(folder):
                raise DemError(f"{target} lies inside the data folder {folder}. Set {key} to a folder outside it.")
