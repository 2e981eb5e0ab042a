"""The state folder, its mirror, and any pause or cooldown that holds runs back. The runner's lock is never taken."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from touchstone.core import limits
from touchstone.core.reporting import reasons
from touchstone.doctor.results import Result, failed, passed, warned
from touchstone.doctor.subject import Subject
from touchstone.state import holds
from touchstone.state.schedule import Hold
from touchstone.state.store import Store, open_store
from touchstone.system.mirror_repair import find_damage

_LOW_DISK_BYTES = 1024 * limits.MIB


def check_state(subject: Subject) -> Iterator[Result]:
    folder = subject.repository.state.path
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
        repair = "make it writable for this user, or set state_dir to another folder"
        yield failed("state", f"{nearest} is not a folder that can be written", repair)
        return
    with open_store(subject.repository, create=False) as store:
        held = list(_holds(subject, store))
    yield _folder(folder, nearest)
    yield from held or [passed("state.holds", "nothing is paused or cooling down")]


def _folder(folder: Path, nearest: Path) -> Result:
    if (free := shutil.disk_usage(nearest).free) < _LOW_DISK_BYTES:
        summary = f"the disk of {folder} has {free // limits.MIB} MiB free"
        return warned("state", summary, "make room: a run needs several copies of the repository")
    return passed("state", f"{folder} can be {'written' if folder == nearest else 'made'}")


def _holds(subject: Subject, store: Store) -> Iterator[Result]:
    state, schedule = subject.repository.state, store.schedule
    for loop in subject.settings.loop:
        if pause := store.pause_of(loop):
            undo = "touchstone unpause" + ("" if schedule.hold(holds.pause_subject(None)) else f" {loop}")
            repair = f"delete {state.pause_file}" if state.pause_file.exists() else f"run `{undo}`"
            yield warned(f"state.paused.{loop}", f"{loop} is {pause.detail}", repair)
    for name, engine in subject.engines.items():
        if cooldown := holds.cooldown_of(engine, schedule):
            needs_person = reasons.needs_person(cooldown.reason)
            repair = "replace the key, or see to its account and wait" if needs_person else "wait"
            yield warned(f"state.cooldown.{name}", _cooldown_summary(f"the engine {name}", cooldown), repair)
    if cooldown := schedule.hold(holds.FORGE):
        yield warned("state.forge-cooldown", _cooldown_summary("the forge", cooldown), "wait")


def _cooldown_summary(what: str, hold: Hold) -> str:
    return f"{what} is left alone until {hold.until:%Y-%m-%d %H:%M} UTC: {hold.detail}"


def check_mirror(subject: Subject) -> Iterator[Result]:
    folder = subject.repository.state.mirror
    if not folder.exists():
        return
    inner = (parent for parent, _, _ in os.walk(folder))
    if closed := next((path for path in (str(folder), *inner) if not os.access(path, os.R_OK | os.W_OK)), None):
        yield failed("mirror", f"{closed} cannot be written", f"give {folder} to this user, or delete it")
    elif damage := find_damage(folder):
        yield warned("mirror", f"{folder} is damaged, as {damage}", "none is needed: the next run mends it")
    else:
        yield passed("mirror", f"{folder} is sound")
