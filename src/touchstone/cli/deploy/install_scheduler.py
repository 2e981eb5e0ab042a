"""`touchstone install-scheduler`"""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from touchstone.cli import output
from touchstone.cli.deploy import timer_options
from touchstone.core.errors import Problem
from touchstone.deploy.timers.job import WAKE_MINUTES
from touchstone.deploy.timers.timer import Timer, open_timer


def configure(parser: ArgumentParser) -> None:
    timer_options.add_changing(parser)


def execute(args: Namespace) -> int:
    timer = open_timer(args.config, args.scheduler, args.output)
    changed = timer.install(dry_run=args.dry_run)
    problems = timer.secret_problems() if timer.job.secrets.exists() else []
    if not any(loop.schedule for loop in timer.repository.settings.loop.values()):
        problems.append(Problem("nothing-scheduled", "no loop has a schedule; give one to each to be run", "warning"))
    if not args.json:
        (_say_plan if args.dry_run else _say_done)(timer, changed)
        output.report(problems)
    result = {"dry_run": args.dry_run, "changed": list(map(str, changed)), "problems": list(map(asdict, problems))}
    code = int(any(problem.severity == "error" for problem in problems))
    return output.answer(args, timer_options.described(timer) | result, code=code)


def _say_plan(timer: Timer, changed: list[Path]) -> None:
    for file, text in timer.texts().items():
        output.say(f"Would write {file}:\n\n{text}" if file in changed else f"Unchanged: {file}")
    if not timer.job.secrets.exists():
        output.say(f"Would create {timer.job.secrets}, for {', '.join(timer.variables) or 'no variable yet'}")


def _say_done(timer: Timer, changed: list[Path]) -> None:
    for file in timer.files:
        output.say(f"Wrote {file}" if file in changed else f"Unchanged: {file}")
    output.say(f"Credentials: {timer.job.secrets}")
    if timer.output:
        output.say(f"Nothing was enabled; {timer.manager.kind} reads {timer.manager.folder()}.")
    else:
        output.say(f"Logs: {timer.manager.logs(timer.job.name)}")
        output.say(f"It wakes every {WAKE_MINUTES} minutes. {timer.manager.advice}")
