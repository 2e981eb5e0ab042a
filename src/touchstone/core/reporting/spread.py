"""How far each shared rule and each campaign has come, as the operator sees it. Members are told none of this."""

import shlex
from typing import Literal

from touchstone.core.answers import SearchRule, Value
from touchstone.core.hub.assignments import ENDED, Action, Progress, PullRequest
from touchstone.core.leads import Assignment
from touchstone.core.reporting.report import Moment

CampaignStage = Literal["preview", "trial", "rollout", "finished", "closed"]


class Counts(Value):
    """An assignment's members, and then what they report.

    A member is `unanswered`, `ready` to be started, `working`, or has ended: `done`, `unaffected` or `failed`. One
    that had not ended when its campaign was closed or its rule retired is `stopped`.
    """

    members: int = 0
    started: int = 0
    unanswered: int = 0
    ready: int = 0
    working: int = 0
    done: int = 0
    unaffected: int = 0
    failed: int = 0
    stopped: int = 0
    matches: int = 0
    runs: int = 0
    """The most pull requests that are yet to be opened. `most_usd` is their cost, without the `unpriced` members'."""
    most_usd: float = 0
    unpriced: int = 0
    open: int = 0
    drafts: int = 0
    merged: int = 0
    declined: int = 0
    closed: int = 0
    refused: int = 0

    def when_stopped(self) -> "Counts":
        nothing = dict.fromkeys(("unanswered", "ready", "working", "runs", "most_usd", "unpriced"), 0)
        return self.model_copy(update=nothing | {"stopped": self.members - self.ended})

    @property
    def ended(self) -> int:
        return self.done + self.unaffected + self.failed

    @property
    def of_members(self) -> str:
        waiting = {"not answered": self.unanswered, "not started": self.ready, "working": self.working}
        ended = {"done": self.done, "with nothing to fix": self.unaffected, "failed": self.failed}
        return _listed(waiting | ended | {"stopped": self.stopped})

    @property
    def of_pull_requests(self) -> str:
        waiting = {"open": self.open, "in draft": self.drafts}
        return _listed(waiting | {"merged": self.merged, "declined": self.declined, "closed": self.closed})

    @property
    def of_cost(self) -> str:
        """What the pull requests that are yet to be opened can cost."""
        unknown = [
            f"{count:,} {'member that has' if count == 1 else 'members that have'} {what}"
            for count, what in ((self.unpriced, "no limit in dollars"), (self.unanswered, "not answered"))
            if count
        ]
        if self.unpriced and not self.most_usd:
            return f"unknown, with {' and '.join(unknown)}"
        return f"at most ${self.most_usd:,.2f}" + (f", not counting {' and '.join(unknown)}" if unknown else "")


class Participant(Value):
    """One member's part. `merging` are the keys of the pull requests that the operator said to merge."""

    member: str
    action: Action
    progress: Progress | None = None
    merging: tuple[str, ...] = ()

    @property
    def pull_requests(self) -> tuple[PullRequest, ...]:
        return self.progress.pull_requests if self.progress else ()

    @property
    def has_answered(self) -> bool:
        """A member that is still working on its preview has not answered."""
        return self.progress is not None and (self.action, self.progress.stage) != ("preview", "working")

    @property
    def is_ready(self) -> bool:
        """Whether its preview found work that it has not been told to do."""
        return self.action == "preview" and self.progress is not None and self.progress.stage == "previewed"

    def state(self, *, is_stopped: bool) -> str:
        stage = self.progress.stage if self.progress and self.has_answered else None
        if stage in ENDED:
            return "nothing to fix" if stage == "nothing-found" else str(stage)
        if is_stopped:
            return "stopped"
        if stage == "previewed":
            return "not started" if self.action == "preview" else "starting"
        return stage or "not answered"

    def figures(self, *, is_stopped: bool) -> tuple[str, str, str]:
        """Its matches, the pull requests that it has yet to open, and the most that those can cost."""
        progress = self.progress
        matches = "-" if progress is None or progress.matches is None else f"{progress.matches:,}"
        if progress is None or is_stopped or progress.stage in ENDED or not progress.runs:
            return matches, "-", "-"
        cost = "no limit in dollars" if progress.most_usd is None else f"${progress.most_usd:,.2f}"
        return matches, f"{progress.runs:,}", cost

    @property
    def remark(self) -> str:
        return (self.progress.detail or ", ".join(self.progress.places)) if self.progress else ""

    @property
    def has_orders_pending(self) -> bool:
        """Whether a pull request is yet to be merged or closed, and the member has not said why it cannot be."""
        ordered = (each for each in self.pull_requests if self.state_of(each) != each.state)
        return any(not each.refusal for each in ordered)

    def refusal_of(self, pull_request: PullRequest) -> str:
        return pull_request.refusal if pull_request.is_open else ""

    def state_of(self, pull_request: PullRequest) -> str:
        if pull_request.is_open:
            if self.action == "close":
                return f"{pull_request.state}, to be closed"
            if pull_request.key in self.merging:
                return f"{pull_request.state}, to be merged"
        return pull_request.state


