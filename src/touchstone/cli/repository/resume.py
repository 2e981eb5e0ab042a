"""`touchstone resume`"""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from touchstone.app.worker import open_worker
from touchstone.cli import options, output
from touchstone.cli.opening import open_and_warn
from touchstone.cli.progress import working
from touchstone.core.job import Job
from touchstone.core.outcomes import exit_code
from touchstone.pipeline.history.conversation import DECISIONS
from touchstone.worker.pull_requests.resume import resume
from touchstone.worker.saved_runs.decisions import answer_pause, discard_publication


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a finding's id, the start of it, or its branch")
    parser.add_argument(
        "decision", choices=DECISIONS, help="let the draft or the paused run go on; reject it; or drop it and rerun"
    )
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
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
            runs = [worker.run(Job(loop=finding.loop))] if again else []
    facts = {**decided, "decision": args.decision, "runs": list(map(asdict, runs))}
    return output.answer(args, facts, *lines, *map(str, runs), code=exit_code(runs))
