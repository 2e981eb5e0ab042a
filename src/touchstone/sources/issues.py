"""Chooses an issue and freezes it, or checks that one which was frozen is still wanted."""

import hashlib
import logging
from functools import cached_property

from touchstone.config.loop import Loop
from touchstone.core.errors import Blocked
from touchstone.core.run_state import Lead, Progress, Task
from touchstone.ports.forge import Adapter, PullRequest
from touchstone.ports.issues import Issue, Tracker
from touchstone.sources import eligibility, giving_up
from touchstone.state.store import Store

log = logging.getLogger(__name__)
WITHDRAWN = "issue-withdrawn"


def tracker_of(forge: Adapter, loop: str) -> Tracker:
    if not isinstance(forge, Tracker):
        message = f"the local forge has no issues; use GitHub or Gitea, or remove loop.{loop}.issue_label"
        raise Blocked("policy-unsupported", message)
    return forge


class Intake:
    def __init__(self, store: Store, loop: Loop, forge: Adapter, base: str) -> None:
        self._store, self._loop, self._forge, self._base = store, loop, forge, base
        self._tracker, self._label = tracker_of(forge, loop.name), loop.settings.issue_label or ""

    def take(self, progress: Progress) -> Progress | None:
        """The progress to go on with, which has its issue. None when no issue awaits work."""
        task = progress.task
        if progress.issue:
            self._check_still_wanted(progress.issue)
            return progress
        if task.issue is None:
            return self._oldest(task)
        issue = self._tracker.issue(task.issue, self._label)
        refusal = self._refusal(issue, task) if issue else "there is no such issue"
        if refusal or not issue:
            raise Blocked("issue-refused", f"issue {task.issue} is left alone: {refusal}")
        return progress.model_copy(update={"issue": self._freeze(issue)})

    def _oldest(self, task: Task) -> Progress | None:
        for number in self._tracker.labelled_issues(self._label):
            if (issue := self._tracker.issue(number, self._label)) is None:
                continue
            if refusal := self._refusal(issue, task):
                log.info("%s: issue %d is left alone: %s", task.loop, number, refusal)
                continue
            fresh = Progress(task=task.model_copy(update={"issue": number}), issue=self._freeze(issue))
            saved = None if task.dry_run else self._store.jobs.progress(fresh.task)
            # What an interrupted run paid for is kept, unless the issue or the policy has moved on.
            if saved and saved.issue and saved.issue.model_copy(update={"base": self._base}) == fresh.issue:
                return saved
            return fresh
        return None

    def _refusal(self, issue: Issue, task: Task) -> str | None:
        labelling = issue.labelling
        if (reason := eligibility.withdrawal(issue, self._label)) or labelling is None:
            return reason
        if issue.number in self._in_hand and not (task.candidate or (task.dry_run and task.issue)):
            return "a run for it waits to be approved or published"
        if reason := eligibility.pull_request_for(issue, labelling, self._forge, self._live):
            return reason
        shadow = self._loop.settings.shadow and task.issue is None
        set_aside = giving_up.is_set_aside(self._store.ledger, issue.number, labelling.id, shadow=shadow)
        if set_aside or giving_up.has_said(self._tracker, issue.number, labelling.id):
            return "it has been tried; remove the label and apply it again for another try"
        return eligibility.distrust(labelling)

    def _check_still_wanted(self, frozen: Lead) -> None:
        """A later edit does not matter, as the frozen text is what is worked on."""
        if frozen.policy != self._policy:
            raise Blocked("policy-changed", "the loop's settings or gates changed during this run, which is dropped")
        issue = self._tracker.issue(frozen.number, self._label)
        reason = eligibility.withdrawal(issue, self._label) if issue else "it is gone"
        if issue and issue.labelling and not reason:
            relabelled = "it has been labelled again" if issue.labelling.id != frozen.labelling else None
            reason = relabelled or eligibility.pull_request_for(issue, issue.labelling, self._forge, self._live)
        if reason:
            raise Blocked(WITHDRAWN, f"the work on issue {frozen.number} is dropped: {reason}")

    def _freeze(self, issue: Issue) -> Lead:
        assert issue.labelling
        return Lead(
            number=issue.number,
            url=issue.url,
            title=issue.title,
            body=issue.body,
            labelled_by=issue.labelling.by,
            labelling=issue.labelling.id,
            base=self._base,
            policy=self._policy,
        )

    @cached_property
    def _policy(self) -> str:
        """When a loop runs, and whether in shadow, has no bearing on what its change may be."""
        settings = self._loop.settings.model_dump_json(exclude={"schedule", "priority", "shadow"})
        targets = [f"{name} {target.model_dump_json()}" for name, target in sorted(self._loop.all_targets.items())]
        return hashlib.sha256("\n".join((settings, *targets)).encode()).hexdigest()

    @cached_property
    def _live(self) -> list[PullRequest]:
        return self._forge.open_pull_requests()

    @cached_property
    def _in_hand(self) -> set[int]:
        saved = self._store.jobs.unfinished()
        return {each.task.issue for each in saved if each.task.issue and (each.analysis.waiting or each.publication)}
