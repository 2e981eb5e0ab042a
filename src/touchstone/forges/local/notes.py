"""What people tell the local forge in git notes: remarks on a proposal, and the results of checks."""

from collections.abc import Iterator
from datetime import UTC, datetime

from touchstone.forges.local.schema import OUR_NAME, Proposal
from touchstone.ports.forge import MOST_DETAIL, Check, CheckState, Comment
from touchstone.system.git import Git

_CHECK_STATES: dict[str, CheckState] = {"success": "success", "failure": "failure", "pending": "pending"}
_ASKS_FOR_CHANGES = "changes:"


def checks(git: Git, revision: str) -> list[Check]:
    """A row is `STATE NAME`, and the rows under it that start with `>` are its detail."""
    found: dict[str, tuple[CheckState, list[str]]] = {}
    detail: list[str] = []
    for row in (git.optional("notes", "--ref", "refs/notes/checks", "show", revision) or "").splitlines():
        state, _, name = row.strip().partition(" ")
        if state.startswith(">"):
            detail.append(row.lstrip().removeprefix(">").removeprefix(" "))
        elif name:
            detail = []
            found[name.strip()] = _CHECK_STATES.get(state.lower(), "failure"), detail
    return [
        Check(name, state, "\n".join(rows)[-MOST_DETAIL:] if state == "failure" else "")
        for name, (state, rows) in found.items()
    ]


def comments(git: Git, proposal: Proposal) -> list[Comment]:
    placed = [((place, 1), remark) for place, remark in enumerate(noted(git, proposal.number))]
    for index, comment in enumerate(proposal.comments, 1):
        remark = Comment(f"comment-{index}", "comment", comment.body, OUR_NAME, ours=True, trusted=True, at=comment.at)
        placed.append(((comment.notes_before, 0), remark))
    return [remark for _, remark in sorted(placed, key=lambda pair: pair[0])]


def noted(git: Git, number: int) -> list[Comment]:
    """One for each edit of the proposal's notes, oldest first. Only those who may write can make one."""
    history = git.optional("log", "--reverse", "--format=%H %at %an", f"refs/notes/proposals/{number}", "--")
    found = []
    for row in (history or "").splitlines():
        edit, seconds, author = row.split(" ", 2)
        at = datetime.fromtimestamp(int(seconds), UTC)
        for commit, text in _additions(git, edit):
            asks = text.lower().startswith(_ASKS_FOR_CHANGES)
            remark = Comment(
                id=f"note-{edit}",
                kind="changes_requested" if asks else "comment",
                body=text[len(_ASKS_FOR_CHANGES) :].strip() if asks else text,
                author=author,
                ours=False,
                trusted=True,
                at=at,
                commit=commit if asks else None,
            )
            found.append(remark)
    return found


def last_edits(git: Git) -> dict[str, int]:
    """The number of each proposal that has notes, by a word that changes with them."""
    rows = git.text("for-each-ref", "--format=%(refname:lstrip=3):%(objectname:short=12)", "refs/notes/proposals")
    return {row: int(number) for row in rows.split() if (number := row.split(":")[0]).isdecimal()}


def _additions(git: Git, edit: str) -> Iterator[tuple[str, str]]:
    """The commit that an edit noted, and the text that it added."""
    for row in git.text("diff-tree", "-r", "-M", "--root", "--no-commit-id", "--diff-filter=AM", edit).splitlines():
        _, _, old, new, _, path = row.split()
        before, after = (git.optional("cat-file", "blob", blob) or "" for blob in (old, new))
        yield path.replace("/", ""), after.removeprefix(before + "\n").strip()
