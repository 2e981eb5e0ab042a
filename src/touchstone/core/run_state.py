"""What each stage gives to the next."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from touchstone.context.harness.resolve import Harness
from touchstone.core.answers import Risk, Value
from touchstone.core.candidate import Candidate, Review
from touchstone.core.phase_graph import PhaseGraph
from touchstone.core.slots import Slot
from touchstone.core.usage import Usage
from touchstone.system.mirror import Identity

Cause = Literal["checks-failed", "conflict", "changes-requested"]
Attachments = Sequence[tuple[str, str]]
"""Headings and texts."""


class EarlierFinding(Value):
    id: str
    title: str
    state: str
    fingerprint: str | None
    rejection: str | None


class Focus(Value):
    """`files` holds the content of those that this audit starts from; `pending` counts all that await one."""

    files: dict[str, str]
    total: int
    pending: int


class FollowUp(Value):
    """A repair of an open pull request. `evidence` is untrusted: a check's output, or a maintainer's words."""

    finding: str
    loop: str
    cause: Cause
    evidence: str = ""
    seen: str | None = None
    """The pull request's last comment at the time."""


class CompetingPullRequest(Value):
    """A person's open pull request, whose head is in the mirror."""

    url: str
    head: str


class Task(Value):
    """What a run is asked to do."""

    loop: str
    follow_up: FollowUp | None = None
    issue: int | None = None
    dry_run: bool = False
    candidate: str | None = None
    """The id of a kept candidate, which is to be published as it is."""

    @property
    def key(self) -> str:
        if self.candidate:
            return f"{self.loop} publish {self.candidate}"
        subject = self.follow_up.finding if self.follow_up else self.issue and f"#{self.issue}"
        return f"{self.loop} {subject}" if subject else self.loop


class Lead(Value):
    """An issue as it stood when it was labelled, with the base and the policy that it was taken up under."""

    number: int
    url: str
    title: str
    body: str
    labelled_by: str
    labelling: str
    """The forge's id for that event."""
    base: str
    policy: str


class Revision(Value):
    """The open pull request that a follow-up repairs. `tree` is its change on today's base, conflicts marked."""

    follow_up: FollowUp
    number: int
    branch: str
    head: str
    count: int
    title: str
    risk: str
    claimed_proof: bool
    description: str
    tree: str
    conflicts: tuple[str, ...]
    issue: int | None = None


class Admission(Value):
    base_branch: str
    base: str
    earlier: tuple[EarlierFinding, ...] = ()
    competing: tuple[CompetingPullRequest, ...] = ()
    focus: Focus | None = None
    revision: Revision | None = None
    harness: Harness | None = None
    pipeline: PhaseGraph | None = None
    issue: Lead | None = None
    gates_first: bool = False
    """Whether the gates must pass on the base before an engine is called."""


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


class Artifact(Value):
    phase: str
    text: str


class Analysis(Value):
    """`pin` is its pipeline's digest, `at` the phase to come, and `waiting` why a person must look first."""

    base: str | None = None
    pin: str | None = None
    at: str | None = None
    repairing: bool = False
    concluded: bool = False
    waiting: str | None = None
    unapproved: tuple[str, ...] = ()
    """The pauses that a rehearsal went past."""
    taken: tuple[str, ...] = ()
    artifacts: tuple[Artifact, ...] = ()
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
    proof: str
    fingerprint: str
    cleared: bool
    """Low risk, approved, and verified where the agent could not interfere."""
    revision: Revision | None
    issue: int | None = None


class Progress(Value):
    """Saved after each step that cost something, so that a later wake goes on from there."""

    task: Task
    issue: Lead | None = None
    ticket: str | None = None
    """The id that it got when it first paused."""
    analysis: Analysis = Analysis()
    publication: Publication | None = None
    imported: bool = False

    @property
    def finding(self) -> str | None:
        candidate = self.analysis.candidate
        if self.task.follow_up:
            return self.task.follow_up.finding
        if self.ticket:
            return self.ticket
        return self.publication.finding if self.publication else candidate.finding_id if candidate else None
