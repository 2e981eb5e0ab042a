"""The JSON that GitHub and Gitea describe in the same way."""

from pydantic import AliasChoices, AliasPath, AwareDatetime, BaseModel, Field


class Account(BaseModel):
    login: str


class Label(BaseModel):
    name: str


class ListedLabel(Label):
    id: int
    color: str
    description: str | None = None


class Labelled(BaseModel):
    body: str | None = None
    labels: list[Label] | None = None


class Repository(BaseModel):
    id: int
    full_name: str


class Access(BaseModel):
    """Only GitHub gives a repository a `visibility`, and only Gitea gives its owner one."""

    full_name: str
    private: bool
    visibility: str | None = None
    owner_visibility: str | None = Field(None, validation_alias=AliasPath("owner", "visibility"))


class Permission(BaseModel):
    permission: str


class ListedRepository(BaseModel):
    full_name: str
    fork: bool = False
    archived: bool = False
    mirror: bool = False
    empty: bool | None = None
    size: int | None = None


class ListedBranch(BaseModel):
    name: str


class Protection(BaseModel):
    protected: bool


class Branch(BaseModel):
    """A pull request's head or base. `repository_id` is None once a fork is deleted."""

    branch: str
    sha: str
    repository_id: int | None


class Pull(BaseModel):
    number: int
    html_url: str
    state: str
    merged_at: AwareDatetime | None
    closed_at: AwareDatetime | None = None
    updated_at: AwareDatetime
    title: str
    body: str | None
    draft: bool = False
    labels: list[Label] | None
    user: Account | None
    head: Branch
    base: Branch


class Created(BaseModel):
    created_at: AwareDatetime


class NewComment(BaseModel):
    id: int


class CommentOrReview(BaseModel):
    """Only a review has its own `state`. `at` is None for a review that is not yet submitted."""

    id: int
    user: Account | None = None
    body: str | None = None
    at: AwareDatetime | None = Field(None, validation_alias=AliasChoices("submitted_at", "created_at"))
    state: str = "COMMENT"
    commit_id: str | None = None
    dismissed: bool = False
    comments_count: int = 0


class LineComment(BaseModel):
    """The `original` fields still hold once the line has changed. On Gitea, they give a line that was removed."""

    id: int
    pull_request_review_id: int | None = None
    user: Account | None = None
    created_at: AwareDatetime
    path: str
    body: str
    line: int | None = Field(None, validation_alias=AliasChoices("line", "position"))
    original_line: int | None = Field(None, validation_alias=AliasChoices("original_line", "original_position"))
    start_line: int | None = None
    original_start_line: int | None = None
    diff_hunk: str | None = None
    commit_id: str | None = None


class AuthoredIssue(BaseModel):
    number: int
    state: str
    body: str | None = None
    user: Account | None = None
    pull_request: dict[str, object] | None = None
