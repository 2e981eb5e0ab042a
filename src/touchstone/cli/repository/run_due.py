"""`touchstone run-due`"""

import contextlib
import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from touchstone.app.repository import connect_forge, member_state, open_repository
from touchstone.app.worker import hub_probes, open_worker, tell_hub_of_failure
from touchstone.cli import options, output
from touchstone.cli.opening import open_and_warn
from touchstone.cli.progress import working
from touchstone.core.container import in_container
from touchstone.core.errors import TouchstoneError, UsageError
from touchstone.core.outcomes import exit_code
from touchstone.deploy import secret_files
from touchstone.state import setbacks
from touchstone.state.folder import Busy
from touchstone.state.store import open_store
from touchstone.system import idle_cache
from touchstone.worker.idle import cache_if_idle
from touchstone.worker.status_issue import update as status_issue
from touchstone.worker.wake import wake

log = logging.getLogger(__name__)
_LOG_BYTES = 1_000_000


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--loop", metavar="LOOP", help="consider only this loop")
    parser.add_argument("--force", action="store_true", help="with --loop: run it even if it is not due")
    parser.add_argument("--secrets", type=Path, metavar="FILE", help="read NAME=value lines from this private file")
    parser.add_argument("--rotate-log", type=Path, metavar="FILE", help="first rename it to FILE.1, if it is over 1 MB")
    options.add_json_option(parser)


def execute(args: Namespace) -> int:
    if args.force and not args.loop:
        raise UsageError("bad-arguments", "--force needs --loop, to say which loop to run")
    if args.rotate_log:
        _rotate_log(args.rotate_log)
    try:
        return _wake(args)
    except UsageError:
        raise
    except Exception as error:
        _record_failure(args, output.as_touchstone_error(error))
        raise


def _record_failure(args: Namespace, error: TouchstoneError) -> None:
    """Saves the error for `status` to show, since nobody reads a scheduled run's output.

    On a host whose configuration is broken nothing is saved, but there every command reports the error itself.
    """
    if error.code == "state-too-new" and not in_container():
        return  # Every command reports this error, and a newer version's state must not be changed.
    noted_in = None
    with contextlib.suppress(TouchstoneError, OSError):
        state = member_state() if in_container() and not args.config else open_repository(args.config).state
        # This raises for a renamed repository, which a new folder would cut off from its old state.
        state.make()
        setbacks.note_wake(state.setbacks, "wake", error)
        noted_in = state
    with contextlib.suppress(TouchstoneError, OSError):
        tell_hub_of_failure(noted_in, error)
        # This needs the configuration and the database, either of which may be what failed.
        repository = open_repository(args.config)
        with repository.state.locked(), open_store(repository) as store:
            status_issue.keep_current(store, lambda: connect_forge(repository))


def _wake(args: Namespace) -> int:
    secrets_file = args.secrets.expanduser() if args.secrets else None
    if secrets_file:
        secret_files.load(secrets_file)
    repository = open_and_warn(args, refresh=True)
    if args.loop:
        repository.check_loop_exists(args.loop)
    watched = (repository.state.database, secrets_file)
    stamps = {str(path): idle_cache.stamp(str(path)) for path in watched if path}
    results = []
    try:
        with working("seeing what is due"), open_worker(repository) as worker:
            for result in wake(worker, args.loop, force=args.force):
                if not args.json:
                    output.say(str(result))
                results.append(result)
            setbacks.note_wake(repository.state.setbacks, "wake", None)
            status_issue.keep_current(worker.store, worker.adapters.forge, after_a_run=bool(results))
            # The idle cache prints nothing when it skips a wake, so it cannot serve --json.
            may_cache = not (results or args.force or args.json)
            if not (may_cache and cache_if_idle(worker, args.loop, stamps, hub_probes, secrets_file)):
                idle_cache.end()
    except Busy:
        if args.force:
            raise
        log.info("skipped, as another run is going on; what is due will run at the next wake")
    return output.answer_runs(args, results) if args.json else exit_code(results)


def _rotate_log(file: Path) -> None:
    """Makes the log private, and renames it once it is large. launchd never rotates it, but reopens it each wake."""
    if not file.is_file():
        return
    # Cron's shell makes it readable by everyone, and it will hold findings.
    with contextlib.suppress(PermissionError):
        file.chmod(0o600)
    if file.stat().st_size > _LOG_BYTES:
        file.replace(f"{file}.1")
