"""`touchstone unpause`"""

from argparse import ArgumentParser, Namespace

from touchstone.app.repository import member_state, open_for_upkeep
from touchstone.cli import options, output
from touchstone.core.container import in_container
from touchstone.core.events import LoopUnpaused
from touchstone.state.holds import pause_subject
from touchstone.state.store import open_store
from touchstone.worker.reporting import write_report


def configure(parser: ArgumentParser) -> None:
    options.add_pause_arguments(parser, with_reason=False)
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    if in_container() and not args.loop:
        member_state().pause_file.unlink(missing_ok=True)
    repository = open_for_upkeep(args.config)
    if args.loop:
        repository.check_loop_exists(args.loop)
    else:
        repository.state.pause_file.unlink(missing_ok=True)
    with open_store(repository) as store, store.transaction():
        store.schedule.lift_hold(pause_subject(args.loop))
        store.ledger.append(LoopUnpaused(args.loop, None))
        write_report(store)
        names = [args.loop] if args.loop else list(repository.settings.loop)
        holds = {name: store.pause_of(name) for name in names}
    loops = [{"name": name, "paused": bool(hold)} for name, hold in holds.items()]
    lines = (f"{name}: still {hold.detail}" if hold else f"{name}: not paused" for name, hold in holds.items())
    return output.answer(args, {"loops": loops}, *lines)
