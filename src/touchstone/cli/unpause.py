"""`touchstone unpause`"""

from argparse import ArgumentParser, Namespace

from touchstone.cli import output
from touchstone.pipeline.desk import check_loop_exists, open_desk
from touchstone.pipeline.holds import pause_of, pause_subject
from touchstone.pipeline.reporting import write_report
from touchstone.pipeline.repository import in_container, member_state, open_for_upkeep


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("loop", nargs="?", metavar="LOOP", help="one loop (default: the whole repository)")


def execute(args: Namespace) -> int:
    if in_container() and not args.loop:
        member_state().pause_file.unlink(missing_ok=True)
    repository = open_for_upkeep(args.config)
    if args.loop:
        check_loop_exists(repository, args.loop)
    else:
        repository.state.pause_file.unlink(missing_ok=True)
    with open_desk(repository) as desk, desk.database.transaction():
        desk.agenda.lift_hold(pause_subject(args.loop))
        desk.ledger.append("unpaused", args.loop)
        write_report(desk)
        for name in [args.loop] if args.loop else repository.settings.loop:
            hold = pause_of(name, desk.agenda, repository.state)
            output.say(f"{name}: still {hold.detail}" if hold else f"{name}: not paused")
    return 0
