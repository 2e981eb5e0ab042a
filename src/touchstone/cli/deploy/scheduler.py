"""`touchstone install-scheduler`, `scheduler-status` and `uninstall-scheduler`"""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from touchstone.cli import options, output
from touchstone.core.errors import Problem
from touchstone.deploy.timers.manager import WAKE_MINUTES, Activity
from touchstone.deploy.timers.timer import MANAGERS, NATIVE, Timer, open_timer


def configure_install_scheduler(parser: ArgumentParser) -> None:
    configure_scheduler_status(parser)
    options.add_dry_run_option(parser)
    parser.add_argument("--output", type=Path, metavar="FOLDER", help="use this folder, and call no service manager")


def execute_install_scheduler(args: Namespace) -> int:
    timer = open_timer(args.config, args.scheduler, args.output)
    changed = timer.install(dry_run=args.dry_run)
    problems = timer.secret_problems() if timer.wake.secrets.exists() else []
    if not any(loop.schedule for loop in timer.repository.settings.loop.values()):
        problems.append(Problem("nothing-scheduled", "no loop has a schedule; give one to each to be run", "warning"))
    if not args.json:
        (_say_plan if args.dry_run else _say_done)(timer, changed)
        output.report(problems)
    result = {"dry_run": args.dry_run, "changed": list(map(str, changed)), "problems": list(map(asdict, problems))}
    code = int(any(problem.severity == "error" for problem in problems))
    return output.answer(args, _as_json(timer) | result, code=code)


def _say_plan(timer: Timer, changed: list[Path]) -> None:
    for file, text in timer.texts().items():
        output.say(f"Would write {file}:\n\n{text}" if file in changed else f"Unchanged: {file}")
    if not timer.wake.secrets.exists():
        output.say(f"Would create {timer.wake.secrets}, for {', '.join(timer.variables) or 'no variable yet'}")


def _say_done(timer: Timer, changed: list[Path]) -> None:
    for file in timer.files:
        output.say(f"Wrote {file}" if file in changed else f"Unchanged: {file}")
    output.say(f"Credentials: {timer.wake.secrets}")
    if timer.output:
        output.say(f"Nothing was enabled; {timer.manager.kind} reads {timer.manager.folder()}.")
    else:
        output.say(f"Logs: {timer.manager.logs(timer.wake.name)}")
        output.say(f"It wakes every {WAKE_MINUTES} minutes. {timer.manager.advice}")


def configure_scheduler_status(parser: ArgumentParser) -> None:
    options.add_json_option(parser)
    parser.add_argument("--scheduler", choices=MANAGERS, default=NATIVE, help="default: this system's")


def execute_scheduler_status(args: Namespace) -> int:
    timer = open_timer(args.config, args.scheduler)
    installed = timer.installed
    activity = timer.manager.activity(timer.wake.name) if installed else Activity()
    problems = timer.secret_problems() if installed else []
    if args.json:
        found = {"installed": installed, "current": not timer.outdated(), "problems": list(map(asdict, problems))}
        return output.answer(args, _as_json(timer) | asdict(activity) | found)
    if installed:
        _say_status(timer, activity)
        output.report(problems)
    else:
        output.say(f"{timer.wake.name} is not installed; run `touchstone install-scheduler`.")
    return 0


def _say_status(timer: Timer, activity: Activity) -> None:
    state = "active" if activity.active else "installed but not active; run `touchstone install-scheduler`"
    output.say(f"{timer.wake.name} is {state}.")
    if timer.outdated():
        output.say("Its files differ from what `touchstone install-scheduler` would write from this shell.")
    last = "none known" if activity.last_exit is None else f"exit {activity.last_exit}"
    output.say(f"Last wake: {'going on now' if activity.running else last}")
    output.say(f"Credentials: {timer.wake.secrets}")
    output.say(f"Logs: {timer.manager.logs(timer.wake.name)}")
    output.say(timer.manager.advice)


configure_uninstall_scheduler = configure_install_scheduler


def execute_uninstall_scheduler(args: Namespace) -> int:
    timer = open_timer(args.config, args.scheduler, args.output)
    removed = timer.uninstall(dry_run=args.dry_run)
    lines = [f"{'Would remove' if args.dry_run else 'Removed'} {file}" for file in removed]
    lines = lines or [f"{timer.wake.name} is not installed."]
    if timer.wake.secrets.exists():
        lines.append(f"The credentials stay in {timer.wake.secrets}")
    result = {"dry_run": args.dry_run, "changed": list(map(str, removed))}
    return output.answer(args, _as_json(timer) | result, *lines)


def _as_json(timer: Timer) -> dict[str, object]:
    return {
        "scheduler": timer.manager.kind,
        "name": timer.wake.name,
        "files": list(map(str, timer.files)),
        "secrets": str(timer.wake.secrets),
    }
