"""Issues on the local forge. Issue 7 is the history of the git notes in `refs/notes/issues/7`.

The first note holds the title and the body. A note's last paragraph may hold fields, such as `label: fix`.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from touchstone.forges.local import notes
from touchstone.forges.local.schema import OUR_NAME, ProposalStore
from touchstone.ports.forge import Comment, Issue, Labelling, OwnIssue
from touchstone.system.git import Git

# People choose their issues' numbers, from 1.
_OUR_NUMBER = 0
_FIELD = re.compile(r"(label|unlabel|state):[ \t]*(\S.*)", re.IGNORECASE)
_NEW_TEXT = "title:"


class LocalIssues:
    _repository: Path
    _git: Git
    _store: ProposalStore

    def labelled_issues(self, label: str) -> list[int]:
        names = self._git.text("for-each-ref", "--format=%(refname:lstrip=3)", "refs/notes/issues").split()
        found = (self.issue(number, label) for number in sorted({int(name) for name in names if name.isdecimal()}))
        return [issue.number for issue in found if issue and issue.is_open and issue.labelling]

    def issue(self, number: int, label: str) -> Issue | None:
        if not (history := self._history(number)):
            return None
        text, is_open, labelling = "", True, None
        for index, note in enumerate(history):
            words, fields = _split(note.text)
            if replaces := words.lower().startswith(_NEW_TEXT):
                words = words[len(_NEW_TEXT) :].strip()
            if replaces or index == 0:
                text, labelling = words, labelling and labelling._replace(text_stands=False)
            for name, value in fields:
                if name == "state":
                    is_open = value.lower() == "open"
                elif value == label:
                    # Only someone with write access can write a note.
                    labelling = Labelling(note.edit, note.author, note.at, True, True) if name == "label" else None
        title, _, body = text.partition("\n")
        url = f"{self._repository.as_uri()}#issues/{number}"
        return Issue(number, url, title, body.strip(), is_open, False, labelling, shares_numbers=False)

    def issue_comments(self, number: int) -> list[Comment]:
        return [
            Comment(f"note-{note.edit}", "comment", note.text, note.author, note.author == OUR_NAME, True, note.at)
            for note in self._history(number)[1:]
        ]

    def comment_on_issue(self, number: int, body: str) -> None:
        self._write(number, body, "append")

    def own_issue(self, number: int) -> OwnIssue | None:
        history, issue = self._history(number), self.issue(number, "")
        return OwnIssue(number, issue.body, issue.is_open) if issue and history[0].author == OUR_NAME else None

    def own_issues(self, is_open: bool) -> Iterator[OwnIssue]:
        if (issue := self.own_issue(_OUR_NUMBER)) and issue.is_open == is_open:
            yield issue

    def open_issue(self, title: str, body: str) -> int:
        """Touchstone has only one issue here, so this replaces any earlier one."""
        self._write(_OUR_NUMBER, f"{_NEW_TEXT} {title}\n\n{body}\n\nstate: open", "add", "--force")
        return _OUR_NUMBER

    def edit_issue(self, number: int, body: str, *, is_open: bool) -> None:
        issue, state = self.issue(number, ""), "open" if is_open else "closed"
        assert issue
        self._write(number, f"{_NEW_TEXT} {issue.title}\n\n{body}\n\nstate: {state}", "add", "--force")

    def _history(self, number: int) -> list[notes.Note]:
        return list(notes.read(self._git, f"issues/{number}"))

    def _write(self, number: int, text: str, *how: str) -> None:
        with self._store.locked():
            commit = next((note.commit for note in self._history(number)), "HEAD")
            arguments = ("notes", "--ref", f"issues/{number}", *how, "--file", "-", commit)
            notes.as_touchstone(self._git).text(*arguments, stdin=text.encode())


def _split(note: str) -> tuple[str, list[tuple[str, str]]]:
    """The note's words, and the fields in its last paragraph."""
    words, _, last = note.rpartition("\n\n")
    found = [_FIELD.fullmatch(row.strip()) for row in last.splitlines()]
    if not all(found):
        return note, []
    return words, [(field[1].lower(), field[2]) for field in found if field]
