"""Where a run stands, and the values that its stages hand to one another.

A run moves from `Analyzing` through `Admitted`, `Proposed` and `Verified` to `Published`, or leaves that order as
`Paused` or `Stopped`. The fields' aliases are the names under which they are stored and sent.
"""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import BaseModel, Discriminator, Field, Tag

from touchstone.core.answers import Risk, SearchRule, Value
from touchstone.core.candidate import Candidate, Review
from touchstone.core.conventions.branches import DEFAULT_PREFIX
from touchstone.core.identity import Identity
from touchstone.core.job import FollowUp, IssueLead, Job
from touchstone.core.leads import Assignment, Lead, Search
from touchstone.core.outcomes import FindingRecord, FindingState, RunResult
from touchstone.core.phase_graph import PhaseGraph
from touchstone.core.slots import Slot
from touchstone.core.usage import Usage


class Section(NamedTuple):
    """A part of a prompt."""

    heading: str
    text: str


class Harness(Value):
    entrypoint: str
    """Relative to the repository when embedded; absolute, inside `folder`, when external."""
    folder: str | None
    revision: str
    source: str | None = None


class EarlierFinding(Value):
    id: str
    title: str
    state: str
    fingerprint: str | None
    rejection: str | None
    faulty: bool = False

    @property
    def awaits_a_correct_fix(self) -> bool:
        """Whether it was declined with a fault in its patch, which says nothing against fixing the defect."""
        return self.faulty and self.state == "closed"


class Focus(Value):
    """The files that this audit starts from, with their contents' ids. `pending` counts all that await an audit."""

    files: dict[str, str]
    total: int
    pending: int
    starts: dict[str, int] = {}
    """The line to go on from, for a file that an earlier audit began."""
    notes: tuple[str, ...] = ()
    """What earlier audits noticed and left."""
    others: str = ""
    """A digest of the files that are never listed, if a change to them calls for an audit."""
    stalled: bool = False
    """Whether the engine has left the pending files unread so often that it is not asked again."""


class Reading(Value):
    """What an audit read and noticed. `whole` is None for a fixer, which takes no list and covers every file."""

    whole: tuple[str, ...] | None = ()
    is_unknown: bool = False
    """Whether a command answered without saying what it read."""
    partly: dict[str, int] = {}
    """The first line that was not read, for a file that was only begun."""
    noticed: tuple[str, ...] = ()
    summary: str = ""


class CompetingPullRequest(Value):
    """A person's open pull request, whose head is in the mirror."""

    url: str
    head: str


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
    changed_paths: tuple[str, ...] | None = None
    """The files in which the verified change differs from `tree`."""
    leads: str = ""
    assignment: str | None = None
    rule: SearchRule | None = None
    """A revision keeps the pull request's `leads`, `assignment` and `rule`."""


class Admission(Value):
    """What the admit stage found out: the commit to work on, and all that the later stages need from the forge."""

    base_branch: str
    base: str
    earlier: tuple[EarlierFinding, ...] = ()
    competing: Annotated[tuple[CompetingPullRequest, ...], Field(alias="rivals")] = ()
    focus: Focus | None = None
    revision: Revision | None = None
    harness: Harness | None = None
    graph: Annotated[PhaseGraph | None, Field(alias="pipeline")] = None
    issue: IssueLead | None = None
    gates_only: bool = False
    """Whether an open pull request's gates are to run again, with no proof."""
    search: Search | None = None
    lead: Lead | None = None
    """What the change must fix: what the search found, or the lead of the pull request that is revised."""
    assignment: Assignment | None = None
    shares_rules: bool = False
    """Whether a search rule that comes with the fix could go to other repositories."""
    template: str = ""
    """The base's pull request template."""
    longest_description: int = 65_500


class Ending(Value):
    """Why a run has nothing to propose."""

    reason: str
    detail: str
    finding: str | None = None


class Artifact(Value):
    phase: str
    text: str


