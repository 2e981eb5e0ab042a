"""Reads the history of a ref of git notes, in which people write comments and issues."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from touchstone.forges.local.schema import OUR_NAME
from touchstone.system.git import Git

_ADDRESS = f"{OUR_NAME}@localhost"


class Note(NamedTuple):
    """The `text` that one `edit` of the notes added to the note on `commit`."""

    edit: str
    author: str
    at: datetime
    commit: str
    text: str


def read(git: Git, ref: str) -> Iterator[Note]:
    """Oldest first."""
    history = git.optional("log", "--reverse", "--format=%H %at %an", f"refs/notes/{ref}", "--")
    for row in (history or "").splitlines():
        edit, seconds, author = row.split(" ", 2)
        for commit, text in _additions(git, edit):
            yield Note(edit, author, datetime.fromtimestamp(int(seconds), UTC), commit, text)


def as_touchstone(git: Git) -> Git:
    return git.with_variables(
        GIT_AUTHOR_NAME=OUR_NAME, GIT_AUTHOR_EMAIL=_ADDRESS, GIT_COMMITTER_NAME=OUR_NAME, GIT_COMMITTER_EMAIL=_ADDRESS
    )


def _additions(git: Git, edit: str) -> Iterator[tuple[str, str]]:
    """Each commit whose note this edit changed, and the text that it added."""
    for row in git.text("diff-tree", "-r", "-M", "--root", "--no-commit-id", "--diff-filter=AM", edit).splitlines():
        _, _, old, new, _, path = row.split()
        before, after = (git.optional("cat-file", "blob", blob) or "" for blob in (old, new))
        yield path.replace("/", ""), after.removeprefix(before + "\n").strip()
