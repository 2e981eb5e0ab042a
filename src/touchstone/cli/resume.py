"""`touchstone resume`"""

from argparse import ArgumentParser, Namespace

from touchstone.cli import output
from touchstone.core.outcomes import exit_code
from touchstone.pipeline.desk import Desk
from touchstone.pipeline.handoffs import Progress
from touchstone.pipeline.lifecycle.conversation import DECISIONS
from touchstone.pipeline.lifecycle.resume import resume
from touchstone.pipeline.pauses import answer_pause
from touchstone.pipeline.repository import open_repository
from touchstone.pipeline.runner import run_loop, run_task, sole_runner


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("finding", metavar="ID", help="the finding's id, the start of it, or its branch")
    parser.add_argument(
        "decision", choices=DECISIONS, help="let the draft or the paused run go on; reject it; or drop it and rerun"
    )


def execute(args: Namespace) -> int:
    repository = open_repository(args.config, refresh=True)
    output.report(repository.config.warnings)
    with sole_runner(repository) as desk:
        if paused := answer_pause(desk, args.finding, args.decision):
            return _go_on(desk, paused, args.decision)
        finding = resume(desk, args.finding, args.decision)
        output.say(f"{finding.loop}: {finding.url} is {'ready' if args.decision == 'approve' else 'closed'}")
        if args.decision != "reanalyze":
            return 0
        result = run_loop(desk, finding.loop)
    output.say(str(result))
    return exit_code([result])


def _go_on(desk: Desk, paused: Progress, decision: str) -> int:
    if decision == "close":
        output.say(f"{paused.task.loop}: {paused.ticket} is closed")
        return 0
    result = run_task(desk, paused.task)
    output.say(str(result))
    return exit_code([result])
