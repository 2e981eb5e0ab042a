"""Looks after our pull requests: sees what became of them, and does what each now needs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from touchstone.core.errors import TouchstoneError, Transient
from touchstone.core.job import FollowUp
from touchstone.core.outcomes import OPEN_STATES, FindingRecord
from touchstone.pipeline.history import endings
from touchstone.pipeline.history.lineage import Lineage
from touchstone.pipeline.history.sync import sync_ledger
from touchstone.ports.forge import PullRequest
from touchstone.state import holds
from touchstone.state.store import Store
from touchstone.worker.pull_requests import closed_requests, decisions, merging, problems, updating
from touchstone.worker.pull_requests.open_pull_request import OpenPullRequest, Site
from touchstone.worker.runner import Worker

log = logging.getLogger(__name__)
LISTS = ("merged", "closed", "failed", "reaped", "inconclusive", "partial_resolved", "partial_unresolved")


@dataclass
class Reconciliation:
    """`loops` holds, for each loop, the ids of the findings in each of `LISTS`."""

    loops: dict[str, dict[str, list[str]]]
    follow_ups: list[FollowUp] = field(default_factory=list)
    reanalyze: list[str] = field(default_factory=list)
    errors: list[TouchstoneError] = field(default_factory=list)

    def add(self, name: str, finding: FindingRecord) -> None:
        listed = self.loops.setdefault(finding.loop, _empty_lists())[name]
        if finding.id not in listed:
            listed.append(finding.id)

    def has(self, *names: str) -> bool:
        return any(lists[name] for lists in self.loops.values() for name in names)


def reconcile(worker: Worker, *, discover: bool = False, may_run_code: bool = True) -> Reconciliation:
    """With nothing open it only looks for comments on what was closed, unless it is to `discover` the rest."""
    site, store, ledger = Site(worker, may_run_code), worker.store, worker.store.ledger
    result = Reconciliation({name: _empty_lists() for name in store.repository.settings.loop})
    before = [
        *ledger.findings(*OPEN_STATES),
        *(f for f in endings.awaiting_cleanup(ledger) if _may_write(store, f.loop)),
    ]
    if discover:
        _tend_all(site, sync_ledger(site.forge, site.mirror, ledger), result)
    elif before:
        with _contained(store, result, "inconclusive", *before):
            if hold := store.schedule.hold(holds.FORGE):
                raise Transient(hold.reason, hold.detail)
            _tend_all(site, sync_ledger(site.forge, site.mirror, ledger), result)
    if not (store.schedule.hold(holds.FORGE) or (result.errors and not discover)):
        with _contained(store, result, "inconclusive"):
            _answer_closed(site, result)
    for finding in filter(None, (ledger.finding(earlier.id) for earlier in before)):
        if finding.state in ("merged", "closed", "reaped"):
            result.add(finding.state, finding)
    for finding in ledger.findings("proposed"):
        result.add("partial_unresolved", finding)
    return result


def delete_finished_branch(site: Site, finding: FindingRecord, live: list[PullRequest]) -> None:
    """A branch stays if it has moved from our commit, or if another open pull request is from it."""
    settings = site.store.repository.settings.loop.get(finding.loop)
    kept = finding.state == "merged" and settings is not None and not settings.auto_merge_delete_branch
    in_use = any(pull.branch == finding.branch and pull.number != finding.number for pull in live)
    if finding.branch and finding.head and not kept and not in_use:
        try:
            _delete_if_ours(site, finding.branch, finding.head)
        except TouchstoneError as error:
            if error.code != "push-rejected":
                raise
            log.warning("%s: the forge keeps the branch %s: %s", finding.loop, finding.branch, error)
    endings.mark_cleaned_up(site.store.ledger, finding)


def _delete_if_ours(site: Site, branch: str, published: str) -> None:
    mirror, remote = site.mirror, site.forge.remote()
    if not mirror.delete_branch(remote, branch, published):
        tip = mirror.fetch(remote, f"refs/heads/{branch}", "refs/touchstone/tended")
        if tip and Lineage(mirror, remote, published, tip, site.base).is_ours:
            mirror.delete_branch(remote, branch, tip)


def _answer_closed(site: Site, result: Reconciliation) -> None:
    store = site.store
    if not any(_may_write(store, loop) for loop in store.repository.settings.loop):
        return
    requests, cursor = closed_requests.find(site)
    allowed = [request for request in requests if _may_write(store, request.finding.loop)]
    for finding, pull, comment in allowed:
        if finding.loop not in result.reanalyze:
            result.reanalyze.append(finding.loop)
        with _contained(store, result, "inconclusive", finding):
            decisions.reanalyze_closed(site, finding, pull, comment)
    if allowed == requests:
        closed_requests.mark_read(store.ledger, cursor)


def _tend_all(site: Site, live: list[PullRequest], result: Reconciliation) -> None:
    store, pulls = site.store, {pull.number: pull for pull in live}
    for finding in reversed(store.ledger.findings(*OPEN_STATES)):
        pull = pulls.get(finding.number or 0)
        if store.schedule.hold(holds.FORGE):
            result.add("inconclusive", finding)
        elif pull and finding.loop in store.repository.settings.loop:
            with _contained(store, result, "inconclusive", finding):
                case = OpenPullRequest(site, finding, pull)
                if _may_write(store, finding.loop):
                    _tend(case, result)
                else:
                    problems.note(case, problems.trouble_of(case))
    for finding in endings.awaiting_cleanup(store.ledger):
        result.add(finding.state, finding)
        if _may_write(store, finding.loop):
            with _contained(store, result, "inconclusive", finding):
                delete_finished_branch(site, finding, live)


def _tend(case: OpenPullRequest, result: Reconciliation) -> None:
    store, finding = case.site.store, case.finding
    with _contained(store, result, "partial_unresolved", finding):
        if _restore_labels(case):
            result.add("partial_resolved", finding)
    if decisions.finish_interrupted_closing(case) or decisions.answer_comments(case):
        now = store.ledger.finding(finding.id)
        if now and now.state == "closed" and now.memory == "forgotten" and finding.loop not in result.reanalyze:
            result.reanalyze.append(finding.loop)
        return
    # What was verified against one branch says nothing of another, and that choice was a person's.
    if case.pull.base != case.site.base_branch:
        problems.note(case, problems.trouble_of(case))
        return
    if not case.lineage.has_strays and problems.reap_if_hopeless(case):
        return
    if case.own_failures:
        result.add("failed", finding)
    if follow_up := problems.follow_up_due(case):
        result.follow_ups.append(follow_up)
    trouble = problems.trouble_of(case, repair_due=follow_up is not None)
    if not case.lineage.has_strays:
        problems.note(case, merging.merge_if_eligible(case) or trouble)
        return
    problems.note(case, trouble)
    # A follow-up rebuilds it too.
    if case.untouched and not (follow_up or case.conflicts) and (failure := updating.rebuild(case)):
        rest = failure[0].lower() + failure[1:]
        problems.note(case, f"It holds commits that {case.site.base_branch} no longer has, and {rest}")


def _restore_labels(case: OpenPullRequest) -> bool:
    settings = case.site.store.repository.settings
    wanted = [settings.label_of(case.finding.loop), *([settings.forge.escalation_label] if case.pull.draft else [])]
    # A forge takes labels that differ only in case for the same one.
    present = {label.casefold() for label in case.pull.labels}
    if missing := [label for label in wanted if label.casefold() not in present]:
        case.site.forge.add_labels(case.pull.number, missing)
    return bool(missing)


def _may_write(store: Store, loop: str) -> bool:
    settings = store.repository.settings.loop.get(loop)
    return not (settings and settings.shadow) and not store.pause_of(loop)


@contextmanager
def _contained(store: Store, result: Reconciliation, name: str, *findings: FindingRecord) -> Iterator[None]:
    """One pull request's trouble must not stop the others, or the wake."""
    try:
        yield
    except (TouchstoneError, OSError) as error:
        if isinstance(error, Transient) and error.code == "forge-rate-limited" and error.retry_after:
            store.schedule.place_hold(holds.FORGE, holds.hold_for(error))
        result.errors.append(error if isinstance(error, TouchstoneError) else Transient("system-error", str(error)))
        urls = ", ".join(str(finding.url) for finding in findings)
        log.warning("could not look after %s: %s", urls or "the closed pull requests", error)
        for finding in findings:
            result.add(name, finding)


def _empty_lists() -> dict[str, list[str]]:
    return {name: [] for name in LISTS}
