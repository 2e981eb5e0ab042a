"""Work that starts from evidence: a tool's result, a failing or flaky test, or what the fleet's hub hands over."""

import hashlib
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from touchstone.core.answers import SearchRule, Value

SourceKind = Literal["sarif", "ci", "flaky", "search"]
AssignmentId = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9-]{0,63}$")]
Key = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{8}\.[0-9a-f]{16}$")]
MOST_KEYS, MOST_LOCATIONS, MOST_LISTED = 20, 50, 20
LEAD_CHARACTERS, BRIEF_CHARACTERS = 40_000, 20_000


class Assignment(Value):
    """Work from the hub: a shared rule, or a campaign's rule, brief or command. It has exactly one of the three."""

    id: AssignmentId
    rule: SearchRule | None = None
    brief: Annotated[str, StringConstraints(max_length=BRIEF_CHARACTERS)] | None = None
    command: Annotated[tuple[str, ...], Field(min_length=1, max_length=200)] | None = None
    campaign: Annotated[str, StringConstraints(max_length=100)] | None = None
    """The campaign's name. None for a rule that came with a member's fix."""
    private_to: Annotated[str, StringConstraints(max_length=600)] | None = None
    """For a rule from a private repository, its server and owner. Only their private repositories may use it."""


class Location(Value):
    """Where a problem is, and what is said of it. For a test, `name` is its name in the file."""

    path: str
    line: int = 0
    name: str = ""
    message: str = ""


class Lead(Value):
    """A problem that a source reported. Its texts are untrusted. `title` and `locations` may be published."""

    source: SourceKind
    keys: Annotated[tuple[Key, ...], Field(min_length=1, max_length=MOST_KEYS)]
    title: Annotated[str, StringConstraints(max_length=300)]
    text: Annotated[str, StringConstraints(max_length=LEAD_CHARACTERS)] = ""
    """More evidence for the agent, such as a log."""
    locations: Annotated[tuple[Location, ...], Field(max_length=MOST_LOCATIONS)] = ()
    rule: SearchRule | None = None
    """For a match, the rule that found it."""


class Search(Value):
    """What the admit stage asks the sandbox to look for."""

    source: SourceKind
    taken: frozenset[str] = frozenset()
    """The keys of the leads that are open, declined or given up."""
    rule: SearchRule | None = None
    evidence: str = ""
    """What only the runner knows, such as the forge's log of a failed check."""
    last_green: str = ""
    """The newest commit before the base whose checks all passed, if one is known."""
    tests: tuple[Location, ...] = ()
    """The tests that earlier runs saw both pass and fail."""


class Found(Value):
    """What a search found. `leads` are the first that await work, best first."""

    leads: Annotated[tuple[Lead, ...], Field(max_length=MOST_LISTED)] = ()
    waiting: Annotated[int, Field(ge=0)] = 0
    """How many leads await work. Each takes one run."""
    matches: Annotated[int, Field(ge=0)] = 0
    """How many results or matches those leads hold."""
    taken: Annotated[int, Field(ge=0)] = 0
    """How many problems are left alone, as they are open, declined or given up."""
    detail: Annotated[str, StringConstraints(max_length=2_000)] = ""
    """Why there is no lead, if more can be said than that nothing was reported."""


class LeadCheck(Value):
    """Whether a change fixes its lead. With `fault` it does not; with `doubts`, a person must decide."""

    fault: str = ""
    doubts: tuple[str, ...] = ()
    evidence: str = ""
    """A sentence for the pull request, on what was run and seen."""


def key_of(path: str, *what: str) -> str:
    """A problem's identity. It has no line number, and its second half holds when the file is renamed."""
    return f"{_digest(path)[:8]}.{_digest(what)[:16]}"


class TakenKeys:
    """Tells whether a key is taken. The key of a file that is gone counts for the same problem in any file."""

    def __init__(self, keys: Iterable[str], paths: Iterable[str]) -> None:
        self._keys = set(keys)
        present = {_digest(path)[:8] for path in paths} if self._keys else set()
        self._moved = {what for place, _, what in (key.partition(".") for key in self._keys) if place not in present}

    def __contains__(self, key: str) -> bool:
        return key in self._keys or key.partition(".")[2] in self._moved


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
