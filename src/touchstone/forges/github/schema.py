"""The JSON that GitHub answers with, as far as Touchstone reads it, and the envelope of a GraphQL answer."""

from typing import Generic, TypeVar

from pydantic import AliasPath, AwareDatetime, BaseModel, Field

from touchstone.core import sanitize
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api
from touchstone.forges.common.schema import Account, Branch, Label, Pull, Repository
from touchstone.ports.forge import CheckState

Data = TypeVar("Data", bound=BaseModel)


class GitHubBranch(Branch):
    branch: str = Field(alias="ref")
    repository_id: int | None = Field(None, validation_alias=AliasPath("repo", "id"))


class GitHubPull(Pull):
    node_id: str
    head: GitHubBranch
    base: GitHubBranch


class Viewer(BaseModel):
    viewer: Account | None = None


class Settings(BaseModel):
    allow_auto_merge: bool = False
    allow_merge_commit: bool = True
    allow_squash_merge: bool = True
    allow_rebase_merge: bool = True


class Rule(BaseModel):
    type: str
    merge_methods: list[str] | None = Field(None, validation_alias=AliasPath("parameters", "allowed_merge_methods"))
    ruleset_id: int | None = None
    operator: str = Field("", validation_alias=AliasPath("parameters", "operator"))
    pattern: str = Field("", validation_alias=AliasPath("parameters", "pattern"))
    negate: bool = Field(False, validation_alias=AliasPath("parameters", "negate"))


class Ruleset(BaseModel):
    current_user_can_bypass: str = "never"


class Person(BaseModel):
    id: int | None = None


class Assigned(BaseModel):
    assignees: list[Account] | None = None


class ClassicProtection(BaseModel):
    linear_history: bool = Field(False, validation_alias=AliasPath("required_linear_history", "enabled"))
    signed: bool = Field(False, validation_alias=AliasPath("required_signatures", "enabled"))


class MergeStatus(BaseModel):
    state: str
    mergeable_state: str
    head: str = Field(validation_alias=AliasPath("head", "sha"))


class Reviews(BaseModel):
    decision: str | None = Field(validation_alias=AliasPath("repository", "pullRequest", "reviewDecision"))
    queue: object = Field(validation_alias=AliasPath("repository", "pullRequest", "mergeQueue"))


class Run(BaseModel):
    """A workflow run, a job or a check run."""

    status: str
    conclusion: str | None = None

    @property
    def state(self) -> CheckState:
        return hosted.state_named(self.conclusion or "") if self.status == "completed" else "pending"


class CheckOutput(BaseModel):
    title: str | None = None
    summary: str | None = None
    annotations_count: int = 0


class CheckRun(Run):
    id: int
    name: str
    output: CheckOutput = CheckOutput()
    app_slug: str = Field("", validation_alias=AliasPath("app", "slug"))
    suite_id: int | None = Field(None, validation_alias=AliasPath("check_suite", "id"))


class CommitRun(Run):
    """A workflow run, as listed for a commit."""

    id: int
    workflow_id: int
    event: str
    check_suite_id: int | None = None


class Workflow(BaseModel):
    id: int
    name: str
    path: str
    state: str


class WorkflowRun(Run):
    event: str
    head_repository: Repository | None = None


class Status(BaseModel):
    context: str
    description: str | None = None
    state: str


class Reference(BaseModel):
    sha: str = Field(validation_alias=AliasPath("object", "sha"))


class Annotation(BaseModel):
    path: str
    start_line: int
    message: str | None


class ListedIssue(BaseModel):
    number: int
    labels: list[Label]
    pull_request: dict[str, object] | None = None


class Actor(Account):
    kind: str = Field(alias="__typename")


class Event(BaseModel):
    kind: str = Field(alias="__typename")
    id: str = ""
    at: AwareDatetime | None = Field(None, alias="createdAt")
    label: Label | None = None
    actor: Actor | None = None


class Issue(BaseModel):
    url: str
    title: str
    body: str
    closed: bool
    edited_at: AwareDatetime | None = Field(alias="lastEditedAt")
    assignees: int = Field(validation_alias=AliasPath("assignees", "totalCount"))
    labels: list[Label] = Field(validation_alias=AliasPath("labels", "nodes"))
    events: list[Event] = Field(validation_alias=AliasPath("timelineItems", "nodes"))


class IssueResult(BaseModel):
    issue: Issue | None = Field(None, validation_alias=AliasPath("repository", "issue"))


class ArtifactRun(BaseModel):
    id: int = 0
    head_branch: str | None = None
    repository_id: int | None = None
    head_repository_id: int | None = None


class Artifact(BaseModel):
    id: int
    expired: bool
    created_at: AwareDatetime | None
    workflow_run: ArtifactRun | None = None


class Empty(BaseModel):
    """The result of a mutation, from which nothing is read."""


class _GraphQLError(BaseModel):
    type: str = ""
    message: str = ""


class _Answer(BaseModel, Generic[Data]):
    data: Data | None = None
    errors: list[_GraphQLError] | None = None


def graphql(
    api: Api, shape: type[Data], query: str, *, may_be_absent: bool = False, **variables: object
) -> Data | None:
    """Sends a query, and raises the errors that GitHub reports inside a 200. All our queries are safe to retry."""
    request = {"query": query, "variables": variables}
    answer: _Answer[Data] = api.post(_Answer[shape], "/graphql", request, repeatable=True)[0]  # type: ignore[valid-type]
    for error in answer.errors or ():
        if not (may_be_absent and error.type == "NOT_FOUND"):
            raise _failure(api, error)
    return answer.data


def _failure(api: Api, error: _GraphQLError) -> TouchstoneError:
    message = f"{api.root}/graphql refused the request ({sanitize.line(error.message, 400)})"
    # GitHub says both RATE_LIMITED and RATE_LIMIT.
    if error.type.startswith("RATE_LIMIT"):
        return Transient("forge-rate-limited", message)
    if error.type in ("FORBIDDEN", "INSUFFICIENT_SCOPES"):
        return TouchstoneError("forge-denied", f"{message}; {api.fixes[403]}")
    return TouchstoneError("forge-rejected", message)
