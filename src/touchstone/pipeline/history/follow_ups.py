"""Records each follow-up's start and end, so that it is counted and answered even if its runner is killed."""

from dataclasses import dataclass
from typing import Self

from touchstone.core import sanitize
from touchstone.core.answers import Value
from touchstone.core.job import FollowUp
from touchstone.core.outcomes import FindingRecord, RunResult
from touchstone.core.reporting import reasons
from touchstone.core.run_state import Ending
from touchstone.state.ledger import Ledger
from touchstone.system.secrets import safe_to_show

_DETAIL_CHARACTERS = 3_000
# No wait is announced for these: the pull request is a person's or has ended, or another run does the work.
_NO_WAIT = ("branch-taken", "pull-request-gone", "interrupted", "lease-held", "lease-lost", "already-ran", "paused")


class LatestRun(Value):
    """A pull request's latest follow-up. The counts are from before it began, as its own try is booked later."""

    run: int
    follow_up: FollowUp
    booked_before: int
    revisions_before: int = 0
    tries_before: int = 0
    ending: Ending | None = None
    """How it ended. The detail is safe to publish."""
    answered: bool = False
    told_to_wait: str | None = None
    """The request whose author has been told that it waits."""


@dataclass(frozen=True)
class FollowUps:
    """The budget books every try in `finding.follow_ups`. This tells which of them people asked for."""

    finding: FindingRecord
    latest: LatestRun | None

    @classmethod
    def of(cls, ledger: Ledger, finding: FindingRecord) -> Self:
        saved = ledger.fact(_fact(finding))
        return cls(finding, LatestRun.model_validate_json(saved) if saved else None)

    @property
    def revisions(self) -> int:
        latest = self.latest
        return latest.revisions_before + (self._booked if latest.follow_up.is_requested else 0) if latest else 0

    @property
    def unanswered_tries(self) -> int:
        return self.latest.tries_before + self._booked if self.latest and not self.latest.answered else 0

    @property
    def _booked(self) -> int:
        return max(self.finding.follow_ups - self.latest.booked_before, 0) if self.latest else 0

    def save(self, ledger: Ledger, **changes: object) -> None:
        assert self.latest
        ledger.set_fact(_fact(self.finding), self.latest.model_copy(update=changes).model_dump_json())


def begin(ledger: Ledger, finding: FindingRecord, follow_up: FollowUp, run: int) -> FollowUps:
    """Records that a follow-up has begun. It is safe to repeat within a run."""
    before = FollowUps.of(ledger, finding)
    if before.latest and before.latest.run == run:
        return before
    latest = LatestRun(
        run=run,
        follow_up=follow_up.model_copy(update={"evidence": "", "thread": ()}),
        booked_before=finding.follow_ups,
        revisions_before=before.revisions,
        tries_before=before.unanswered_tries,
        told_to_wait=before.latest.told_to_wait if before.latest else None,
    )
    begun = FollowUps(finding, latest)
    begun.save(ledger)
    return begun


def end(ledger: Ledger, follow_up: FollowUp, run: int, result: RunResult, cause: str) -> None:
    """Records how a follow-up ended. Call it after an unused try has been given back."""
    if (finding := ledger.finding(follow_up.finding)) is None:
        return
    now = begin(ledger, finding, follow_up, run)
    assert now.latest
    waits = follow_up.request not in (None, now.latest.told_to_wait) and result.reason not in _NO_WAIT
    # A fault's detail is about the operator's machine, and a pull request may be public.
    about_the_change = result.outcome in ("no_change", "blocked") and reasons.reason(cause).kind is reasons.Kind.FINE
    detail = sanitize.shorten(safe_to_show(result.detail), _DETAIL_CHARACTERS) if about_the_change else ""
    answered = result.outcome == "completed" or not (now.unanswered_tries or waits)
    now.save(ledger, ending=Ending(reason=result.reason, detail=detail), answered=answered)


def _fact(finding: FindingRecord) -> str:
    return f"follow-up:{finding.id}:{finding.number}"