class Analysis(Value):
    """What the analyze stage has done so far. `at` is the next phase, and `waiting` why a person must look first."""

    base: str | None = None
    graph_digest: Annotated[str | None, Field(alias="pin")] = None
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
    reading: Reading | None = None
    """What the first phase read, until it has been stored as coverage."""
    lead: Lead | None = None


class Publication(Value):
    """All that publishing needs.

    It is stored before the first write to the forge, so that every write can be repeated.
    """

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
    mergeable: Annotated[bool, Field(alias="cleared")]
    """Low risk, approved, and verified where the agent could not interfere."""
    revision: Revision | None
    issue: int | None = None
    faulty: bool = False
    leads: str = ""
    assignment: str | None = None
    branch_prefix: str = DEFAULT_PREFIX
    """The prefix when it was planned, under which an earlier try may have pushed it."""

    def record(self, state: FindingState) -> FindingRecord:
        known = FindingRecord(self.finding, self.loop, state, self.title, self.risk, draft=self.draft)
        known = replace(known, leads=self.leads, assignment=self.assignment)
        return replace(known, proof=self.proof, fingerprint=self.fingerprint, faulty=self.faulty)


class OpenRun(Value):
    """What every run has until it ends. A run that pauses gets a `paused_id`, which is also its change's id."""

    job: Annotated[Job, Field(alias="task")]
    issue: IssueLead | None = None
    paused_id: Annotated[str | None, Field(alias="ticket")] = None
    analysis: Analysis = Analysis()
    imported: bool = False

    @property
    def finding(self) -> str | None:
        """The id of the change that the run is about, once there is one."""
        if self.job.follow_up:
            return self.job.follow_up.finding
        return self.paused_id or self._change_id

    @property
    def _change_id(self) -> str | None:
        return self.analysis.candidate.finding_id if self.analysis.candidate else None

    def into(self, kind: "type[State]", **changes: Any) -> "State":
        """The same run in another state. Its parts are valid already, and building a validator is slow."""
        return kind.model_construct(**{name: getattr(self, name) for name in OpenRun.model_fields} | changes)


State = TypeVar("State", bound=OpenRun)


class Analyzing(OpenRun):
    """New, or saved between two phases. It must be admitted before it goes on."""


class Paused(OpenRun):
    """Saved, and waiting for a person for the reason in `analysis.waiting`."""


class Admitted(OpenRun):
    admission: Admission


class Proposed(OpenRun):
    """The phases have ended with a change, which nothing has checked yet."""

    admission: Admission
    candidate: Candidate


class Verified(OpenRun):
    """Saved. Every wake tries to finish its publication."""

    publication: Publication

    @property
    def _change_id(self) -> str:
        return self.publication.finding


class Stopped(Value):
    """Ended with nothing published. `finding` is what the ledger is to remember."""

    result: RunResult
    finding: FindingRecord | None = None


class Published(Value):
    result: RunResult
    finding: FindingRecord


def _saved_kind(saved: Any) -> str:
    if isinstance(saved, OpenRun):
        return type(saved).__name__
    if not isinstance(saved, dict) or not isinstance(analysis := saved.get("analysis", {}), dict):
        return "Analyzing"
    return "Verified" if saved.get("publication") else "Paused" if analysis.get("waiting") else "Analyzing"


SavedState = Annotated[
    Annotated[Analyzing, Tag("Analyzing")] | Annotated[Paused, Tag("Paused")] | Annotated[Verified, Tag("Verified")],
    Discriminator(_saved_kind),
]
OpenState = Analyzing | Paused | Admitted | Proposed | Verified
RunState = OpenState | Published | Stopped


def no_change(job: Job, reason: str, detail: str, finding: str | None = None) -> Stopped:
    return Stopped(result=RunResult(job.loop, "no_change", reason, detail, finding))


class Attempt(BaseModel, defer_build=True):
    """One try at a job. `run` is its id in the ledger, and the flags say what it has cost so far."""

    run: int
    slot: Slot | None
    request: Job | None = None
    """The queued job that asked for it, if neither a schedule nor a person did."""
    asked_forge: bool = False
    called_engine: bool = False
    spent_tokens: bool = False
    booked_follow_up: bool = False
