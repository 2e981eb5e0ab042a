"""Drops a verified change that has no pull request yet, such as one whose push the forge refuses."""

from dataclasses import replace

from touchstone.core.errors import UsageError
from touchstone.state.ledger import FindingRecord
from touchstone.state.store import Desk


def discard_publication(desk: Desk, name: str, *, allow_again: bool) -> FindingRecord | None:
    """None if `name` begins the id of no such change."""
    plans = ((progress.task, progress.publication) for progress in desk.docket.publications())
    named = [
        (task, plan) for task, plan in plans if name and plan and plan.finding.startswith(name) and not plan.revision
    ]
    if not named:
        return None
    if len(named) > 1:
        raise UsageError("unknown-finding", f"{name} fits several findings; give more of the id")
    ((task, plan),) = named
    discarded = replace(desk.ledger.finding_named(name), state="closed", memory="forgotten" if allow_again else None)
    desk.repository.state.keep_patch(plan.finding, plan.patch)
    with desk.database.transaction():
        desk.docket.drop_progress(task)
        desk.docket.drop_request(task)
        desk.ledger.append("decision", task.loop, plan.finding, decision="reanalyze" if allow_again else "close")
        desk.ledger.save_finding(discarded)
    return discarded
