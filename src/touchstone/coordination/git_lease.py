"""Keeps two hosts from running one repository at once, or one slot twice.

The lease is a commit at a ref on the forge, replaced only by compare-and-swap. A branch is pushed
in the same atomic push that renews it, so a holder that has been replaced cannot publish.

That ref is no branch, so rules for branches do not apply to it, and hosts with any prefix share it. If the forge
refuses it all the same, its commit takes the repository's conventions, and if that is refused, it becomes a branch.
"""

import logging
import secrets
import threading
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Protocol

from pydantic import Field, ValidationError

from touchstone.core.answers import Value
from touchstone.core.conventions.branches import LEASE_BRANCH
from touchstone.core.errors import Postponed, TouchstoneError
from touchstone.core.slots import Slot, still_waits
from touchstone.ports.coordination import RanElsewhere, Taken
from touchstone.ports.forge import Forge
from touchstone.system import clock
from touchstone.system.mirror import Mirror, RefUpdate

log = logging.getLogger(__name__)
LEASE_REF = "refs/touchstone/lease"
TERM = timedelta(minutes=10)
RENEWAL_SECONDS = 120.0
_RELEASE_SECONDS = 8


class FinishedSlot(Value):
    slot: Slot
    runner: str


class LeaseRecord(Value):
    holder: str | None = None
    expires: datetime | None = None
    finished: dict[str, FinishedSlot] = Field(default_factory=dict)
    # Pushing the commit that is already there always succeeds, so every record must differ.
    nonce: str = ""


class Commits(Protocol):
    """Makes the lease's commits as the repository's settings ask."""

    @property
    def branch(self) -> str: ...

    def bare(self, tree: str, record: str) -> str: ...

    def subject(self) -> str: ...

    def conventional(self, tree: str, parent: str | None, message: str) -> str: ...


