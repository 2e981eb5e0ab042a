"""Issues on Gitea."""

from pydantic import AwareDatetime, BaseModel

from touchstone.forges.common.hosted import Account, Label
from touchstone.forges.gitea.pull_requests import GiteaKeeper
from touchstone.ports.forge import Issue, Labelling

_LABEL_ADDED = "1"


class _Issue(BaseModel):
    number: int
    html_url: str
    title: str
    body: str | None
    state: str
    labels: list[Label] | None
    assignees: list[Account] | None
    pull_request: dict[str, object] | None = None
    updated_at: AwareDatetime

    def carries(self, label: str) -> bool:
        return Label(name=label) in (self.labels or ())


class _Event(BaseModel):
    id: int
    type: str
    body: str | None = None
    user: Account | None = None
    label: Label | None = None
    created_at: AwareDatetime


class GiteaIssues(GiteaKeeper):
    def labelled_issues(self, label: str) -> list[int]:
        """Gitea's own filter ignores a name that it lacks, and misses an organization's label that has a namesake."""
        found = self._api.each(_Issue, "/issues", state="open", type="issues")
        return sorted({issue.number for issue in found if issue.carries(label)})

    def issue(self, number: int, label: str) -> Issue | None:
        found = self._api.find(_Issue, f"/issues/{number}")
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

    def _labelling(self, issue: _Issue, label: str) -> Labelling | None:
        events = sorted(self._api.numbered(_Event, f"/issues/{issue.number}/timeline"), key=lambda event: event.id)
        changes = [event for event in events if event.type == "label" and event.label == Label(name=label)]
        if not changes or (last := changes[-1]).body != _LABEL_ADDED or last.user is None:
            return None
        # The text that we hold must not be older than the labelling that vouches for it.
        again = self._api.get(_Issue, f"/issues/{issue.number}")
        retitled = any(event.type == "change_title" and event.id > last.id for event in events)
        # Gitea does not tell when a body was edited: only when anything last happened to the issue.
        body_stands = again.updated_at <= last.created_at
        stands = body_stands and not retitled and (again.title, again.body) == (issue.title, issue.body)
        return Labelling(str(last.id), last.user.login, last.created_at, self._may_write(last.user.login), stands)
