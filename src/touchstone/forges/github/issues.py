"""Issues and labels on GitHub. Reading an issue takes GraphQL, since only that tells when a body was edited."""

from collections.abc import Sequence
from urllib.parse import quote

from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api
from touchstone.forges.common.hosted_forge import HostedForge
from touchstone.forges.common.schema import Label
from touchstone.forges.github import schema
from touchstone.forges.github.app import App
from touchstone.ports.forge import Comment, Issue, Labelling, Refused

_LABEL_FIX = "run `touchstone setup` once with a token that has write access to Issues, or create the label on GitHub"
_ISSUES_FIX = "give the token write access to Issues"
_QUERY = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) {
    url title body closed lastEditedAt
    assignees { totalCount }
    labels(first: 100) { nodes { name } }
    timelineItems(last: 100, itemTypes: [LABELED_EVENT, RENAMED_TITLE_EVENT]) { nodes {
      __typename
      ... on LabeledEvent { id createdAt label { name } actor { __typename login } }
    } }
  } }
}"""


class GitHubIssues(HostedForge):
    _graphql: Api
    _app: App | None

    def labelled_issues(self, label: str) -> list[int]:
        # GitHub would take a comma for the end of one name.
        filters = {} if "," in label else {"labels": label}
        found = self._issues_api().each(schema.ListedIssue, "/issues", state="open", under=None, **filters)
        issues = (issue for issue in found if issue.pull_request is None)
        return sorted({issue.number for issue in issues if any(_is(held, label) for held in issue.labels)})

    def issue(self, number: int, label: str) -> Issue | None:
        self._request_issues_permission()
        owner, name = self._repository.full_name.split("/")
        api = self._graphql.with_fix(403, _ISSUES_FIX)
        data = schema.graphql(
            api, schema.IssueResult, _QUERY, may_be_absent=True, owner=owner, name=name, number=number
        )
        if data is None or (found := data.issue) is None:
            return None
        labelling = self._labelling(found, label) if any(_is(held, label) for held in found.labels) else None
        return Issue(number, found.url, found.title, found.body, not found.closed, found.assignees > 0, labelling)

    def issue_comments(self, number: int) -> list[Comment]:
        self._request_issues_permission()
        return super().issue_comments(number)

    def comment_on_issue(self, number: int, body: str) -> None:
        self._request_issues_permission()
        super().comment_on_issue(number, body)

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        for name in labels:
            self.create_label(name)
        if labels:
            self._api.post(Label, f"/issues/{number}/labels", {"labels": list(labels)}, repeatable=True)

    def missing_labels(self, names: Sequence[str]) -> list[str]:
        return missing_labels(self._api, names)

    def create_label(self, name: str) -> None:
        if self.missing_labels([name]):
            if self._app and self._app.may_write_issues:
                self._app.include_issues()
            create_label(self._api, name)

    def _labelling(self, issue: schema.Issue, label: str) -> Labelling | None:
        last = next((event for event in reversed(issue.events) if _is(event.label, label)), None)
        if last is None or last.actor is None or last.at is None:
            return None
        retitled = any(event.kind == "RenamedTitleEvent" for event in issue.events[issue.events.index(last) :])
        unchanged = not retitled and (issue.edited_at is None or issue.edited_at < last.at)
        # GraphQL gives a bot's login without its suffix, and a person may have that name.
        by_a_writer = last.actor.kind == "User" and self._may_write(last.actor.login)
        return Labelling(last.id, last.actor.login, last.at, by_a_writer, unchanged)

    def _opened_by(self, login: str) -> dict[str, str]:
        return {"creator": login}

    def _issues_api(self) -> Api:
        self._request_issues_permission()
        return self._api.with_fix(403, _ISSUES_FIX)

    def _request_issues_permission(self) -> None:
        if self._app:
            self._app.include_issues()


def _is(label: Label | None, name: str) -> bool:
    return label is not None and label.name.lower() == name.lower()


def missing_labels(repository: Api, names: Sequence[str]) -> list[str]:
    return [name for name in names if not repository.find(Label, f"/labels/{quote(name, safe='')}")]


def create_label(repository: Api, name: str) -> None:
    """Creating a label takes write access to Issues. Applying one does not."""
    api = repository.with_fix(403, f'the label "{name}" is missing, so {_LABEL_FIX}')
    try:
        api.post(
            Label, "/labels", {"name": name, "color": hosted.LABEL_COLOUR, "description": hosted.LABEL_DESCRIPTION}
        )
    except Refused as refusal:
        if "already_exists" not in str(refusal):
            raise
