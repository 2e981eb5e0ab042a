"""A forge's labelled issues as a source of leads. An issue is worked on as it stood when it was labelled."""

import logging
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from touchstone.config.loop import Loop
from touchstone.core import sanitize
from touchstone.core.errors import Blocked
from touchstone.core.job import FixIssue, GivenUp, IssueLead, Job
from touchstone.core.outcomes import RunResult
from touchstone.core.run_state import Analyzing, Stopped, no_change
from touchstone.ports.forge import Forge, ForgeReader, Issue, IssueTracker, Labelling, PullRequest
from touchstone.ports.marker import faults_in, marker_of
from touchstone.ports.source import has_given_up, say_given_up
from touchstone.sources.issue_policy import is_unchanged, policy_of
from touchstone.state import issue_comments
from touchstone.state.store import Store
from touchstone.system.secrets import safe_to_show

log = logging.getLogger(__name__)
_DETAIL_CHARACTERS = 2_000


def tracker_of(forge: ForgeReader, loop: str) -> IssueTracker:
    if not isinstance(forge, IssueTracker):
        message = f"this forge has no issues; remove loop.{loop}.issue_label"
        raise Blocked("policy-unsupported", message)
    return forge


class IssueSource:
    def __init__(self, store: Store, loop: Loop, forge: ForgeReader) -> None:
        self._store, self._loop, self._forge = store, loop, forge
        self._tracker, self._label = tracker_of(forge, loop.name), loop.settings.issue_label or ""

    def take(self, state: Analyzing, base: str) -> Analyzing | Stopped:
        job = state.job
        if state.issue:
            self._check_still_wanted(state.issue)
            return state
        if job.issue is None:
            none = f'no issue labelled "{self._label}" awaits work'
            return self._oldest(job, base) or no_change(job, "no-issue", none)
        issue = self._tracker.issue(job.issue, self._label)
        refusal = self._refusal(issue, job) if issue else "there is no such issue"
        if refusal or not issue:
            raise Blocked("issue-refused", f"issue {job.issue} is left alone: {refusal}")
        return state.into(Analyzing, issue=self._lead_of(issue, base))

    def _oldest(self, job: Job, base: str) -> Analyzing | None:
        for number in self._tracker.labelled_issues(self._label):
            if (issue := self._tracker.issue(number, self._label)) is None:
                continue
            if refusal := self._refusal(issue, job):
                log.info("%s: issue %d is left alone: %s", job.loop, number, refusal)
                continue
            fresh = Analyzing(
                job=job.model_copy(update={"work": FixIssue(number=number)}), issue=self._lead_of(issue, base)
            )
            saved = None if job.dry_run else self._store.jobs.saved(fresh.job)
            # What an interrupted run paid for is kept, unless the issue or the policy has changed.
            if (
                isinstance(saved, Analyzing)
                and saved.issue
                and is_unchanged(saved.issue.policy, self._loop)
                and saved.issue.model_copy(update={"base": base, "policy": policy_of(self._loop)}) == fresh.issue
            ):
                return saved
            return fresh
        return None

    def _refusal(self, issue: Issue, job: Job) -> str | None:
        labelling = issue.labelling
        if faults_in(issue.body) is not None:
            return "it is Touchstone's status issue"
        if (reason := withdrawal(issue, self._label)) or labelling is None:
            return reason
        if issue.number in self._awaiting_publication and not (job.saved_run or (job.dry_run and job.issue)):
            return "a run for it waits to be approved or published"
        if reason := pull_request_for(issue, labelling, self._forge, self._live):
            return reason
        shadow = self._loop.settings.shadow and job.issue is None
        set_aside = self._store.ledger.is_set_aside(issue.number, labelling.id, shadow=shadow)
        if set_aside or has_given_up(self._tracker, issue.number, labelling.id):
            return "it has been tried; remove the label and apply it again for another try"
        return why_untrusted(labelling)

    def _check_still_wanted(self, lead: IssueLead) -> None:
        """Raise if the issue was withdrawn or the policy changed. An edit is ignored, as the saved text is used."""
        if not is_unchanged(lead.policy, self._loop):
            raise Blocked("policy-changed", "the loop's settings or gates changed during this run, which is dropped")
        issue = self._tracker.issue(lead.number, self._label)
        reason = withdrawal(issue, self._label) if issue else "it is gone"
        if issue and issue.labelling and not reason:
            relabelled = "it has been labelled again" if issue.labelling.id != lead.labelling else None
            reason = relabelled or pull_request_for(issue, issue.labelling, self._forge, self._live)
        if reason:
            raise Blocked("issue-withdrawn", f"the work on issue {lead.number} is dropped: {reason}")

    def _lead_of(self, issue: Issue, base: str) -> IssueLead:
        assert issue.labelling
        return IssueLead(
            number=issue.number,
            url=issue.url,
            title=issue.title,
            body=issue.body,
            labelled_by=issue.labelling.by,
            labelling=issue.labelling.id,
            base=base,
            policy=policy_of(self._loop),
        )

    @cached_property
    def _live(self) -> list[PullRequest]:
        return self._forge.open_pull_requests()

    @cached_property
    def _awaiting_publication(self) -> set[int]:
        saved = self._store.jobs.unfinished()
        return {each.job.issue for each in saved if each.job.issue and not isinstance(each, Analyzing)}


