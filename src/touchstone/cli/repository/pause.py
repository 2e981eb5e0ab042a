"""`touchstone pause` and `unpause`"""

from argparse import ArgumentParser, Namespace

from touchstone.app.repository import member_state, open_for_upkeep
from touchstone.app.worker import tell_hub
from touchstone.cli import options, output
from touchstone.core.container import in_container
from touchstone.core.errors import TouchstoneError
from touchstone.state import holds
from touchstone.state.store import open_store
from touchstone.worker.reporting import write_report


def configure_pause(parser: ArgumentParser) -> None:
    options.add_pause_arguments(parser, with_reason=True)
    options.add_json_option(parser)


def execute_pause(args: Namespace) -> int:
    try:
        repository = open_for_upkeep(args.config)
    except TouchstoneError:
        if args.loop or not in_container():
            raise
        # A member with no configuration yet must still be paused when it gets one.
        member_state().pause_file.touch()
        said = "This member is paused until `touchstone unpause`. It has no usable configuration yet."
        return output.answer(args, {"loops": []}, said)
    if args.loop:
        repository.check_loop_exists(args.loop)
    with open_store(repository) as store:
        with store.transaction():
            detail = holds.pause(store.database, args.loop, args.reason).detail
            write_report(store)
        tell_hub(store)
    loops = [{"name": name, "paused": True} for name in ([args.loop] if args.loop else repository.settings.loop)]
    said = f"{args.loop or repository.name} is {detail}. A run that is going on stops after its present step."
    return output.answer(args, {"loops": loops}, said)


def configure_unpause(parser: ArgumentParser) -> None:
    options.add_pause_arguments(parser, with_reason=False)
    options.add_json_option(parser)


def execute_unpause(args: Namespace) -> int:
    if in_container() and not args.loop:
        member_state().pause_file.unlink(missing_ok=True)
    repository = open_for_upkeep(args.config)
    if args.loop:
        repository.check_loop_exists(args.loop)
    else:
        repository.state.pause_file.unlink(missing_ok=True)
    with open_store(repository) as store:
        with store.transaction():
            holds.unpause(store.database, args.loop)
            write_report(store)
        tell_hub(store)
        names = [args.loop] if args.loop else list(repository.settings.loop)
        left = {name: store.pause_of(name) for name in names}
    loops = [{"name": name, "paused": bool(hold)} for name, hold in left.items()]
    lines = (f"{name}: still {hold.detail}" if hold else f"{name}: not paused" for name, hold in left.items())
    return output.answer(args, {"loops": loops}, *lines)
