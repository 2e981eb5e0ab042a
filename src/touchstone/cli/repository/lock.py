"""`touchstone lock`"""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import asdict
from re import fullmatch
from typing import get_args

from touchstone.app.locks import open_locks
from touchstone.cli import options, output
from touchstone.cli.opening import open_and_warn
from touchstone.cli.tables import say_table
from touchstone.config.locks import LOCK_NAME, Cadence, LoopLock
from touchstone.core.errors import UsageError
from touchstone.state.repository import Repository

_CADENCES = get_args(Cadence)


def configure(parser: ArgumentParser) -> None:
    add = options.Subcommands(parser).add
    check = add("check", _check, "say whether a lock is free; exits with 3 if it is held or completed")
    listing = add("list", _list, "list the locks of this day and this week")
    acquire = add("acquire", _acquire, "take a lock; exits with 3 if it is held or completed")
    complete = add("complete", _complete, "mark the work under this host's lock as done for the day or the week")
    add("health", _health, "write a test event to each relay and read it back, and print this host's public key")
    listing.add_argument("--cadence", choices=_CADENCES, help="only these locks")
    for command in (check, acquire, complete):
        which = command.add_mutually_exclusive_group(required=True)
        which.add_argument("loop", nargs="?", metavar="LOOP", help="a loop that has the setting `lock`")
        which.add_argument("--agent", type=_name, metavar="NAME", help="any lock, by its name on the relays")
        command.add_argument("--cadence", choices=_CADENCES, help="for --agent (default: daily)")


def _check(args: Namespace) -> int:
    repository = open_and_warn(args, refresh=False)
    work = _work(args, repository)
    lock = open_locks(repository).check(work)
    if lock is None:
        return output.answer(args, {**work.model_dump(), "lock": None}, f"{work.agent} ({work.cadence}) is free")
    return output.answer(args, {**work.model_dump(), "lock": lock.facts()}, str(lock), code=3)


def _list(args: Namespace) -> int:
    locks = open_locks(open_and_warn(args, refresh=False))
    counted, ignored = locks.survey([args.cadence] if args.cadence else _CADENCES)
    if args.json:
        return output.answer(args, {"locks": [lock.facts() for lock in counted], "ignored": ignored})
    rows = [(lock.agent, lock.cadence, lock.date, lock.status, lock.until or "", lock.owner) for lock in counted]
    if rows:
        say_table(("Agent", "Cadence", "Date", "Status", "Until", "Holder"), rows)
    else:
        output.say("No lock is held.")
    if ignored:
        output.say(f"Ignored: {ignored} from keys that are not in locks.authors. TORCH's need locks.trust_anyone.")
    return 0


def _acquire(args: Namespace) -> int:
    repository = open_and_warn(args, refresh=False)
    work = _work(args, repository)
    lock = open_locks(repository).acquire(work)
    return output.answer(args, {"lock": lock.facts()}, str(lock))


def _complete(args: Namespace) -> int:
    repository = open_and_warn(args, refresh=False)
    work = _work(args, repository)
    lock = open_locks(repository).complete(work)
    return output.answer(args, {"lock": lock.facts()}, str(lock))


def _health(args: Namespace) -> int:
    locks = open_locks(open_and_warn(args, refresh=False))
    relays, quorum, author = locks.health(write=True), locks.settings.quorum, locks.public_key()
    working = sum(relay.problem is None for relay in relays)
    lines = [f"{relay.url}{' (fallback)' if relay.fallback else ''}: {relay.problem or 'works'}" for relay in relays]
    lines += [f"{working} of {len(relays)} work, and the quorum is {quorum}.", f"This host's public key is {author}"]
    facts = {"relays": list(map(asdict, relays)), "quorum": quorum, "public_key": author}
    return output.answer(args, facts, *lines, code=0 if working >= quorum else 1)


def _work(args: Namespace, repository: Repository) -> LoopLock:
    if args.agent:
        return LoopLock(agent=args.agent, cadence=args.cadence or "daily")
    repository.check_loop_exists(args.loop)
    if args.cadence:
        raise UsageError("bad-arguments", f"--cadence goes with --agent; loop.{args.loop}.lock has the loop's own")
    if (work := repository.settings.loop[args.loop].lock) is None:
        raise UsageError("bad-arguments", f'the loop has no lock; set loop.{args.loop}.lock = {{ agent = "NAME" }}')
    return work


def _name(text: str) -> str:
    if not fullmatch(LOCK_NAME, text):
        raise ArgumentTypeError('give up to 100 letters, digits, "-", "_" and "."')
    return text
