"""What a sweep knows of each of its jobs."""

from pathlib import Path

from dem.runs.files import write
from dem.runs.settings import Settings


class Job(Settings):
    """One run of a sweep.

    Attributes:
        settings: Its overrides.
        folder: The subfolder with its results, once it has finished.
    """

    number: int
    settings: dict[str, str]
    folder: str | None = None
    error: str | None = None

    def save(self, sweep: Path) -> None:
        write(sweep / "logs" / f"job-{self.number}.json", self.model_dump_json(indent=2))

    @classmethod
    def load(cls, sweep: Path, number: int) -> "Job":
        return cls.model_validate_json((sweep / "logs" / f"job-{number}.json").read_bytes())
