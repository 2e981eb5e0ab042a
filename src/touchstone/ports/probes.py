"""Cheap questions whose answers stay the same for as long as a wake would find nothing new."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from touchstone.ports.forge import PullRequest


@dataclass(frozen=True)
class RequestProbe:
    """One HTTP request, which is a POST if it has a `body`. It names its token's variable, and never holds a token."""

    url: str
    token_variable: str
    expected: str
    """A regular expression. An answer that lacks it proves nothing."""
    body: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    user: str | None = None
    """With it, the token is sent as this user's password, and otherwise as a bearer token."""


@dataclass(frozen=True)
class FilesProbe:
    """Checks files for changes. A folder stands for all the files in it."""

    paths: Sequence[str]


Probe = RequestProbe | FilesProbe


@dataclass(frozen=True)
class Watched:
    """What an idle wake has read on the forge."""

    branches: frozenset[str | None]
    """None stands for the forge's default branch."""
    pulls: Sequence[PullRequest] = ()
    """Our open pull requests, with their comments, reviews and checks. Their base is among the `branches`."""
    closed: bool = False
    """Whether the comments on closed pull requests count too."""


@runtime_checkable
class Probed(Protocol):
    def probes(self, watched: Watched) -> list[Probe] | None:
        """None if only a full wake can tell whether anything has changed. It sends no request."""
