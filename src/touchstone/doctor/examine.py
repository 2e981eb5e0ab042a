"""Runs every check. To add one, write a function from a `Subject` to results, and give it a row in `CHECKS`."""

import logging
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from touchstone.app.repository import open_repository
from touchstone.core.errors import ConfigError, TouchstoneError
from touchstone.doctor.checks import configuration, engines, forge, gates, machine, state
from touchstone.doctor.results import Result, from_error, warned
from touchstone.doctor.salvage import salvage
from touchstone.doctor.subject import Subject
from touchstone.state.repository import Repository
from touchstone.system import folders

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Check:
    """One of doctor's checks. It runs if the tables in `needs` are valid; None needs the whole configuration."""

    id: str
    run: Callable[[Subject], Iterable[Result]]
    needs: tuple[str, ...] | None = None
    local: bool = False
    """It examines the machine that runs agents and gates, and so applies only when that is this one."""
    adjust: Callable[[Subject, Result], Result] | None = None
    """Rewrites every check's results, for a backend to which some do not apply."""


CHECKS = (
    Check("config", configuration.check_settings),
    Check("git", machine.check_git, ()),
    Check("generated", configuration.check_generated),
    Check("harness", configuration.check_harness),
    Check("forge", forge.check_forge, ("forge",)),
    Check("engine", engines.check_engines, ("engine",), local=True),
    Check("isolation", machine.check_isolation, (), local=True),
    Check("gates", gates.check_gates, local=True),
    Check("ssh", machine.check_ssh),
    Check("state", state.check_state),
    Check("mirror", state.check_mirror),
)


def examine(explicit: Path | None, *, offline: bool, extra: Sequence[Check] = ()) -> Iterator[Result]:
    """Runs every check, then the backends' checks in `extra`, which this layer may not import."""
    with folders.scratch(Path(tempfile.gettempdir()).resolve(), "touchstone-doctor") as scratch:
        repository, valid = yield from _open(explicit, scratch, offline)
        subject = Subject(repository, scratch, offline)
        checks = (*CHECKS, *extra)
        runnable = [c for c in checks if valid is None or (c.needs is not None and valid.issuperset(c.needs))]
        for check in runnable:
            if check.local and subject.settings.execution.remote:
                continue
            for result in _results(check, subject):
                for adjust in (other.adjust for other in runnable if other.adjust):
                    result = adjust(subject, result)
                yield result
        if left := [check.id for check in CHECKS if check not in runnable and check.id != "config"]:
            yield warned("unchecked", f"not checked: {', '.join(left)}", "correct the configuration, then try again")


def _results(check: Check, subject: Subject) -> Iterator[Result]:
    log.debug("checking: %s", check.id)
    try:
        yield from check.run(subject)
    except (TouchstoneError, OSError) as error:
        yield from from_error(check.id, error)


def _open(
    explicit: Path | None, scratch: Path, offline: bool
) -> Generator[Result, None, tuple[Repository, set[str] | None]]:
    """Opens the repository. If its configuration is broken, also returns the names of the valid tables."""
    try:
        try:
            return open_repository(explicit, refresh=not offline), None
        except ConfigError:
            raise
        except (TouchstoneError, OSError):
            # A container could not fetch. Use the last configuration; another check reports the failure.
            return open_repository(explicit), None
    except (TouchstoneError, OSError) as error:
        yield from from_error("config", error)
    return salvage(explicit, scratch)