class Lease:
    def __init__(
        self, forge: Forge, mirror: Mirror, runner: str, loop: str, slot: Slot | None, commits: Commits
    ) -> None:
        self._commits, self._ref = commits, LEASE_REF
        self._subject: str | None = None
        self._forge, self._mirror, self._runner = forge, mirror, runner
        self._loop, self._slot = loop, slot
        self._commit: str | None = None
        self._record = LeaseRecord()
        self._writing = threading.Lock()
        self._released = threading.Event()

    def acquire(self, *, publishing: bool) -> None:
        """Take the lease. One that this runner left behind is taken at once, as it holds the state folder's lock."""
        try:
            self._take(publishing)
        except TouchstoneError as error:
            if error.code != "push-rejected":
                raise
            self._take_after_rejection(publishing)
        threading.Thread(target=self._keep_renewing, daemon=True).start()

    def _take_after_rejection(self, publishing: bool) -> None:
        self._subject = self._commits.subject()
        try:
            return self._take(publishing)
        except TouchstoneError as error:
            if error.code != "push-rejected":
                raise
        known = self._lease_branches()
        branch = min(known, default=self._commits.branch)
        self._ref = f"refs/heads/{branch}"
        try:
            self._take(publishing)
        except TouchstoneError as error:
            if error.code != "push-rejected" or publishing:
                raise
            fix = f"correct git.branch_prefix, git.sign, git.sign_off or git.subject_template, or allow {LEASE_REF}"
            message = f"the forge takes the lease neither as a ref nor as a branch ({error}); {fix}"
            raise TouchstoneError("push-not-allowed", message) from None
        # Two hosts with different prefixes can each make one at the same moment.
        if not known and self._lease_branches() != [branch]:
            self._record = LeaseRecord()
            self._mirror.delete_branch(self._forge.remote(), branch, str(self._commit))
            raise Taken("lease-held", "another host is working on this repository")
        return None

    def _lease_branches(self) -> list[str]:
        """A person's branch may have such a name too, but it has files."""
        remote = self._forge.remote()
        named = filter(LEASE_BRANCH.search, self._mirror.remote_branches(remote))
        tips = {name: self._mirror.fetch(remote, f"refs/heads/{name}", LEASE_REF) for name in named}
        return [name for name, tip in tips.items() if tip and not self._mirror.files(tip)]

    def _take(self, publishing: bool) -> None:
        self._read()
        if not publishing and self._finisher():
            raise RanElsewhere("already-ran", "this period's run has already been made, by this host or another")
        holder, expires = self._record.holder, self._record.expires
        busy = holder not in (None, self._runner) and expires is not None and still_waits(expires, clock.now())
        if busy or not self._swap(self._held()):
            raise Taken("lease-held", "another host is working on this repository")

    def check(self) -> None:
        if self._record.holder != self._runner:
            raise Postponed("lease-lost", "another host took over while this one was stalled")

    def push(self, branch: RefUpdate) -> bool:
        """Push a branch and mark the slot finished, both or neither. False if the branch has been taken."""
        if self._finisher() not in (None, self._runner):
            raise RanElsewhere("already-ran", "another host made this period's run, so this change is dropped")
        with self._writing:
            return self._update(self._held(finished=True), branch) or self._update(self._held(finished=True), branch)

    def release(self, *, finished: bool) -> None:
        self._released.set()
        self._mirror = Mirror(self._mirror.folder, _RELEASE_SECONDS)
        if self._record.holder != self._runner or not self._writing.acquire(timeout=_RELEASE_SECONDS):
            return
        try:
            self._update(self._held(finished=finished).model_copy(update={"holder": None, "expires": None}))
        except TouchstoneError as error:
            log.info("the lease was not released, and will expire by itself: %s", error)
        finally:
            self._writing.release()

    def _keep_renewing(self) -> None:
        while not self._released.wait(RENEWAL_SECONDS) and self._record.holder == self._runner:
            try:
                with self._writing:
                    self._update(self._held())
            except TouchstoneError as error:
                log.info("the lease was not renewed: %s", error)

    def _finisher(self) -> str | None:
        last = self._record.finished.get(self._loop)
        return last.runner if last and self._slot and last.slot.covers(self._slot, clock.now()) else None

    def _held(self, *, finished: bool = False) -> LeaseRecord:
        slots = dict(self._record.finished)
        if finished and self._slot and not self._finisher():
            slots[self._loop] = FinishedSlot(slot=self._slot.finished(), runner=self._runner)
        return LeaseRecord(holder=self._runner, expires=clock.now() + TERM, finished=slots, nonce=secrets.token_hex(8))

    def _update(self, record: LeaseRecord, *others: RefUpdate) -> bool:
        """Write the lease. If the swap fails, read it again: an earlier write of ours may have taken effect unseen."""
        self.check()
        if self._swap(record, *others):
            return True
        self._read()
        self.check()
        return False

    def _swap(self, record: LeaseRecord, *others: RefUpdate) -> bool:
        empty = self._mirror.tree_with_files(None, {})
        if self._subject is None:
            commit = self._commits.bare(empty, record.model_dump_json())
        else:
            # The forge may refuse a force push to a branch, so there each commit follows the last.
            parent = None if self._ref == LEASE_REF else self._commit
            commit = self._commits.conventional(empty, parent, f"{self._subject}\n\n{record.model_dump_json()}\n")
        swapped = self._mirror.push(self._forge.remote(), [RefUpdate(self._ref, commit, self._commit), *others])
        if swapped:
            self._commit, self._record = commit, record
        return swapped

    def _read(self) -> None:
        self._commit = self._mirror.fetch(self._forge.remote(), self._ref, LEASE_REF)
        lines = self._mirror.message(self._commit).splitlines() if self._commit else ["{}"]
        try:
            self._record = LeaseRecord.model_validate_json(next((line for line in lines if line.startswith("{")), ""))
        except ValidationError:
            if self._ref != LEASE_REF and self._mirror.files(str(self._commit)):
                cause = f"{self._ref} is someone's work, and the lease needs that name"
                raise TouchstoneError("branch-in-the-way", f"{cause}; rename it, or set git.branch_prefix") from None
            message = f"{self._ref} on the forge is not a lease; delete it with `git push origin :{self._ref}`"
            raise TouchstoneError("lease-damaged", message) from None


class LeaseOnDemand:
    """A lease that is made when it is acquired, as a run that writes nothing may have no forge token."""

    def __init__(self, make: Callable[[], Lease]) -> None:
        self._make = make
        self._lease: Lease | None = None

    def acquire(self, *, publishing: bool) -> None:
        if self._lease is None:
            self._lease = self._make()
            self._lease.acquire(publishing=publishing)

    def check(self) -> None:
        if self._lease:
            self._lease.check()

    def push(self, branch: RefUpdate) -> bool:
        assert self._lease
        return self._lease.push(branch)

    def release(self, *, finished: bool) -> None:
        if self._lease:
            self._lease.release(finished=finished)
