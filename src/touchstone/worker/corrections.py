"""Tries a loop again at once when the set-up that stopped it has changed, in place of waiting out its back-off."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Self

from touchstone import __version__
from touchstone.config.logins import login_file
from touchstone.config.registries import INSTALLER_VARIABLES, token_variables
from touchstone.core.answers import Value
from touchstone.core.container import in_container
from touchstone.core.errors import TouchstoneError
from touchstone.core.reporting import reasons
from touchstone.core.slots import TRIES
from touchstone.state.folder import StateFolder
from touchstone.state.holds import FORGE
from touchstone.state.repository import CONFIGURATION_REF
from touchstone.state.store import Store
from touchstone.system import clock, folders, process
from touchstone.system.mirror import Mirror
from touchstone.worker.schedule import LoopTiming, loop_timings
from touchstone.worker.worker import Worker

log = logging.getLogger(__name__)
_VALIDATED_FILE = "validated"
_BRANCH = "the default branch has moved"
# A wrong address, an exhausted key or a gate that is off is also mended by a change to the set-up.
_ALSO_CORRECTABLE = (
    "forge-unavailable",
    "engine-unavailable",
    "ssh-unavailable",
    "engine-rate-limited",
    "no-test-gate",
)


class _Held(Value):
    """The set-up that a loop was stopped under, and how many runs corrections have added to its slot."""

    set_up: dict[str, str]
    slot: str
    extra_runs: int = 0

    @classmethod
    def of(cls, store: Store, loop: str) -> Self | None:
        return cls.model_validate_json(text) if (text := store.ledger.fact(f"held:{loop}")) else None

    def save(self, store: Store, loop: str) -> None:
        store.ledger.set_fact(f"held:{loop}", self.model_dump_json())


def note_validated(state: StateFolder) -> None:
    """Records that the gates have just passed, which counts as a correction."""
    folders.write_privately(state.path / _VALIDATED_FILE, b"")


def has_held_loops(store: Store) -> bool:
    return any(_fault_holding(store, loop) for loop in loop_timings(store, clock.now()))


def _fault_holding(store: Store, loop: LoopTiming) -> str | None:
    """The fault that the loop waits after, if a change to the set-up may mend it."""
    setback = store.setback_of(loop.name) if loop.next_due and loop.next_due > clock.now() else None
    correctable = setback and (reasons.is_set_up_fault(setback.cause) or setback.cause in _ALSO_CORRECTABLE)
    return setback.cause if setback and correctable else None


class Corrections:
    """Compares the set-up, as it is during one wake, with that under which each held loop last ran."""

    def __init__(self, worker: Worker) -> None:
        self._worker, self._store = worker, worker.store

    def book_retry(self, loop: LoopTiming) -> bool:
        """Whether a waiting loop may run now. That is recorded first, so that a kill cannot make it recur."""
        cause = _fault_holding(self._store, loop)
        if cause is None or (held := _Held.of(self._store, loop.name)) is None:
            return False
        # Until a slot is used up, it counts the paid tries itself.
        if is_used_up(loop) and held.extra_runs >= TRIES:
            return False
        now = self._set_up(loop, cause)
        if change := next((name for name, part in now.items() if held.set_up.get(name, part) != part), None):
            extra_runs = held.extra_runs + is_used_up(loop)
            _Held(set_up=now, slot=held.slot, extra_runs=extra_runs).save(self._store, loop.name)
            log.info("%s: tried again now, as %s", loop.name, change)
        return change is not None

    def remember(self, ran: Collection[str]) -> None:
        """Records the set-up for each loop that is held after the wake's runs."""
        for loop in loop_timings(self._store, clock.now()):
            if cause := _fault_holding(self._store, loop):
                before, slot = _Held.of(self._store, loop.name), str(loop.slot and loop.slot.due_at)
                if loop.name in ran or before is None or before.slot != slot:
                    extra_runs = before.extra_runs if before and before.slot == slot else 0
                    held = _Held(set_up=self._set_up(loop, cause), slot=slot, extra_runs=extra_runs)
                    held.save(self._store, loop.name)

    def _set_up(self, loop: LoopTiming, cause: str) -> dict[str, str]:
        """A digest of each part of the set-up, keyed by the words to log if it changes.

        A new commit adds no run to a slot that is used up.
        """
        ignores_commits = is_used_up(loop) or cause.startswith(("forge-", "engine-"))
        return self._local_parts | ({} if ignores_commits or not self._branch_tip else {_BRANCH: self._branch_tip})

    @cached_property
    def _local_parts(self) -> dict[str, str]:
        repository = self._store.repository
        settings, forge = repository.settings, repository.forge_settings
        engines = settings.engines_in_use()
        names = [forge.spec.token_variable, *forge.spec.app_variables, *(each.key_variable for each in engines)]
        names += [
            *settings.git.key_variables,
            *settings.locks.key_variables,
            *token_variables(settings),
            *INSTALLER_VARIABLES,
            *process.NETWORK_VARIABLES,
        ]
        logins = [_stamp(login_file(each.name)) for each in engines if each.auth == "subscription"]
        # Installing or removing a program changes its folder, and another image has other folders.
        programs = [*os.get_exec_path(), "/var/lib/dpkg/status", __file__]
        return {
            "a secret has changed": _digest(process.inherited(*filter(None, names)), logins),
            "the configuration has changed": _digest(settings.model_dump_json(), forge.model_dump_json()),
            "the installed programs have changed": _digest(__version__, [_stamp(Path(each)) for each in programs]),
            "its gates have passed validation": _digest(_stamp(repository.state.path / _VALIDATED_FILE)),
        }

    @cached_property
    def _branch_tip(self) -> str | None:
        """The default branch's last commit, or None if it cannot be learned. A container has just fetched it."""
        repository = self._store.repository
        branch = repository.forge_settings.default_branch
        with contextlib.suppress(TouchstoneError):
            if in_container():
                return Mirror(repository.state.mirror).resolve(CONFIGURATION_REF)
            if not self._store.schedule.hold(FORGE):
                remote, ref = self._worker.adapters.forge().remote(), f"refs/heads/{branch}" if branch else "HEAD"
                return Mirror.create(repository.state.mirror).remote_commit(remote, ref)
        return None


def is_used_up(loop: LoopTiming) -> bool:
    return bool(loop.slot and (loop.slot.done or loop.slot.tries >= TRIES))


def _stamp(path: Path) -> tuple[str, int] | None:
    try:
        return str(path), path.stat().st_mtime_ns
    except OSError:
        return None


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:16]
