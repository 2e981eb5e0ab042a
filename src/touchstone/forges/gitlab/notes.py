"""Turns GitLab's notes into comments and reviews. Its API has no reviews, only a system note for each verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Literal, NamedTuple

from touchstone.forges.common import comments
from touchstone.forges.gitlab import schema, text
from touchstone.forges.gitlab.project import GitLabProject
from touchstone.ports.forge import Comment, Passage

_VERDICTS: dict[str, Literal["approved", "changes_requested"]] = {
    "approved this merge request": "approved",
    "requested changes": "changes_requested",
}
_SENT_TOGETHER = timedelta(seconds=10)


class _Said(NamedTuple):
    """A note by itself, or a verdict with the notes that came with it."""

    note: schema.Note
    notes: Sequence[schema.Note]


class GitLabNotes(GitLabProject):
    def comments(self, number: int) -> list[Comment]:
        path = f"/merge_requests/{number}"
        thread = _with_reviews(self._notes(path))
        if any(said.note.system for said in thread):
            return self._with_mentions(list(self._standing(path, thread)))
        return self._with_mentions(list(map(self._comment, thread)))

    def comment(self, number: int, body: str) -> None:
        self._add_note(f"/merge_requests/{number}", body)

    def issue_comments(self, number: int) -> list[Comment]:
        written = (note for note in self._notes(f"/issues/{number}") if not note.system)
        return self._with_mentions([self._comment(_Said(note, [note])) for note in written])

    def comment_on_issue(self, number: int, body: str) -> None:
        self._add_note(f"/issues/{number}", body)

    def _add_note(self, path: str, body: str) -> None:
        self._api.post(schema.Identified, f"{path}/notes", {"body": text.write_body(body)})

    def _notes(self, path: str) -> list[schema.Note]:
        """Without internal notes, whose words a model could repeat where more people can read them."""
        listed = self._api.each(schema.Note, f"{path}/notes", order_by="created_at", sort="asc")
        return [note for note in listed if not (note.internal or note.confidential)]

    def _standing(self, path: str, thread: Sequence[_Said]) -> Iterator[Comment]:
        """A request for changes is dismissed by removing its reviewer. A revoked approval is only a comment."""
        reviewers = {user.id for user in self._api.get(schema.MergeRequest, path).reviewers or ()}
        approvers = {each.user.id for each in self._api.get(schema.Approvals, f"{path}/approvals").approved_by or ()}
        versions = sorted(self._api.each(schema.Version, f"{path}/versions"), key=lambda version: version.created_at)
        for said in thread:
            note, comment = said.note, self._comment(said)
            kind = _VERDICTS[note.body] if note.system else None
            if kind and note.author.id in (approvers if kind == "approved" else reviewers):
                seen = [version.head_commit_sha for version in versions if version.created_at <= note.created_at]
                yield replace(comment, kind=kind, commit=seen[-1] if seen else None)
            elif kind != "changes_requested" and comment.body:
                yield comment

    def _comment(self, said: _Said) -> Comment:
        note, ours = said.note, said.note.author.id == self._user.id
        name = f"{'review' if note.system else 'comment'}-{note.id}"
        comment = comments.of_passages(name, note.author.username, note.created_at, list(map(_passage, said.notes)))
        return replace(comment, ours=ours, trusted=ours or self._is_maintainer(note.author))

    def _with_mentions(self, found: list[Comment]) -> list[Comment]:
        owner = self._project.path_with_namespace.rpartition("/")[0]
        return comments.with_mentions(found, self._user.username, owner=owner)


def _with_reviews(notes: Sequence[schema.Note]) -> list[_Said]:
    """Submitting a review writes its notes on lines, then its summary, then its verdict."""
    thread: list[_Said] = []
    for note in notes:
        if not note.system:
            thread.append(_Said(note, [note]))
        elif note.body in _VERDICTS:
            summary = [thread.pop().note] if _came_with(note, thread, on_a_line=False) else []
            on_lines = []
            while _came_with(note, thread, on_a_line=True):
                on_lines.append(thread.pop().note)
            thread.append(_Said(note, [*summary, *reversed(on_lines)]))
    return thread


def _came_with(verdict: schema.Note, thread: Sequence[_Said], *, on_a_line: bool) -> bool:
    if not thread or (last := thread[-1].note).system or last.author.id != verdict.author.id:
        return False
    return (last.position is not None) == on_a_line and verdict.created_at - last.created_at <= _SENT_TOGETHER


def _passage(note: schema.Note) -> Passage:
    if (place := note.position) is None:
        return Passage(text.read_body(note.body))
    first = place.first_line if place.new_line and place.first_line != place.new_line else None
    commit = place.head_sha if place.new_line else None
    return Passage(note.body, place.new_path, place.new_line or place.old_line, first, commit=commit)
