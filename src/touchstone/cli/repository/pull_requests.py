"""`touchstone publish`, `resume` and `reconcile`: open pull requests and act on them."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import asdict

from touchstone.app.worker import open_worker
from touchstone.cli import options, output
from touchstone.cli.opening import open_and_warn
from touchstone.cli.progress import working
from touchstone.core.job import Job
from touchstone.core.outcomes import OPEN_STATES, exit_code
from touchstone.pipeline.history.conversation import DECISIONS
from touchstone.state.saved_runs import saved_run_named
from touchstone.state.store import Store
from touchstone.worker.pull_requests.decisions import resume
from touchstone.worker.pull_requests.reconcile import Reconciliation, reconcile
from touchstone.worker.saved_runs.decisions import answer_pause, discard_publication, publish_saved_run


def configure_publish(parser: ArgumentParser) -> None:
    options.add_saved_run_argument(parser)
    options.add_json_option(parser)


def execute_publish(args: Namespace) -> int:
    repository = open_and_warn(args, refresh=True)
    with working("checking the patch again"), open_worker(repository) as worker:
        result = publish_saved_run(worker, saved_run_named(worker.store, args.id))
    return output.answer_runs(args, [result])


def configure_resume(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a finding's id, the start of it, or its branch")
    parser.add_argument(
        "decision", choices=DECISIONS, help="let the draft or the paused run go on; reject it; or drop it and rerun"
    )
    options.add_json_option(parser)


def execute_resume(args: Namespace) -> int:
    repository = open_and_warn(args, refresh=True)
    again = args.decision == "reanalyze"
    with working(f"{args.decision} {args.id}"), open_worker(repository) as worker:
        if paused := answer_pause(worker.store, args.id, args.decision):
            decided = {"id": paused.paused_id, "loop": paused.job.loop, "url": None}
            closed = args.decision == "close"
            lines = [f"{paused.job.loop}: {paused.paused_id} is closed"] if closed else []
            runs = [] if closed else [worker.run(paused.job)]
        elif args.decision != "approve" and (dropped := discard_publication(worker.store, args.id, allow_again=again)):
            decided = {"id": dropped.id, "loop": dropped.loop, "url": None}
            lines = [f"{dropped.loop}: {dropped.id} is discarded; its patch is in {repository.state.patches}"]
            runs = [worker.run(Job(loop=dropped.loop))] if again and dropped.loop in repository.settings.loop else []
        else:
            finding = resume(worker, args.id, args.decision)
            decided = {"id": finding.id, "loop": finding.loop, "url": finding.url}
            lines = [f"{finding.loop}: {finding.url} is {'ready' if args.decision == 'approve' else 'closed'}"]
            # The next wake does a rule's or a campaign's work again.
            runs = [worker.run(Job(loop=finding.loop))] if again and not finding.assignment else []
    facts = {**decided, "decision": args.decision, "runs": list(map(asdict, runs))}
    return output.answer(args, facts, *lines, *map(str, runs), code=exit_code(runs))


def configure_reconcile(parser: ArgumentParser) -> None:
    options.add_json_option(parser)


def execute_reconcile(args: Namespace) -> int:
    repository = open_and_warn(args, refresh=True)
    with working("reading the pull requests"), open_worker(repository) as worker:
        found = reconcile(worker, discover=True)
        lines = list(_describe_reconciliation(worker.store, found))
        runs = [worker.run(Job(loop=loop)) for loop in found.reanalyze]
    facts = {
        "loops": found.loops,
        "follow_ups": [
            follow_up.model_dump(include={"finding", "loop", "cause", "seen"}) for follow_up in found.follow_ups
        ],
        "reanalyze": found.reanalyze,
        "runs": list(map(asdict, runs)),
    }
    failed = found.has("failed", "inconclusive", "partial_unresolved") or any(r.outcome == "failed" for r in runs)
    return output.answer(args, facts, *([*lines, *map(str, runs)] or ["Nothing has changed."]), code=int(failed))


def _describe_reconciliation(store: Store, found: Reconciliation) -> Iterator[str]:
    for loop, lists in found.loops.items():
        yield from (f"{loop}: {name.replace('_', ' ')}: {', '.join(ids)}" for name, ids in lists.items() if ids)
    for follow_up in found.follow_ups:
        yield f"{follow_up.loop}: {follow_up.finding} gets a follow-up at the next wake ({follow_up.cause})"
    for finding in store.ledger.findings(*OPEN_STATES):
        for reason in (finding.waiting_for or "").splitlines():
            yield f"{finding.loop}: {finding.id} is not merged: {reason}"
