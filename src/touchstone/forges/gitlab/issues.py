"""Issues on GitLab, which are numbered apart from merge requests."""

import re
from collections.abc import Iterator
from itertools import islice

from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api
from touchstone.forges.gitlab import schema, text
from touchstone.forges.gitlab.notes import GitLabNotes
from touchstone.ports.forge import Issue, Labelling, OwnIssue

_EDIT = re.compile(r"changed (?:the description|title)|marked the (?:checklist item|task)")
_ISSUES_FIX = "turn on the project's issues, and give the token the scope api and the Developer role"


class GitLabIssues(GitLabNotes):
    def labelled_issues(self, label: str) -> list[int]:
        """Without confidential ones, since more people can read a merge request."""
        found = self._issues.each(schema.Issue, "/issues", state="opened", labels=label)
        return sorted({issue.iid for issue in found if label in issue.labels and not issue.confidential})

    def issue(self, number: int, label: str) -> Issue | None:
        found = self._issues.find(schema.Issue, f"/issues/{number}")
        if found is None or found.confidential:
            return None
        return Issue(
            number=number,
            url=found.web_url,
            title=found.title,
            body=found.description or "",
            is_open=found.state == "opened",
            assigned=bool(found.assignees),
            labelling=self._labelling(found, label) if label in found.labels else None,
            shares_numbers=False,
        )

    def own_issue(self, number: int) -> OwnIssue | None:
        found = self._issues.find(schema.Issue, f"/issues/{number}")
        return self._as_own(found) if found else None

    def own_issues(self, is_open: bool) -> Iterator[OwnIssue]:
        state, author = "opened" if is_open else "closed", str(self._user.id)
        listed = self._issues.each(
            schema.Issue, "/issues", state=state, author_id=author, order_by="created_at", sort="desc"
        )
        return filter(None, map(self._as_own, islice(listed, hosted.MOST_OWN_ISSUES)))

    def open_issue(self, title: str, body: str) -> int:
        fields = {"title": text.write_title(title), "description": text.write_body(body)}
        return self._issues.post(schema.Issue, "/issues", fields)[0].iid

    def edit_issue(self, number: int, body: str, *, is_open: bool) -> None:
        fields = {"description": text.write_body(body), "state_event": "reopen" if is_open else "close"}
        self._issues.put(f"/issues/{number}", fields)

    @property
    def _issues(self) -> Api:
        return self._api.with_fix(403, _ISSUES_FIX)

    def _as_own(self, issue: schema.Issue) -> OwnIssue | None:
        if issue.author.id != self._user.id or issue.moved_to_id is not None:
            return None
        return OwnIssue(issue.iid, text.read_body(issue.description), issue.state == "opened")

    def _labelling(self, issue: schema.Issue, label: str) -> Labelling | None:
        path = f"/issues/{issue.iid}"
        events = self._issues.each(schema.LabelEvent, f"{path}/resource_label_events")
        changes = [event for event in events if event.label and event.label.name == label]
        last = max(changes, key=lambda event: event.id, default=None)
        if last is None or last.action != "add" or last.user is None:
            return None
        edits = (note for note in self._notes(path) if note.system and _EDIT.search(note.body))
        edited = any(note.created_at >= last.created_at for note in edits)
        # Fetched again, in case the text was edited and then labelled after we first read it.
        again = self._issues.get(schema.Issue, path)
        unchanged = not edited and (again.title, again.description) == (issue.title, issue.description)
        return Labelling(str(last.id), last.user.username, last.created_at, self._is_maintainer(last.user), unchanged)
