"""Issues on GitHub, where only GraphQL tells when a body was edited."""

from abc import abstractmethod

from pydantic import AliasPath, AwareDatetime, BaseModel, Field

from touchstone.core import inert
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.forges import remarks
from touchstone.forges.api import Api
from touchstone.forges.base import Remark
from touchstone.forges.github_keeper import GitHubKeeper
from touchstone.forges.hosted import Account, Comment, Label
from touchstone.forges.remarks import Said
from touchstone.forges.tracker import Issue, Labelling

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


class _Error(BaseModel):
    type: str = ""
    message: str = ""


class _Answer(BaseModel):
    issue: _Issue | None = Field(None, validation_alias=AliasPath("data", "repository", "issue"))
    errors: list[_Error] = []


class GitHubIssues(GitHubKeeper):
    _graphql: Api

    def labelled_issues(self, label: str) -> list[int]:
        self._reach_issues()
        found = self._api.each(_Listed, "/issues", state="open", labels=label)
        return sorted({issue.number for issue in found if issue.pull_request is None})

    def issue(self, number: int, label: str) -> Issue | None:
        self._reach_issues()
        owner, name = self._api.root.split("/")[-2:]
        request = {"query": _QUERY, "variables": {"owner": owner, "name": name, "number": number}}
        [answer] = self._graphql.post(_Answer, "/graphql", request, repeatable=True)
        if error := next((error for error in answer.errors if error.type != "NOT_FOUND"), None):
            message = f"{self._graphql.root}/graphql did not give issue {number} ({inert.line(error.message, 400)})"
            if error.type == "RATE_LIMITED":
                raise Transient("forge-rate-limited", message)
            raise TouchstoneError("forge-denied", f"{message}; check that the token has write access to Issues")
        if (found := answer.issue) is None:
            return None
        labelling = self._labelling(found, label) if any(_is(held, label) for held in found.labels) else None
        return Issue(number, found.url, found.title, found.body, not found.closed, found.assignees > 0, labelling)

    def issue_comments(self, number: int) -> list[Remark]:
        self._reach_issues()
        comments = self._api.each(Said, f"/issues/{number}/comments")
        return remarks.gather(comments, (), (), self._is_ours, self._may_write)

    def comment_on_issue(self, number: int, body: str) -> None:
        self._reach_issues()
        self._api.post(Comment, f"/issues/{number}/comments", {"body": body})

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
