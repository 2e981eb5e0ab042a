"""`touchstone uninstall-scheduler`"""

from argparse import ArgumentParser, Namespace

from touchstone.backends.timers.timer import open_timer
from touchstone.cli import output, timer_options


def configure(parser: ArgumentParser) -> None:
    timer_options.add_changing(parser)


def execute(args: Namespace) -> int:
    timer = open_timer(args.config, args.scheduler, args.output)
    removed = timer.uninstall(dry_run=args.dry_run)
    if args.json:
        output.say_json(timer_options.described(timer) | {"dry_run": args.dry_run, "changed": list(map(str, removed))})
        return 0
    for file in removed:
        output.say(f"{'Would remove' if args.dry_run else 'Removed'} {file}")
    if not removed:
        output.say(f"{timer.job.name} is not installed.")
    if timer.job.secrets.exists():
        output.say(f"The credentials stay in {timer.job.secrets}")
    return 0
