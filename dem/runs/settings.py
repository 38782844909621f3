"""The base of everything that a config file can build."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Share = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    """Checked, frozen constructor arguments. `model_dump` turns them into cache keys and stored models."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)
