"""Issues on GitHub, where only GraphQL tells when a body was edited."""

from abc import abstractmethod

from pydantic import AliasPath, AwareDatetime, BaseModel, Field

from touchstone.forges.common.api import Api
from touchstone.forges.common.hosted import Account, Label
from touchstone.forges.github import graphql
from touchstone.forges.github.pull_requests import GitHubKeeper
from touchstone.ports.forge import Comment, Issue, Labelling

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


class _Listed(BaseModel):
    number: int
    labels: list[Label]
    pull_request: dict[str, object] | None = None


class _Actor(Account):
    kind: str = Field(alias="__typename")


class _Event(BaseModel):
    kind: str = Field(alias="__typename")
    id: str = ""
    at: AwareDatetime | None = Field(None, alias="createdAt")
    label: Label | None = None
    actor: _Actor | None = None


class _Issue(BaseModel):
    url: str
    title: str
    body: str
    closed: bool
    edited_at: AwareDatetime | None = Field(alias="lastEditedAt")
    assignees: int = Field(validation_alias=AliasPath("assignees", "totalCount"))
    labels: list[Label] = Field(validation_alias=AliasPath("labels", "nodes"))
    events: list[_Event] = Field(validation_alias=AliasPath("timelineItems", "nodes"))


class _Found(BaseModel):
    issue: _Issue | None = Field(None, validation_alias=AliasPath("repository", "issue"))


class GitHubIssues(GitHubKeeper):
    _graphql: Api

    def labelled_issues(self, label: str) -> list[int]:
        self._reach_issues()
        # GitHub would take a comma for the end of one name.
        filters = {} if "," in label else {"labels": label}
        found = self._api.with_fix(403, _ISSUES_FIX).each(_Listed, "/issues", state="open", under=None, **filters)
        issues = (issue for issue in found if issue.pull_request is None)
        return sorted({issue.number for issue in issues if any(_is(held, label) for held in issue.labels)})

    def issue(self, number: int, label: str) -> Issue | None:
        self._reach_issues()
        owner, name = self._repository.full_name.split("/")
        api = self._graphql.with_fix(403, _ISSUES_FIX)
        data = graphql.ask(api, _Found, _QUERY, may_be_absent=True, owner=owner, name=name, number=number)
        if data is None or (found := data.issue) is None:
            return None
        labelling = self._labelling(found, label) if any(_is(held, label) for held in found.labels) else None
        return Issue(number, found.url, found.title, found.body, not found.closed, found.assignees > 0, labelling)

    def issue_comments(self, number: int) -> list[Comment]:
        self._reach_issues()
        return super().issue_comments(number)

    def comment_on_issue(self, number: int, body: str) -> None:
        self._reach_issues()
        super().comment_on_issue(number, body)

    def _labelling(self, issue: _Issue, label: str) -> Labelling | None:
        last = next((event for event in reversed(issue.events) if _is(event.label, label)), None)
        if last is None or last.actor is None or last.at is None:
            return None
        retitled = any(event.kind == "RenamedTitleEvent" for event in issue.events[issue.events.index(last) :])
        stands = not retitled and (issue.edited_at is None or issue.edited_at < last.at)
        # GraphQL gives a bot's login without its suffix, and a person may have that name.
        by_a_writer = last.actor.kind == "User" and self._may_write(last.actor.login)
        return Labelling(last.id, last.actor.login, last.at, by_a_writer, stands)

    @abstractmethod
    def _reach_issues(self) -> None:
        """See that the credential covers issues."""


def _is(label: Label | None, name: str) -> bool:
    return label is not None and label.name.lower() == name.lower()
