"""Reads people's comments on a proposal from git notes, and merges a proposal without a work tree."""

import os
import re

from touchstone.core.errors import TouchstoneError
from touchstone.forges.common.mentions import mentions
from touchstone.forges.local import notes
from touchstone.forges.local.schema import OUR_NAME, Proposal
from touchstone.ports.forge import Comment, Passage
from touchstone.system.git import Git, complaint

_ASKS_FOR_CHANGES = "changes:"
_ON_A_LINE = re.compile(r"([^\s:]+):([0-9]{1,9}): +(.+)", re.DOTALL)


def comments(git: Git, proposal: Proposal) -> list[Comment]:
    placed = [((place, 1), comment) for place, comment in enumerate(note_comments(git, proposal.number))]
    for index, stored in enumerate(proposal.comments, 1):
        comment = Comment(f"comment-{index}", "comment", stored.body, OUR_NAME, ours=True, trusted=True, at=stored.at)
        placed.append(((stored.notes_before, 0), comment))
    return [comment for _, comment in sorted(placed, key=lambda pair: pair[0])]


def note_comments(git: Git, number: int) -> list[Comment]:
    """A comment for each edit of the proposal's notes, oldest first. All are trusted: a note takes write access."""
    return [_comment(note) for note in notes.read(git, f"proposals/{number}")]


def _comment(note: notes.Note) -> Comment:
    asks = note.text.lower().startswith(_ASKS_FOR_CHANGES)
    body = note.text[len(_ASKS_FOR_CHANGES) :].strip() if asks else note.text
    place = _ON_A_LINE.fullmatch(body)
    return Comment(
        id=f"note-{note.edit}",
        kind="changes_requested" if asks else "comment",
        body=body,
        author=note.author,
        ours=False,
        trusted=True,
        at=note.at,
        commit=note.commit if asks else None,
        parts=(Passage(place[3], place[1], int(place[2]), commit=note.commit),) if place else (),
        mentions_us=mentions(place[3] if place else body, OUR_NAME),
    )


def last_edits(git: Git) -> dict[str, int]:
    """Maps `NUMBER:COMMIT`, which changes with each new note, to the number of each proposal that has notes."""
    rows = git.text("for-each-ref", "--format=%(refname:lstrip=3):%(objectname:short=12)", "refs/notes/proposals")
    return {row: int(number) for row in rows.split() if (number := row.split(":")[0]).isdecimal()}


def merge(git: Git, proposal: Proposal, strategy: str, message: str) -> None:
    git = notes.as_touchstone(git)
    base, head = git.text("rev-parse", f"refs/heads/{proposal.base}"), proposal.head
    if strategy == "merge":
        text = f"Merge proposal {proposal.number}: {proposal.title}\n".encode()
        result = git.text("commit-tree", _merged_tree(git, base, head), "-p", base, "-p", head, stdin=text)
    elif strategy == "squash":
        text = os.fsencode(message) or git.raw("log", "--reverse", "--format=%B", f"{base}..{head}")
        first = git.text("rev-list", "--first-parent", f"{base}..{head}").split()[-1]
        result = _commit_as_author_of(git, first, _merged_tree(git, base, head), base, text.rstrip() + b"\n")
    elif strategy == "fast-forward":
        result = head
    else:
        result = _rebased(git, base, head)
    # A push, so that the repository's hooks can refuse it and a base that has moved is not overwritten.
    pushed = git.attempt("push", "--quiet", ".", f"{result}:refs/heads/{proposal.base}")
    if not pushed.ok:
        raise TouchstoneError("merge-refused", complaint(pushed))


def _rebased(git: Git, base: str, head: str) -> str:
    if git.text("rev-list", "--merges", f"{base}..{head}"):
        raise TouchstoneError("merge-refused", "the branch holds a merge, so it cannot be rebased")
    tip = base
    for commit in git.text("rev-list", "--reverse", f"{base}..{head}").split():
        # The tip's files on the commit's own parent, so that a merge takes that one commit's change.
        sibling = git.text("commit-tree", f"{tip}^{{tree}}", "-p", f"{commit}^", "-m", "sibling")
        message = git.raw("log", "-1", "--format=format:%B", commit)
        tip = _commit_as_author_of(git, commit, _merged_tree(git, sibling, commit), tip, message)
    return tip


def _merged_tree(git: Git, base: str, head: str) -> str:
    done = git.attempt("merge-tree", "--write-tree", base, head)
    if not done.ok:
        reason = complaint(done) if done.stderr else "the branch conflicts with its base"
        raise TouchstoneError("merge-refused", reason)
    return done.stdout.decode().strip()


def _commit_as_author_of(git: Git, original: str, tree: str, parent: str, message: bytes) -> str:
    name, address, date = git.text("log", "-1", "--format=%an%x00%ae%x00%aI", original).split("\0")
    author = git.with_variables(GIT_AUTHOR_NAME=name, GIT_AUTHOR_EMAIL=address, GIT_AUTHOR_DATE=date)
    return author.text("commit-tree", tree, "-p", parent, stdin=message)
