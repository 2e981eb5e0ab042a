"""What each stage gives to the next."""

from datetime import datetime
from typing import Literal

from touchstone.core.answers import Risk, Value
from touchstone.core.candidate import Candidate, Review
from touchstone.core.slots import Slot
from touchstone.core.usage import Usage
from touchstone.pipeline.harness import Harness
from touchstone.system.mirror import Identity


class EarlierFinding(Value):
    title: str
    state: str


class FollowUp(Value):
    """A repair of an open pull request. `evidence` is untrusted: a check's output, or a maintainer's words."""

    finding: str
    loop: str
    cause: Literal["checks-failed", "conflict", "changes-requested"]
    evidence: str = ""


class Rival(Value):
    """A person's open pull request, whose head is in the mirror."""

    url: str
    head: str


class Admission(Value):
    """`earlier` holds, by id and newest first, the findings that were made before."""

    base_branch: str
    base: str
    earlier: dict[str, EarlierFinding]
    harness: Harness | None = None


class Install(Value):
    """One package manager's locked install, in the folder that holds its lockfile."""

    manager: str
    folder: str
    commands: tuple[tuple[str, ...], ...]
    variables: dict[str, str]


class Prepared(Value):
    """Installed dependencies, kept in `store`, that belong at `paths` in a working copy."""

    installs: tuple[Install, ...]
    store: str
    paths: tuple[str, ...]


class Ending(Value):
    """Why a run has nothing to propose."""

    reason: str
    detail: str
    finding: str | None = None


class Analysis(Value):
    base: str | None = None
    finished_phases: tuple[str, ...] = ()
    usage: Usage = Usage()
    candidate: Candidate | None = None
    review: Review | None = None
    ending: Ending | None = None


class Publication(Value):
    """All that publishing needs. Stored before the first remote write, it makes every one repeatable."""

    loop: str
    slot: Slot | None
    finding: str
    risk: Risk
    base_branch: str
    base: str
    patch: bytes
    author: Identity
    planned_at: datetime
    message: str
    title: str
    body: str
    draft: bool
    labels: tuple[str, ...]
    gates: tuple[str, ...]


class Progress(Value):
    """Saved after each step that cost something, so that a later wake goes on from there."""

    analysis: Analysis = Analysis()
    publication: Publication | None = None

    @property
    def finding(self) -> str | None:
        candidate = self.analysis.candidate
        return self.publication.finding if self.publication else candidate.finding_id if candidate else None
