"""Runs every check. To add one, write a function from a `Subject` to results, and give it a row in `CHECKS`."""

import logging
import os
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from touchstone.app.repository import open_repository
from touchstone.config.files import FolderFiles
from touchstone.config.layers import Stack, environment_layers
from touchstone.config.loader import Config, resolve
from touchstone.config.locate import find_config
from touchstone.config.schema import Settings
from touchstone.config.toml.document import Data, parse
from touchstone.core import container
from touchstone.core.container import in_container
from touchstone.core.errors import ConfigError, TouchstoneError
from touchstone.doctor.checks import configuration, engines, forge, gates, hub, locks, machine, registries, state
from touchstone.doctor.results import Result, from_error, warned
from touchstone.doctor.subject import Subject
from touchstone.state.folder import StateFolder
from touchstone.state.repository import Repository
from touchstone.system import folders
from touchstone.system.git import work_tree_root

log = logging.getLogger(__name__)
_SELF_CONTAINED = ("forge", "engine", "sandbox")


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
    Check("registry", registries.check_registries),
    Check("hub", hub.check_hub, ("forge",)),
    Check("locks", locks.check_locks),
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
    return _open_valid_parts(explicit, scratch)


def _open_valid_parts(explicit: Path | None, scratch: Path) -> tuple[Repository, set[str]]:
    """Opens a broken configuration with only its valid tables, so that one typo does not hide other faults."""
    folder, state, tables = Path.cwd(), scratch, {}
    if in_container() and explicit is None:
        state, tables = Path(os.environ.get("TOUCHSTONE_STATE", container.STATE)), _member_tables()
    else:
        with suppress(TouchstoneError):
            file = find_config(explicit)
            folder, tables = file.parent, _valid_tables(file)
    checkout = None
    with suppress(TouchstoneError):
        checkout = work_tree_root(folder)
    try:
        settings = Settings.model_validate({"version": 2, **tables})
    except ValidationError:
        settings, tables = Settings(version=2), {}
    if not (settings.forge.spec.hosted or checkout or in_container()):
        del tables["forge"]
    config = Config(settings, FolderFiles(folder), [], Stack([]))
    return Repository(config, settings.forge, checkout, StateFolder(state), None), set(tables)


def _valid_tables(file: Path) -> Data:
    files = FolderFiles(file.parent)
    document = parse(files.read(file.name) or b"", str(file))
    resolution = resolve(document, file.name, files, above=environment_layers(os.environ))
    broken = {fault.key[0] for fault in resolution.faults if fault.severity == "error" and fault.key}
    if broken & {"version", "extends"}:
        return {}
    data = resolution.stack.data
    return {name: data[name] for name in _SELF_CONTAINED if name in data and name not in broken}


def _member_tables() -> Data:
    forge = {key: os.environ[name] for key, name in container.FORGE_VARIABLES.items() if os.environ.get(name)}
    return {"forge": forge} if forge else {}
