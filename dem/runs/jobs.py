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
    def plan(cls, sweep: Path, settings: list[dict[str, str]]) -> None:
        """Put these jobs in the place of an earlier attempt's, so that one that never starts is known too."""
        for earlier in sweep.glob("logs/job-*.json"):
            earlier.unlink()
        for number, own in enumerate(settings):
            cls(number=number, settings=own).save(sweep)

    @classmethod
    def load_all(cls, sweep: Path) -> list["Job"]:
        jobs = (cls.model_validate_json(file.read_bytes()) for file in sweep.glob("logs/job-*.json"))
        return sorted(jobs, key=lambda job: job.number)
