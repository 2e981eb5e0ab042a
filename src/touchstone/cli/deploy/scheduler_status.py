"""`touchstone scheduler-status`"""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from touchstone.cli import output
from touchstone.cli.deploy import timer_options
from touchstone.deploy.timers.manager import Activity
from touchstone.deploy.timers.timer import Timer, open_timer


def configure(parser: ArgumentParser) -> None:
    timer_options.add_common(parser)


def execute(args: Namespace) -> int:
    timer = open_timer(args.config, args.scheduler)
    installed = timer.installed
    activity = timer.manager.activity(timer.job.name) if installed else Activity()
    problems = timer.secret_problems() if installed else []
    if args.json:
        found = {"installed": installed, "current": not timer.outdated(), "problems": list(map(asdict, problems))}
        return output.answer(args, timer_options.described(timer) | asdict(activity) | found)
    if installed:
        _say(timer, activity)
        output.report(problems)
    else:
        output.say(f"{timer.job.name} is not installed; run `touchstone install-scheduler`.")
    return 0


def _say(timer: Timer, activity: Activity) -> None:
    state = "active" if activity.active else "installed but not active; run `touchstone install-scheduler`"
    output.say(f"{timer.job.name} is {state}.")
    if timer.outdated():
        output.say("Its files differ from what `touchstone install-scheduler` would write from this shell.")
    last = "none known" if activity.last_exit is None else f"exit {activity.last_exit}"
    output.say(f"Last wake: {'going on now' if activity.running else last}")
    output.say(f"Credentials: {timer.job.secrets}")
    output.say(f"Logs: {timer.manager.logs(timer.job.name)}")
    output.say(timer.manager.advice)
