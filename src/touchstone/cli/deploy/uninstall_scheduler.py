"""`touchstone uninstall-scheduler`"""

from argparse import ArgumentParser, Namespace

from touchstone.cli import output
from touchstone.cli.deploy import timer_options
from touchstone.deploy.timers.timer import open_timer


def configure(parser: ArgumentParser) -> None:
    timer_options.add_changing(parser)


def execute(args: Namespace) -> int:
    timer = open_timer(args.config, args.scheduler, args.output)
    removed = timer.uninstall(dry_run=args.dry_run)
    lines = [f"{'Would remove' if args.dry_run else 'Removed'} {file}" for file in removed]
    lines = lines or [f"{timer.job.name} is not installed."]
    if timer.job.secrets.exists():
        lines.append(f"The credentials stay in {timer.job.secrets}")
    result = {"dry_run": args.dry_run, "changed": list(map(str, removed))}
    return output.answer(args, timer_options.described(timer) | result, *lines)
