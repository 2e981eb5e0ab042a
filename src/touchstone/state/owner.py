"""Records which repository a state folder belongs to, so that the folder is found after a rename."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

from pydantic import BaseModel, ValidationError

from touchstone.core.errors import TouchstoneError
from touchstone.core.reporting.report import REPORT_FILE
from touchstone.system import folders
from touchstone.system.git import committed_slugs, first_commit
from touchstone.system.mirror import Mirror

OWNER_FILE = "owner.json"


class Owner(BaseModel):
    """`checkout` is a URI, as a path need not be text. Only default folders record it and `first_commit`."""

    repository: str
    checkout: str | None = None
    first_commit: str | None = None


def owner_of(folder: Path) -> Owner | None:
    """None if the folder has never had a database. One from 0.1.0 names its repository only in its report."""
    for name in (OWNER_FILE, REPORT_FILE):
        with suppress(OSError, ValidationError):
            return Owner.model_validate_json((folder / name).read_bytes())
    return None


def record_owner(folder: Path, repository: str, checkout: Path | None) -> None:
    file, uri = folder / OWNER_FILE, checkout.as_uri() if checkout else None
    known = owner_of(folder) if file.exists() else None
    if not known or (known.repository, known.checkout) != (repository, uri):
        owner = Owner(repository=repository, checkout=uri, first_commit=first_commit(checkout) if checkout else None)
        folders.write_privately(file, owner.model_dump_json().encode())


def refuse_if_renamed(folder: Path, repository: str, checkout: Path) -> None:
    """Before `folder` is made. Only a person can tell a rename from a fork, whose pull requests are its own."""
    if earlier := list(_earlier_folders(folder.parent, checkout)):
        new = shlex.quote(str(folder))
        moves = " or ".join(f"`mv {shlex.quote(str(old))} {new}` if it was {name}" for old, name in earlier)
        message = (
            f"{repository} has no state yet, but it may have been renamed or moved. To keep its pauses, spending and "
            f"history, run {moves}. If it is another repository, such as a fork, run `mkdir {new}`"
        )
        raise TouchstoneError("state-elsewhere", message)


def _earlier_folders(parent: Path, checkout: Path) -> Iterator[tuple[Path, str]]:
    start, slugs = cache(lambda: first_commit(checkout)), cache(lambda: committed_slugs(checkout))
    for folder in sorted(parent.glob("*-*")):
        if (owner := owner_of(folder)) is None:
            continue
        if owner.repository.lower() in slugs() or (
            not _has_another_checkout(owner, checkout) and _starts_at(start(), owner, folder)
        ):
            yield folder, owner.repository


def _has_another_checkout(owner: Owner, checkout: Path) -> bool:
    theirs = Path(os.fsdecode(unquote_to_bytes(urlsplit(owner.checkout).path))) if owner.checkout else None
    return theirs is not None and theirs.exists() and not theirs.samefile(checkout)


def _starts_at(commit: str | None, owner: Owner, folder: Path) -> bool:
    # A shallow checkout starts later than the history does, so the mirror is asked too.
    return commit is not None and (
        commit == owner.first_commit or Mirror(folder / "mirror.git").resolve(commit) is not None
    )