class RuleSpread(Value):
    """`source` is the member that first offered it, and `url` that fix. `participants` are there only on request."""

    id: str
    rule: SearchRule
    source: str
    finding: str
    url: str
    since: Moment
    is_private: bool
    owner: str | None
    """The source's server and owner. None if the member names another owner than the project does."""
    retired: str | None = None
    """Why it is no longer handed out."""
    counts: Counts = Counts()
    participants: tuple[Participant, ...] = ()

    @property
    def reach(self) -> str:
        if not self.is_private:
            return "any member"
        return f"private members of {self.owner}" if self.owner else "no member, as its source has another owner"


class CampaignProgress(Value):
    """`participants` are there only on request."""

    name: str
    assignment: Assignment
    since: Moment
    stage: CampaignStage
    counts: Counts = Counts()
    participants: tuple[Participant, ...] = ()

    @property
    def kind(self) -> str:
        return "rule" if self.assignment.rule else "command" if self.assignment.command else "brief"

    @property
    def text(self) -> str:
        """What it asks for."""
        work = self.assignment
        return work.rule.message if work.rule else shlex.join(work.command) if work.command else work.brief or ""

    @property
    def next_steps(self) -> list[tuple[str, str]]:
        """Each is a command without `touchstone`, and what it does."""
        counts, steps = self.counts, []
        if self.stage == "closed":
            return []
        if counts.ready and not counts.started:
            steps.append(("try", "starts a few members"))
        elif counts.ready:
            steps.append(("roll-out", f"starts the other {counts.ready:,}"))
        if any(each.state_of(pull) == "open" for each in self.participants for pull in each.pull_requests):
            steps.append(("merge", "merges those that are open"))
        if not steps and (counts.unanswered or counts.working):
            steps.append(("show", "has the members' answers, which come at their next wake"))
        return [(f"fleet campaign {step} {self.name}", purpose) for step, purpose in steps]

    def awaited(self, step: str) -> list[str]:
        """The members that have not carried out this step yet. For `show`, any step counts."""

        def is_awaited(each: Participant) -> bool:
            state = each.state(is_stopped=self.stage == "closed")
            # With more leads, it goes on only when a person has decided on its pull request.
            has_opened = any(pull.is_open for pull in each.pull_requests)
            is_running = each.action == "run" and state in ("not answered", "starting", "working") and not has_opened
            pending = {"create": state == "not answered", "try": is_running, "roll-out": is_running}
            pending |= dict.fromkeys(("merge", "close"), each.has_orders_pending)
            return pending.get(step, any(pending.values()))

        return [each.member for each in self.participants if is_awaited(each)]


class Spread(Value):
    """The newest rules and campaigns, and how many there are in all."""

    rules: tuple[RuleSpread, ...] = ()
    campaigns: tuple[CampaignProgress, ...] = ()
    rule_count: int = 0
    campaign_count: int = 0


def stage_of(counts: Counts, *, is_closed: bool) -> CampaignStage:
    if is_closed:
        return "closed"
    if not counts.started:
        return "preview"
    if counts.ended == counts.members and not (counts.open or counts.drafts):
        return "finished"
    return "trial" if counts.ready else "rollout"


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "none"
