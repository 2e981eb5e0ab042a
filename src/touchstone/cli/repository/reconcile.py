"""`touchstone reconcile`"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import asdict

from touchstone.app.worker import open_worker
from touchstone.cli import options, output
from touchstone.cli.opening import open_and_warn
from touchstone.cli.progress import working
from touchstone.core.job import Job
from touchstone.core.outcomes import OPEN_STATES
from touchstone.state.store import Store
from touchstone.worker.pull_requests.reconcile import Reconciliation, reconcile


def configure(parser: ArgumentParser) -> None:
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    repository = open_and_warn(args, refresh=True)
    with working("reading the pull requests"), open_worker(repository) as worker:
        found = reconcile(worker, discover=True)
        lines = list(_lines(worker.store, found))
        runs = [worker.run(Job(loop=loop)) for loop in found.reanalyze]
    facts = {
        "loops": found.loops,
        "follow_ups": [follow_up.model_dump(exclude={"evidence"}) for follow_up in found.follow_ups],
        "reanalyze": found.reanalyze,
        "runs": list(map(asdict, runs)),
    }
    troubled = found.has("failed", "inconclusive", "partial_unresolved") or any(r.outcome == "failed" for r in runs)
    return output.answer(args, facts, *([*lines, *map(str, runs)] or ["Nothing has changed."]), code=int(troubled))


def _lines(store: Store, found: Reconciliation) -> Iterator[str]:
    for loop, lists in found.loops.items():
        yield from (f"{loop}: {name.replace('_', ' ')}: {', '.join(ids)}" for name, ids in lists.items() if ids)
    for follow_up in found.follow_ups:
        yield f"{follow_up.loop}: {follow_up.finding} gets a follow-up at the next wake ({follow_up.cause})"
    for finding in store.ledger.findings(*OPEN_STATES):
        for reason in (finding.waiting_for or "").splitlines():
            yield f"{finding.loop}: {finding.id} is not merged: {reason}"
