"""The base of every TOML table's model, and the value types that a pipeline file shares with the configuration."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

TEXT_PATTERN = r"^[^\x00]*[^\s\x00][^\x00]*$"


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)

    def __deepcopy__(self, memo: object = None) -> Self:
        """A table is immutable, so a default one is shared instead of copied."""
        return self


def shaped(pattern: str, complaint: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(complaint)
        return text

    return AfterValidator(check)


Text = Annotated[str, Field(pattern=TEXT_PATTERN)]


PhaseWord = Annotated[str, shaped("[a-z][a-z0-9_-]{0,59}", 'write a lowercase name, such as "needs-input"')]


Positive = Annotated[int, Field(gt=0)]
