"""`touchstone resume`"""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from touchstone.cli import options, output
from touchstone.cli.opening import open_and_warn
from touchstone.cli.progress import working
from touchstone.core.outcomes import exit_code
from touchstone.pipeline.history.conversation import DECISIONS
from touchstone.worker.pull_requests.resume import resume
from touchstone.worker.runner import run_loop, run_task, sole_runner
from touchstone.worker.saved_runs.discarding import discard_publication
from touchstone.worker.saved_runs.pauses import answer_pause


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a finding's id, the start of it, or its branch")
    parser.add_argument(
        "decision", choices=DECISIONS, help="let the draft or the paused run go on; reject it; or drop it and rerun"
    )
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    repository = open_and_warn(args, refresh=True)
    again = args.decision == "reanalyze"
    with working(f"{args.decision} {args.id}"), sole_runner(repository) as store:
        if paused := answer_pause(store, args.id, args.decision):
            decided = {"id": paused.ticket, "loop": paused.task.loop, "url": None}
            closed = args.decision == "close"
            lines = [f"{paused.task.loop}: {paused.ticket} is closed"] if closed else []
            runs = [] if closed else [run_task(store, paused.task)]
        elif args.decision != "approve" and (dropped := discard_publication(store, args.id, allow_again=again)):
            decided = {"id": dropped.id, "loop": dropped.loop, "url": None}
            lines = [f"{dropped.loop}: {dropped.id} is discarded; its patch is in {repository.state.patches}"]
            runs = [run_loop(store, dropped.loop)] if again and dropped.loop in repository.settings.loop else []
        else:
            finding = resume(store, args.id, args.decision)
            decided = {"id": finding.id, "loop": finding.loop, "url": finding.url}
            lines = [f"{finding.loop}: {finding.url} is {'ready' if args.decision == 'approve' else 'closed'}"]
            runs = [run_loop(store, finding.loop)] if again else []
    facts = {**decided, "decision": args.decision, "runs": list(map(asdict, runs))}
    return output.answer(args, facts, *lines, *map(str, runs), code=exit_code(runs))
