"""The project file and the checkouts file. `defaults` and `overrides` follow the repository's schema."""

from typing import Annotated, Any, Literal

from pydantic import Field

from touchstone.config.schema import Table
from touchstone.config.values import Slug, Text


class MemberEntry(Table):
    path: Text | None = None
    """Its checkout, relative to the project file."""
    checkout: Text | None = None
    """Its checkout's name in the checkouts file."""
    url: Text | None = None
    """Its clone address, when it has no checkout."""
    loops: list[Text] | None = None
    """The loops of `defaults` that it runs. Unset, it runs them all."""
    overrides: dict[str, Any] = Field(default_factory=dict)
    """Settings merged over `defaults`."""


class ProjectFile(Table):
    version: Literal[1]
    """The format's version."""
    name: Text
    """It names the fleet."""
    defaults: dict[str, Any] = Field(default_factory=dict)
    """Settings for every member."""
    member: Annotated[dict[Slug, MemberEntry], Field(min_length=1)]
    """Each repository is a table, [member."owner/name"]."""


class CheckoutsFile(Table):
    checkouts: dict[str, Text]
    """Under [checkouts], each line is name = "/absolute/path"."""
