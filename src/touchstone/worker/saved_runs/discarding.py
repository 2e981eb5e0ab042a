"""Drops a verified change that has no pull request yet, such as one whose push the forge refuses."""

from dataclasses import replace

from touchstone.core.errors import UsageError
from touchstone.state.ledger import FindingRecord
from touchstone.state.store import Store


def discard_publication(store: Store, name: str, *, allow_again: bool) -> FindingRecord | None:
    """None if `name` begins the id of no such change."""
    plans = ((progress.task, progress.publication) for progress in store.jobs.publications())
    named = [
        (task, plan) for task, plan in plans if name and plan and plan.finding.startswith(name) and not plan.revision
    ]
    if not named:
        return None
    if len(named) > 1:
        raise UsageError("unknown-finding", f"{name} fits several findings; give more of the id")
    ((task, plan),) = named
    discarded = replace(store.ledger.finding_named(name), state="closed", memory="forgotten" if allow_again else None)
    store.repository.state.keep_patch(plan.finding, plan.patch)
    with store.database.transaction():
        store.jobs.drop_progress(task)
        store.jobs.drop_request(task)
        store.ledger.append("decision", task.loop, plan.finding, decision="reanalyze" if allow_again else "close")
        store.ledger.save_finding(discarded)
    return discarded
