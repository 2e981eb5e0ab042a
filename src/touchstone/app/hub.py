"""Joins a repository to its fleet's hub, and sends the hub its report."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import asdict

from touchstone.coordination.hub_client.link import HubClient, HubLink, platform_here
from touchstone.coordination.hub_client.membership import HubMembership
from touchstone.core import container
from touchstone.core.answers import Value
from touchstone.core.errors import TouchstoneError
from touchstone.core.hub import TOKEN_VARIABLE, assignments
from touchstone.core.hub.messages import Change, Status, Step, Wanted
from touchstone.core.reporting.report import Report
from touchstone.ports.probes import Probe, RequestProbe
from touchstone.state import setbacks
from touchstone.state.database import open_database
from touchstone.state.folder import StateFolder
from touchstone.state.repository import Repository
from touchstone.state.store import Store
from touchstone.worker.assignments.work import HubAssignments
from touchstone.worker.changes import recent_changes
from touchstone.worker.reporting import stored_report
from touchstone.worker.worker import AssignedWork, Worker

log = logging.getLogger(__name__)
_MOST_EVENTS, _LONGEST_EVENTS = 200, 256 * 1024


def link_of(store: Store) -> HubLink:
    return HubLink(_client(store.repository), store.database)


def membership_of(store: Store) -> HubMembership:
    return HubMembership(link_of(store), store)


def assignments_through(fleet: HubMembership) -> Callable[[Worker], AssignedWork]:
    return lambda worker: HubAssignments(worker, fleet.exchange)


def idle_probes(worker: Worker) -> list[Probe] | None:
    """The requests with which an idle member checks in and gets pauses and orders. None if it has work."""
    assigned = HubAssignments(worker, lambda _: None)
    # After a failed request, this wake may have missed orders that the cache has seen.
    if (isinstance(worker.fleet, HubMembership) and worker.fleet.error) or not assigned.is_idle():
        return None
    asked = (
        ("/member/check-in", link_of(worker.store).idle_check_in(), r'"waiting":\{\},"offered":\[\]'),
        (assignments.PATH, assigned.standing(), '"orders":'),
    )
    root, headers = container.hub_url().rstrip("/"), {"Content-Type": "application/json"}
    return [
        RequestProbe(root + path, TOKEN_VARIABLE, fine, body.model_dump_json(), headers) for path, body, fine in asked
    ]


def report(store: Store, check_in_error: TouchstoneError | None = None) -> None:
    """Sends what the hub lacks, and takes no lock. `check_in_error` is set if the last check-in failed."""
    failure = check_in_error
    try:
        _send_report(store)
    except TouchstoneError as error:
        failure = failure or error
    if failure:
        log.warning("%s", failure)
    setbacks.note_wake(store.repository.state.setbacks, "hub", failure)


def _send_report(store: Store) -> None:
    state, client = store.repository.state, _client(store.repository)
    whole = stored_report(state)
    if not _send_status(client, state, whole).history:
        return
    changes = {change.detail.id: change for change in _changes(store)}
    digests = {name: change.digest for name, change in changes.items()}
    for name in set(_send_status(client, state, whole, changes=digests).changes) & changes.keys():
        client.ask("/member/change", changes[name], Value)
    # Last, so that after a kill the next wake sends the rest.
    _send_status(client, state, whole, has_history=True)


def probe(repository: Repository) -> None:
    """Raises unless the hub answers, and knows this member."""
    _client(repository).ask("/member/probe", Value(), Value)


def report_failed_wake(state: StateFolder) -> None:
    """Reports a failed wake, which may have no configuration. A new hub must hear from this member too."""
    client = _client(None)
    opening = open_database(state.database, create=False, expected=state.was_used)
    with contextlib.suppress(TouchstoneError), state.locked(), opening as database:
        HubLink(client, database).check_in()
    with contextlib.suppress(TouchstoneError):
        _send_status(client, state, stored_report(state))


def report_refusal(error: TouchstoneError) -> None:
    """Reports a wake on a host whose configuration is broken, so that its state folder is unknown."""
    status = Status(report=None, setbacks={"wake": setbacks.of_error(error, None)})
    with contextlib.suppress(TouchstoneError):
        _client(None).ask("/member/status", status, Wanted)


def _client(repository: Repository | None) -> HubClient:
    platform, interval = platform_here(), os.environ.get(container.INTERVAL_VARIABLE, "").strip()
    seconds = int(interval) if interval.isdecimal() else container.DEFAULT_INTERVAL_SECONDS
    if platform == "actions" and repository:
        seconds = 60 * repository.settings.actions.minutes_between_wakes
    return HubClient(repository.name if repository else None, platform, min(max(seconds, 1), 31 * 24 * 3600))


def _send_status(
    client: HubClient,
    state: StateFolder,
    whole: Report | None,
    *,
    changes: dict[str, str] | None = None,
    has_history: bool = False,
) -> Wanted:
    sent = whole if has_history or not whole else whole.model_copy(update={"runs": (), "tallies": (), "briefs": ()})
    # A report that arrives shows that the hub can be reached, and knows the token.
    found = setbacks.of_wakes(state.setbacks).items()
    troubles = {name: each for name, each in found if each.cause not in ("hub-unavailable", "hub-denied")}
    status = Status(report=sent, has_history=has_history, setbacks=troubles, changes=changes)
    return client.ask("/member/status", status, Wanted)


def _changes(store: Store) -> Iterator[Change]:
    for detail in recent_changes(store):
        finding, events = store.ledger.finding(detail.id), store.ledger.events(detail.id)[-_MOST_EVENTS:]
        while len(repr(events)) > _LONGEST_EVENTS:
            events = events[len(events) // 2 + 1 :]
        stored = finding.stored() if finding else {}
        digest = hashlib.sha256(ascii((detail, stored, events)).encode()).hexdigest()[:16]
        steps = tuple(Step.model_validate(asdict(event)) for event in events)
        yield Change.model_validate({"digest": digest, "detail": detail, "finding": stored, "events": steps})
