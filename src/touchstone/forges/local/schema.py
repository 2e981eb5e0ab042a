"""The local forge's proposals: one JSON file each, inside the bare repository."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ValidationError

from touchstone.core.errors import TouchstoneError
from touchstone.system import folders

OUR_NAME = "touchstone"


class StoredComment(BaseModel, frozen=True):
    """A comment of ours. `notes_before` orders it among people's notes, which git dates only to the second."""

    body: str
    at: AwareDatetime
    notes_before: int


class Proposal(BaseModel, frozen=True):
    number: int
    state: Literal["open", "closed", "merged"] = "open"
    branch: str
    base: str
    head: str
    title: str
    body: str
    draft: bool
    opened_at: AwareDatetime
    labels: tuple[str, ...] = ()
    reviewers: tuple[str, ...] = ()
    assignees: tuple[str, ...] = ()
    comments: tuple[StoredComment, ...] = ()
    author: str = OUR_NAME
    ended_at: AwareDatetime | None = None
    """When it was first seen to be merged or closed, as git does not record when a push was made."""


class ProposalStore:
    def __init__(self, repository: Path) -> None:
        self._repository = repository
        self._folder = repository / "touchstone" / "proposals"

    def path(self, number: int) -> Path:
        return self._folder / f"{number}.json"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold this around every write, and every read that may lead to one."""
        try:
            with folders.locked(self._repository):
                try:
                    yield
                finally:
                    _return_to_owner(self._repository)
        except OSError as error:
            message = f"cannot keep proposals in {self._repository} ({error}); make it writable"
            raise TouchstoneError("forge-denied", message) from error

    def read(self) -> list[Proposal]:
        """Newest first."""
        proposals = [_parse(path) for path in self._folder.glob("[0-9]*.json")]
        return sorted(proposals, key=lambda proposal: -proposal.number)

    def read_one(self, number: int) -> Proposal:
        if not self.path(number).exists():
            raise TouchstoneError("forge-denied", f"{self._repository} has no proposal {number}")
        return _parse(self.path(number))

    def write(self, proposal: Proposal) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        unfinished = self._folder / "unfinished"
        unfinished.unlink(missing_ok=True)
        with unfinished.open("x", encoding="utf-8") as file:
            file.write(proposal.model_dump_json(indent=2) + "\n")
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(self.path(proposal.number))


def _parse(path: Path) -> Proposal:
    try:
        proposal = Proposal.model_validate_json(path.read_bytes())
    except ValidationError as error:
        message = f"this proposal is damaged ({error.errors()[0]['msg']}); repair or delete the file"
        raise TouchstoneError("proposal-damaged", message, path=str(path)) from None
    if proposal.state == "open" or proposal.ended_at:
        return proposal
    return proposal.model_copy(update={"ended_at": datetime.fromtimestamp(int(path.stat().st_mtime), UTC)})


def _return_to_owner(repository: Path) -> None:
    """Gives the files that root wrote, git's included, to the repository's owner, who would be locked out."""
    owner = repository.stat()
    if os.geteuid() != 0 or owner.st_uid == 0:
        return
    for _, subfolders, files, parent in os.fwalk(repository):
        for name in subfolders + files:
            try:
                if os.stat(name, dir_fd=parent, follow_symlinks=False).st_uid == 0:
                    os.chown(name, owner.st_uid, owner.st_gid, dir_fd=parent, follow_symlinks=False)
            except FileNotFoundError:
                continue  # Git's temporary files come and go.