@dataclass(frozen=True)
class IssueCommenter:
    """Says once that an issue could not be done. The comment is also how the forge remembers not to try again."""

    store: Store
    loop: Loop
    forge: Callable[[], Forge]

    def give_up(self, lead: IssueLead, result: RunResult) -> None:
        ledger, settings = self.store.ledger, self.loop.settings
        # A failure's detail is about the operator's machine, and an issue may be public.
        detail = "" if result.outcome == "failed" else sanitize.shorten(safe_to_show(result.detail), _DETAIL_CHARACTERS)
        paragraphs = (
            f"Touchstone could not do this ({sanitize.code_span(result.reason)}), and opened no pull request.",
            detail and sanitize.code_block(detail),
            "To have it try again, remove the label and apply it again.",
        )
        comment = GivenUp(
            loop=self.loop.name,
            number=lead.number,
            label=settings.issue_label or "",
            labelling=lead.labelling,
            text="\n\n".join(filter(None, paragraphs)),
        )
        with self.store.transaction():
            ledger.set_aside(lead, shadow=settings.shadow)
            if not settings.shadow:
                issue_comments.queue(ledger, comment)
        issue_comments.send_due(self.store, lambda each: say_given_up(self.forge(), each))


def withdrawal(issue: Issue, label: str) -> str | None:
    """Why an issue is no longer wanted, which stops even work that has begun."""
    if not issue.is_open:
        return "it is closed"
    if issue.labelling is None:
        return f'nobody is known to have given it the label "{label}"'
    return "it is assigned to someone" if issue.assigned else None


def why_untrusted(labelling: Labelling) -> str | None:
    if not labelling.by_a_writer:
        return f"it was labelled by {labelling.by}, who has no write access; a maintainer must label it again"
    if not labelling.text_stands:
        return "it may have been edited since it was labelled; read it, then remove the label and apply it again"
    return None


def pull_request_for(issue: Issue, labelling: Labelling, forge: ForgeReader, live: Iterable[PullRequest]) -> str | None:
    """Why a pull request rules the issue out. One of ours that has ended counts until the issue is labelled again."""
    if claiming := next((pull for pull in live if _is_for(pull, issue)), None):
        return f"it has the pull request {claiming.url}"
    older = issue.number if issue.shares_numbers else 0
    for pull in takewhile(lambda pull: pull.number > older, forge.newest_pull_requests()):
        if pull.ours and _is_for(pull, issue) and forge.opened_at(pull.number) >= labelling.at:
            return f"it had the pull request {pull.url}; label it again for another"
    return None


def _is_for(pull: PullRequest, issue: Issue) -> bool:
    if marker := marker_of(pull):
        return marker.issue == issue.number
    reference = rf"(?:(?<![\w&/])#{issue.number}|{re.escape(issue.url)})\b"
    return re.search(reference, f"{pull.title}\n{pull.body}") is not None
