"""`touchstone reconcile`"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from touchstone.cli import output
from touchstone.core.outcomes import OPEN_STATES
from touchstone.pipeline.desk import Desk
from touchstone.pipeline.lifecycle.reconcile import Reconciliation, reconcile
from touchstone.pipeline.repository import open_repository
from touchstone.pipeline.runner import run_loop, sole_runner


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(args: Namespace) -> int:
    repository = open_repository(args.config, refresh=True)
    output.report(repository.config.warnings)
    with sole_runner(repository) as desk:
        found = reconcile(desk, discover=True)
        lines = list(_lines(desk, found))
        runs = [run_loop(desk, loop) for loop in found.reanalyze]
    if args.json:
        follow_ups = [follow_up.model_dump(exclude={"evidence"}) for follow_up in found.follow_ups]
        output.say_json({"loops": found.loops, "follow_ups": follow_ups, "reanalyze": found.reanalyze})
    else:
        output.say("\n".join([*lines, *map(str, runs)]) or "Nothing has changed.")
    troubled = found.has("failed", "inconclusive", "partial_unresolved")
    return int(troubled or any(run.outcome == "failed" for run in runs))


def _lines(desk: Desk, found: Reconciliation) -> Iterator[str]:
    for loop, lists in found.loops.items():
        yield from (f"{loop}: {name.replace('_', ' ')}: {', '.join(ids)}" for name, ids in lists.items() if ids)
    for follow_up in found.follow_ups:
        yield f"{follow_up.loop}: {follow_up.finding} gets a follow-up at the next wake ({follow_up.cause})"
    for finding in desk.ledger.findings(*OPEN_STATES):
        for reason in (finding.waiting_for or "").splitlines():
            yield f"{finding.loop}: {finding.id} is not merged: {reason}"
