"""Issues on Gitea."""

from touchstone.forges.common.hosted_forge import HostedForge
from touchstone.forges.common.schema import Label
from touchstone.forges.gitea import schema
from touchstone.ports.forge import Issue, Labelling

_LABEL_ADDED = "1"


class GiteaIssues(HostedForge):
    def labelled_issues(self, label: str) -> list[int]:
        """Gitea's own filter ignores an unknown label, and misses an organization's label whose name is reused."""
        found = self._api.each(schema.Issue, "/issues", state="open", type="issues")
        return sorted({issue.number for issue in found if issue.carries(label)})

    def issue(self, number: int, label: str) -> Issue | None:
        found = self._api.find(schema.Issue, f"/issues/{number}")
        if found is None or found.pull_request is not None:
            return None
        labelling = self._labelling(found, label) if found.carries(label) else None
        return Issue(
            number=number,
            url=found.html_url,
            title=found.title,
            body=found.body or "",
            is_open=found.state == "open",
            assigned=bool(found.assignees),
            labelling=labelling,
        )

    def _opened_by(self, login: str) -> dict[str, str]:
        return {"created_by": login, "type": "issues"}

    def _labelling(self, issue: schema.Issue, label: str) -> Labelling | None:
        events = sorted(
            self._api.numbered(schema.Event, f"/issues/{issue.number}/timeline"), key=lambda event: event.id
        )
        changes = [event for event in events if event.type == "label" and event.label == Label(name=label)]
        if not changes or (last := changes[-1]).body != _LABEL_ADDED or last.user is None:
            return None
        # Fetched again, in case the text was edited and then labelled after we first read it.
        again = self._api.get(schema.Issue, f"/issues/{issue.number}")
        retitled = any(event.type == "change_title" and event.id > last.id for event in events)
        # Gitea does not tell when a body was edited: only when anything last happened to the issue.
        body_unchanged = again.updated_at <= last.created_at
        unchanged = body_unchanged and not retitled and (again.title, again.body) == (issue.title, issue.body)
        return Labelling(str(last.id), last.user.login, last.created_at, self._may_write(last.user.login), unchanged)
