"""Tells the hub how far each assignment has come."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from touchstone.config.assigned import assigned_graph, assigned_loop
from touchstone.config.phases.loader import DEFAULT_PIPELINE, load_pipeline
from touchstone.core.hub import assignments as protocol
from touchstone.core.hub.assignments import Progress, PullRequest, PullRequestState, Stage
from touchstone.core.leads import Assignment
from touchstone.core.outcomes import OPEN_STATES, FindingRecord
from touchstone.core.sanitize import shorten
from touchstone.state.assignments import AssignmentRecord
from touchstone.state.store import Store
from touchstone.worker.assignments import loops, tries
from touchstone.worker.cost import for_all_calls

_URL_CHARACTERS = 500
_MOST_COUNTED = 10**6


def findings_by_assignment(store: Store) -> dict[str, list[FindingRecord]]:
    """Each assignment's findings that have a pull request, or that a shadow loop kept."""
    found = defaultdict(list)
    for finding in filter(None, map(store.ledger.finding, store.assignments.findings())):
        if finding.assignment and (finding.number or finding.state == "shadowed"):
            found[finding.assignment].append(finding)
    return found


def all_progress(store: Store) -> Iterator[Progress]:
    findings, records = findings_by_assignment(store), store.assignments.records()
    begun = {state.job.assignment.id for state in store.jobs.unfinished() if state.job.assignment}
    for record in (record for record in records if record.assignment):
        if progress := _progress(store, record, findings.pop(record.id, []), has_begun=record.id in begun):
            yield progress
    for name, left in findings.items():
        if pulls := _pull_requests(store, AssignmentRecord(id=name), left):
            yield Progress(id=name, stage="done", pull_requests=pulls)


def url_of(finding: FindingRecord) -> str:
    return finding.url if finding.url and len(finding.url) <= _URL_CHARACTERS else ""


def _progress(
    store: Store, record: AssignmentRecord, findings: Sequence[FindingRecord], *, has_begun: bool
) -> Progress | None:
    assert record.assignment
    pulls = _pull_requests(store, record, findings)
    is_over = (record.has_ended or record.action == "close") and not has_begun
    if (record.is_reported and not pulls) or not (is_over or pulls or record.detail or record.allowed_tries):
        return None
    left = 0 if is_over else tries.tries_left(record)
    runs = min(record.leads or 1, left, max(tries.MOST_PULL_REQUESTS - len(pulls), 0))
    return Progress(
        id=record.id,
        stage=_last_stage(record, findings) if is_over else _stage(record),
        matches=record.matches and min(record.matches, _MOST_COUNTED),
        runs=runs,
        most_usd=_most_usd(store, record.assignment, left) if left else 0,
        places=record.places,
        detail=record.detail,
        pull_requests=pulls,
    )


def _stage(record: AssignmentRecord) -> Stage:
    return "previewed" if record.action == "preview" and record.leads else "working"


def _last_stage(record: AssignmentRecord, findings: Sequence[FindingRecord]) -> Stage:
    if findings or not record.has_ended:
        return "done"
    return "failed" if record.has_failed or (record.leads and record.matches) else "nothing-found"


def _most_usd(store: Store, assignment: Assignment, runs: int) -> float | None:
    """The most that the runs can cost. None for a `command` engine, whose spending is not counted."""
    if (name := loops.loop_for(store, assignment, even_if_paused=True)) is None:
        return None
    loop = assigned_loop(store.repository.loop(name), assignment)
    graph = assigned_graph(load_pipeline(loop.config.files, DEFAULT_PIPELINE), assignment)
    engine = for_all_calls(loop, graph.file)
    return round(runs * engine.budget.audit, 2) if engine.spec.metered and not engine.is_free else None


def _pull_requests(
    store: Store, record: AssignmentRecord, findings: Sequence[FindingRecord]
) -> tuple[PullRequest, ...]:
    opened = [finding for finding in findings if finding.number][: protocol.MOST_PULL_REQUESTS]
    return tuple(
        PullRequest(
            finding=each.id,
            number=each.number or 0,
            url=url_of(each),
            state=_state(each),
            refusal=_refusal(store, record, each),
        )
        for each in opened
    )


def _state(finding: FindingRecord) -> PullRequestState:
    if finding.state in OPEN_STATES:
        return "draft" if finding.draft else "open"
    if finding.state == "merged":
        return "merged"
    return "closed" if finding.state == "reaped" or finding.memory == "forgotten" else "declined"


def _refusal(store: Store, record: AssignmentRecord, finding: FindingRecord) -> str:
    if finding.state not in OPEN_STATES or not record.order_for(finding):
        return ""
    if finding.loop not in store.repository.settings.loop:
        said = f"its loop, {finding.loop}, is no longer configured"
    elif not store.may_write_for(finding.loop):
        said = hold.detail if (hold := store.pause_of(finding.loop)) else f"{finding.loop} is a shadow loop"
    else:
        said = record.refusals.get(finding.id, "")
    return shorten(said, protocol.DETAIL_CHARACTERS)
