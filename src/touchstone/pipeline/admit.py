"""Admit: decides from the forge whether a loop should run now, and on which commit."""

import logging
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path

from touchstone.config.schema import ForgeSettings
from touchstone.core.errors import Blocked, Postponed, TouchstoneError
from touchstone.core.outcomes import OPEN_STATES
from touchstone.forges.base import Forge, PullRequest
from touchstone.pipeline.handoffs import Admission, EarlierFinding
from touchstone.pipeline.loop import Loop
from touchstone.pipeline.marker import finding_record, marker_of, state_of
from touchstone.state.ledger import FindingRecord, Ledger
from touchstone.system.git import Remote
from touchstone.system.mirror import Mirror

log = logging.getLogger(__name__)
_NEWEST_SEEN = "newest-pull-request"
_HISTORY = 5_000


def admit(
    loop: Loop, settings: ForgeSettings, forge: Forge, mirror: Mirror, ledger: Ledger, *, dry_run: bool
) -> Admission:
    remote = forge.remote()
    branch = settings.default_branch or mirror.default_branch(remote)
    _learn_from_forge(forge, ledger)
    if not dry_run:
        _check_queue(loop, [finding for finding in ledger.findings(*OPEN_STATES) if finding.loop == loop.name])
        for workflow in settings.required_workflows:
            _check_workflow(workflow, branch, forge)
    return Admission(base_branch=branch, base=mirror.fetch_branch(remote, branch), earlier=_earlier(ledger))


def admit_checkout(checkout: Path, mirror: Mirror, ledger: Ledger) -> Admission:
    """A rehearsal needs no forge."""
    log.info("there is no forge token, so the rehearsal is on the checkout's last commit")
    base = mirror.fetch(Remote(str(checkout)), "HEAD", into="refs/touchstone/rehearsal")
    if base is None:
        raise TouchstoneError("branch-missing", f"{checkout} has no commit; make one first")
    return Admission(base_branch="HEAD", base=base, earlier=_earlier(ledger))


def _learn_from_forge(forge: Forge, ledger: Ledger) -> None:
    live = {pull.number: pull for pull in forge.open_pull_requests()}
    for finding in ledger.findings(*OPEN_STATES):
        assert finding.number
        pull = live.get(finding.number) or _unless_deleted(forge, finding.number)
        now = replace(finding, state=state_of(pull), draft=pull.draft) if pull else replace(finding, state="closed")
        ledger.save_finding(now)
    # Another host, or this one before it lost its state, may have opened some.
    seen = int(ledger.fact(_NEWEST_SEEN) or 0)
    unseen = list(takewhile(lambda pull: pull.number > seen, islice(forge.newest_pull_requests(), _HISTORY)))
    for pull in (*reversed(unseen), *live.values()):
        if marker := marker_of(pull):
            known = ledger.finding(marker.finding)
            if known is None or known.state not in OPEN_STATES:
                ledger.save_finding(finding_record(pull, marker))
    if unseen:
        ledger.set_fact(_NEWEST_SEEN, str(unseen[0].number))


def _unless_deleted(forge: Forge, number: int) -> PullRequest | None:
    """The forge has just listed the others, so a refusal is about this one."""
    try:
        return forge.pull_request(number)
    except TouchstoneError as error:
        if error.code != "forge-denied":
            raise
        return None


def _check_queue(loop: Loop, waiting: list[FindingRecord]) -> None:
    holding = [finding for finding in waiting if not finding.draft or loop.settings.drafts_hold_slot]
    if holding or len(waiting) >= loop.settings.max_open_drafts:
        links = ", ".join(str(finding.url) for finding in holding or waiting)
        raise Blocked("open-pull-request", f"waiting for a person to merge or close {links}")


def _check_workflow(name: str, branch: str, forge: Forge) -> None:
    state = forge.check_state(name, branch)
    if state == "pending":
        raise Postponed("checks-pending", f'"{name}" is still running on {branch}')
    if state == "failure":
        raise Blocked("safety-gate", f'"{name}" is failing on {branch}; no change is proposed until it passes')
    if state == "missing":
        raise Postponed("checks-missing", f'"{name}" has no run on {branch}; check forge.required_workflows')


def _earlier(ledger: Ledger) -> dict[str, EarlierFinding]:
    published = ledger.findings(*OPEN_STATES, "merged", "closed", "failed")
    return {finding.id: EarlierFinding(title=finding.title, state=finding.state) for finding in published}
