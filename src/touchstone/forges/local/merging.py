"""Merges in a bare repository, where there is no work tree."""

import os

from touchstone.core.errors import TouchstoneError
from touchstone.forges.local.schema import OUR_NAME, Proposal
from touchstone.system.git import Git, complaint

_ADDRESS = f"{OUR_NAME}@localhost"


def merge(git: Git, proposal: Proposal, strategy: str, message: str) -> None:
    git = git.with_variables(
        GIT_AUTHOR_NAME=OUR_NAME, GIT_AUTHOR_EMAIL=_ADDRESS, GIT_COMMITTER_NAME=OUR_NAME, GIT_COMMITTER_EMAIL=_ADDRESS
    )
    base, head = git.text("rev-parse", f"refs/heads/{proposal.base}"), proposal.head
    if strategy == "merge":
        words = f"Merge proposal {proposal.number}: {proposal.title}\n".encode()
        result = git.text("commit-tree", _merged_tree(git, base, head), "-p", base, "-p", head, stdin=words)
    elif strategy == "squash":
        words = os.fsencode(message) or git.raw("log", "--reverse", "--format=%B", f"{base}..{head}")
        first = git.text("rev-list", "--first-parent", f"{base}..{head}").split()[-1]
        result = _commit_as_author_of(git, first, _merged_tree(git, base, head), base, words.rstrip() + b"\n")
    elif strategy == "fast-forward":
        result = head
    else:
        result = _rebased(git, base, head)
    # A push, so that the repository's hooks have their say and a base that has moved is kept.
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
