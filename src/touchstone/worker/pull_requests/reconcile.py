"""One pass over Touchstone's pull requests: records what became of each, and does what it now needs."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

from touchstone.core.container import hub_url
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.core.job import FollowUp
from touchstone.core.outcomes import OPEN_STATES, FindingRecord
from touchstone.pipeline.history import aftermath, endings
from touchstone.pipeline.history.sync import sync_ledger
from touchstone.ports.forge import Forge, PullRequest
from touchstone.ports.source import say_given_up
from touchstone.state import holds, issue_comments
from touchstone.state.store import Store
from touchstone.worker import autonomy
from touchstone.worker.pull_requests import answers, campaigns, decisions, follow_ups, merging, problems, updating
from touchstone.worker.pull_requests.open_pull_request import DefaultBranch, ExecutorFor, OpenPullRequest
from touchstone.worker.worker import Worker

log = logging.getLogger(__name__)
LISTS = ("merged", "closed", "failed", "reaped", "inconclusive", "partial_resolved", "partial_unresolved")


@dataclass
class Reconciliation:
    """`loops` holds, for each loop, the ids of the findings in each of `LISTS`."""

    loops: dict[str, dict[str, list[str]]]
    follow_ups: list[FollowUp] = field(default_factory=list)
    reanalyze: list[str] = field(default_factory=list)
    errors: list[TouchstoneError] = field(default_factory=list)
    open_pulls: list[PullRequest] = field(default_factory=list)

    def add(self, name: str, finding: FindingRecord) -> None:
        listed = self.loops.setdefault(finding.loop, _empty_lists())[name]
        if finding.id not in listed:
            listed.append(finding.id)

    def has(self, *names: str) -> bool:
        return any(lists[name] for lists in self.loops.values() for name in names)


def reconcile(worker: Worker, *, discover: bool = False, may_run_code: bool = True) -> Reconciliation:
    """If the ledger has nothing open, this only reads comments on closed pull requests, unless `discover` is set."""
    store, ledger, connect = worker.store, worker.store.ledger, cache(worker.adapters.forge)
    executor_for = worker.adapters.executor if may_run_code else None
    result = Reconciliation({name: _empty_lists() for name in store.repository.settings.loop})
    autonomy.note_terms(store)
    before = [
        *ledger.findings(*OPEN_STATES),
        *(f for f in endings.awaiting_cleanup(ledger) if store.may_write_for(f.loop)),
    ]
    if discover:
        _reconcile_all(store, connect(), executor_for, result, finds_reverts=True)
    # A hub, and a loop's level, count on a new or restored state to find its pull requests.
    elif before or ((hub_url() or autonomy.earning_loops(store)) and not ledger.has_listed()):
        with _catching_errors(store, result, "inconclusive", *before):
            if hold := store.schedule.hold(holds.FORGE):
                raise Transient(hold.reason, hold.detail)
            _reconcile_all(store, connect(), executor_for, result)
    elif autonomy.has_merges_to_watch(store) and not store.schedule.hold(holds.FORGE):
        with _catching_errors(store, result, "inconclusive"):
            autonomy.watch(store, connect(), DefaultBranch(store.repository, connect()))
    autonomy.announce_levels(store)
    if not (store.schedule.hold(holds.FORGE) or (result.errors and not discover)):
        with _catching_errors(store, result, "inconclusive"):
            _answer_closed(store, connect, result)
    issue_comments.send_due(store, lambda comment: say_given_up(connect(), comment))
    for finding in filter(None, (ledger.finding(earlier.id) for earlier in before)):
        if finding.state in ("merged", "closed", "reaped"):
            result.add(finding.state, finding)
    for finding in ledger.findings("proposed"):
        result.add("partial_unresolved", finding)
    return result


def _answer_closed(store: Store, connect: Callable[[], Forge], result: Reconciliation) -> None:
    if not any(store.may_write_for(loop) for loop in store.repository.settings.loop):
        return
    requests, cursor = decisions.reanalyze_requests(store, connect)
    allowed = [request for request in requests if store.may_write_for(request.finding.loop)]
    for finding, pull, comment in allowed:
        _note_reanalysis(finding, result)
        with _catching_errors(store, result, "inconclusive", finding):
            decisions.reanalyze_closed(store, connect(), finding, pull, comment)
    if allowed == requests:
        decisions.mark_read(store.ledger, cursor)


def _note_reanalysis(finding: FindingRecord, result: Reconciliation) -> None:
    if finding.loop not in result.reanalyze and not finding.assignment:
        result.reanalyze.append(finding.loop)


def _reconcile_all(
    store: Store, forge: Forge, executor_for: ExecutorFor | None, result: Reconciliation, *, finds_reverts: bool = False
) -> None:
    base = DefaultBranch(store.repository, forge)
    result.open_pulls = open_pulls = sync_ledger(forge, base.mirror, store.ledger)
    if finds_reverts and aftermath.watched(store):
        aftermath.note_reverts(store, base.mirror, forge.remote(), base.commit)
    # Before any merge, which a drop in its loop's level would forbid.
    autonomy.watch(store, forge, base)
    pulls = {pull.number: pull for pull in open_pulls}
    for finding in reversed(store.ledger.findings(*OPEN_STATES)):
        pull = pulls.get(finding.number or 0)
        if store.schedule.hold(holds.FORGE):
            result.add("inconclusive", finding)
        elif pull and finding.loop in store.repository.settings.loop:
            with _catching_errors(store, result, "inconclusive", finding):
                pr = OpenPullRequest(store, forge, base, finding, pull, executor_for)
                if store.may_write_for(finding.loop):
                    _reconcile_one(pr, result)
                else:
                    problems.record(pr, problems.describe(pr))
    for finding in endings.awaiting_cleanup(store.ledger):
        result.add(finding.state, finding)
        if store.may_write_for(finding.loop):
            with _catching_errors(store, result, "inconclusive", finding):
                decisions.delete_branch(store, forge, base, finding, open_pulls)


def _reconcile_one(pr: OpenPullRequest, result: Reconciliation) -> None:
    store, finding = pr.store, pr.finding
    with _catching_errors(store, result, "partial_unresolved", finding):
        if _restore_labels(pr):
            result.add("partial_resolved", finding)
    # Before the comments are read, so that the request which this answers is not taken up again.
    answers.send_if_owed(store, pr.forge, finding)
    if decisions.finish_interrupted_closing(pr) or decisions.answer_comments(pr):
        now = store.ledger.finding(finding.id)
        if now and now.state == "closed" and now.memory == "forgotten":
            _note_reanalysis(finding, result)
        return
    if autonomy.follow_level(pr):
        return
    order = campaigns.order_for(pr)
    if order == "close" and campaigns.close(pr):
        return
    if order == "merge":
        # It stands if the pull request does not come as far as its merge.
        campaigns.note_refusal(pr, problems.describe(pr) or "")
    # It now targets a branch that the change was not verified against, so it is left to a person.
    if pr.pull.base != pr.base.name:
        problems.record(pr, problems.describe(pr))
        return
    if not pr.lineage.has_dropped_commits and problems.reap_if_unrepairable(pr):
        return
    if pr.own_failures:
        result.add("failed", finding)
    if follow_up := follow_ups.follow_up_due(pr):
        result.follow_ups.append(follow_up)
    problem = problems.describe(pr, repair_due=follow_up is not None)
    if not pr.lineage.has_dropped_commits:
        merge = campaigns.merge if order == "merge" else merging.merge_if_eligible
        problems.record(pr, merge(pr) or problem)
        return
    problems.record(pr, problem)
    # A follow-up rebuilds it too.
    if pr.untouched and not (follow_up or pr.conflicts) and (failure := updating.rebuild(pr)):
        rest = failure[0].lower() + failure[1:]
        problems.record(pr, f"It holds commits that {pr.base.name} no longer has, and {rest}")


def _restore_labels(pr: OpenPullRequest) -> bool:
    settings = pr.store.repository.settings
    wanted = [settings.label_of(pr.finding.loop), *([settings.forge.escalation_label] if pr.pull.draft else [])]
    # A forge takes labels that differ only in case for the same one.
    present = {label.casefold() for label in pr.pull.labels}
    if missing := [label for label in wanted if label.casefold() not in present]:
        pr.forge.add_labels(pr.pull.number, missing)
    return bool(missing)


@contextmanager
def _catching_errors(store: Store, result: Reconciliation, name: str, *findings: FindingRecord) -> Iterator[None]:
    """Record an error and list the findings under `name`, so that one pull request cannot stop the others."""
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
