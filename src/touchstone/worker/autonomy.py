"""Keeps the evidence for earned autonomy current, and takes a person's verdict on a change that was kept in shadow."""

import logging
from collections.abc import Callable
from dataclasses import replace

from touchstone.core import sanitize
from touchstone.core.errors import Blocked, TouchstoneError
from touchstone.core.events import Decided
from touchstone.core.outcomes import FindingRecord
from touchstone.pipeline.history import aftermath
from touchstone.ports.forge import ForgeReader
from touchstone.state.holds import FORGE
from touchstone.state.store import Store
from touchstone.system.secrets import safe_to_show
from touchstone.worker.pull_requests.open_pull_request import DefaultBranch, OpenPullRequest

log = logging.getLogger(__name__)
_REASON_CHARACTERS = 1_000


def earning_loops(store: Store) -> list[str]:
    return [name for name, loop in store.repository.settings.loop.items() if loop.autonomy]


def note_terms(store: Store) -> None:
    for name in earning_loops(store):
        store.autonomy.note_terms(store.repository.loop(name))


def has_merges_to_watch(store: Store) -> bool:
    loops = earning_loops(store)
    return bool(loops) and any(finding.loop in loops for finding in aftermath.watched(store))


def has_checks_to_watch(store: Store) -> bool:
    """Whether a merge is so recent that a failing check on the default branch would count against its loop."""
    loops = earning_loops(store)
    return bool(loops) and any(each.loop in loops and aftermath.is_fresh(each) for each in aftermath.watched(store))


def watch(store: Store, forge: ForgeReader, base: DefaultBranch) -> None:
    """Look for what would drop a loop's level. It only reads the forge."""
    if has_merges_to_watch(store):
        aftermath.note_reverts(store, base.mirror, forge.remote(), base.commit)
        aftermath.note_red_branch(store, base.mirror, forge, base.commit, earning_loops(store))


def watch_on_actions(store: Store, connect: Callable[[], ForgeReader]) -> None:
    """Watches merges in the job that starts a workflow. Nobody can read a change that is kept in shadow there."""
    if earning_loops(store):
        store.autonomy.note_no_verdicts_in_shadow()
    try:
        if has_merges_to_watch(store) and not store.schedule.hold(FORGE):
            watch(store, forge := connect(), DefaultBranch(store.repository, forge))
    except TouchstoneError as error:
        log.warning("could not look for reverts: %s", error)
    announce_levels(store)


def announce_levels(store: Store) -> None:
    """Log each level that has changed since the last wake."""
    for name in earning_loops(store):
        before, now = store.ledger.fact(key := f"level:{name}"), store.standing(name)
        if now and now.level != before:
            store.ledger.set_fact(key, now.level)
            if before:
                log.warning(
                    "%s: its autonomy went from %s to %s: %s; %s", name, before, now.level, now.why, now.next_step
                )


def follow_level(pr: OpenPullRequest) -> bool:
    """Make a ready pull request a draft, if its loop may now open only drafts. True if it did.

    One that has been a draft before was made ready by a person, and stays so.
    """
    store, finding, pull = pr.store, pr.finding, pr.pull
    if pull.draft or not store.opens_only_drafts(finding.loop):
        return False
    events = store.ledger.events(finding.id)
    if any((each.data.get("state"), each.data.get("url")) == ("awaiting_human", finding.url) for each in events):
        return False
    standing = store.standing(finding.loop)
    assert standing
    pr.forge.edit_pull_request(pull.number, title=pull.title, body=pull.body, draft=True)
    store.ledger.save_finding(replace(finding, state="awaiting_human", draft=True, waiting_for=None))
    pr.forge.add_labels(pull.number, [store.repository.forge_settings.escalation_label])
    cause = f"its loop's autonomy is at `{standing.level}`: {sanitize.plain(standing.why)}"
    pr.reply(f"This is now a draft, as {cause}. Write `/touchstone approve` to make it ready.", "wait", "level")
    return True


def accept(store: Store, name: str) -> FindingRecord:
    """Records that a person accepts a change. It stays kept, and may still be published."""
    finding = _kept(store, name)
    with store.transaction():
        store.ledger.save_finding(replace(finding, state="shadowed", rejection=None))
        store.ledger.append(Decided(finding.loop, finding.id, "accept"))
    return finding


def decline(store: Store, name: str, reason: str | None) -> FindingRecord:
    """Records that a person declines a change. It is not proposed again, and later agents are told the reason."""
    finding = _kept(store, name)
    said = sanitize.shorten(safe_to_show(reason), _REASON_CHARACTERS) if reason else finding.rejection
    memory = None if finding.memory == "forgotten" else finding.memory
    with store.transaction():
        store.ledger.append(Decided(finding.loop, finding.id, "decline"))
        store.ledger.save_finding(replace(finding, state="closed", rejection=said, memory=memory))
    return finding


def _kept(store: Store, name: str) -> FindingRecord:
    finding = store.ledger.finding_named(name)
    if finding.url:
        raise Blocked("not-parked", f"{finding.id} is in {finding.url}; merging or closing that is its verdict")
    was_kept = any(each.data.get("state") == "shadowed" for each in store.ledger.events(finding.id))
    if not was_kept or finding.state not in ("shadowed", "closed"):
        fix = "`touchstone autonomy` lists those that await a verdict"
        raise Blocked("not-parked", f"{finding.id} is {finding.state}, and not a change kept in shadow; {fix}")
    return finding
