"""Reads the lease on a forge, to tell whether another host is in a run, and deletes it."""

from typing import NamedTuple

from pydantic import ValidationError

from touchstone.coordination.git_lease import LEASE_REF, LeaseRecord
from touchstone.core.conventions.branches import LEASE_BRANCH
from touchstone.core.slots import still_waits
from touchstone.deploy.housekeeping.branches import Repo
from touchstone.state.folder import Busy
from touchstone.system import clock
from touchstone.system.mirror import RefUpdate


class Stored(NamedTuple):
    ref: str
    commit: str
    record: LeaseRecord


def idle_leases(repo: Repo, runner: str | None) -> list[Stored]:
    """The lease's ref, and any branch that is used in its place. Raises `Busy` if another runner holds one."""
    refs = [LEASE_REF, *(f"refs/heads/{name}" for name in repo.heads if LEASE_BRANCH.search(name))]
    return [found for ref in refs if (found := _idle(repo, ref, runner))]


def delete(repo: Repo, ref: str, runner: str | None) -> None:
    found = _idle(repo, ref, runner)
    if found is None or repo.mirror.push(repo.forge.remote(), [RefUpdate(ref, "", found.commit)]):
        return
    if repo.mirror.remote_commit(repo.forge.remote(), ref):
        raise Busy("lease-held", "another host has just taken the lease; stop Touchstone there first")


def _idle(repo: Repo, ref: str, runner: str | None) -> Stored | None:
    commit = repo.mirror.fetch(repo.forge.remote(), ref, "refs/touchstone/seen-lease")
    if commit is None or repo.mirror.files(commit):
        return None
    lines = repo.mirror.message(commit).splitlines()
    try:
        record = LeaseRecord.model_validate_json(next((line for line in lines if line.startswith("{")), ""))
    except ValidationError:
        return Stored(ref, commit, LeaseRecord()) if ref == LEASE_REF else None
    if record.holder not in (None, runner) and record.expires and still_waits(record.expires, clock.now()):
        message = f"a run elsewhere holds the lease until {record.expires:%H:%M} UTC; wait for it to end"
        raise Busy("lease-held", message)
    return Stored(ref, commit, record)
