"""The JSON that GitLab answers with, as far as Touchstone reads it."""

from pydantic import AliasPath, AwareDatetime, BaseModel, Field

DEVELOPER = 30
"""The lowest access level that may push."""


class Identified(BaseModel):
    id: int


class Named(BaseModel):
    name: str


class Labelled(BaseModel):
    description: str | None
    labels: list[str]


class User(BaseModel):
    id: int
    username: str


class OwnUser(User):
    name: str
    commit_email: str | None = None


class Member(BaseModel):
    access_level: int
    state: str = "active"


class Project(BaseModel):
    id: int
    path_with_namespace: str
    visibility: str = "private"
    repository_access_level: str = "enabled"
    merge_requests_access_level: str = "enabled"
    builds_access_level: str = "enabled"
    merge_method: str = "merge"
    squash_option: str = "default_off"
    merge_trains_enabled: bool | None = None
    ci_config_path: str | None = None
    archived: bool = False
    empty_repo: bool = False
    mirror: bool = False
    forked_from_project: Identified | None = None
    marked_for_deletion_on: str | None = None


class Branch(BaseModel):
    protected: bool
    sha: str = Field(validation_alias=AliasPath("commit", "id"))


class Commit(BaseModel):
    parent_ids: list[str] | None = None


class Grant(BaseModel):
    """Allows a role, or else one user, group or deploy key. The role 0 is nobody."""

    access_level: int | None = None
    user_id: int | None = None
    group_id: int | None = None
    deploy_key_id: int | None = None


class ProtectedBranch(BaseModel):
    name: str
    push_access_levels: list[Grant]


class PushRule(BaseModel):
    commit_message_regex: str | None = None
    commit_message_negative_regex: str | None = None
    branch_name_regex: str | None = None
    author_email_regex: str | None = None
    reject_unsigned_commits: bool | None = None
    reject_non_dco_commits: bool | None = None


class Pipeline(BaseModel):
    id: int
    project_id: int | None = None
    sha: str
    ref: str
    status: str
    source: str | None = None


class Job(BaseModel):
    """A job, a trigger job, or the status that another service posted."""

    id: int
    name: str
    status: str
    ref: str | None = None
    allow_failure: bool = False
    description: str | None = None
    pipeline_id: int | None = None
    downstream_pipeline: Pipeline | None = None


class MergeRequest(BaseModel):
    """`source_project_id` is None once a fork is deleted. A list's items lack the last two fields."""

    iid: int
    web_url: str
    state: str
    title: str
    description: str | None
    draft: bool
    labels: list[str]
    author: User | None
    assignees: list[User] | None = None
    reviewers: list[User] | None = None
    source_branch: str
    target_branch: str
    source_project_id: int | None
    target_project_id: int
    sha: str | None
    created_at: AwareDatetime
    updated_at: AwareDatetime
    merged_at: AwareDatetime | None = None
    closed_at: AwareDatetime | None = None
    detailed_merge_status: str = "mergeable"
    head_pipeline: Pipeline | None = None
    can_merge: bool = Field(True, validation_alias=AliasPath("user", "can_merge"))


class Version(BaseModel):
    head_commit_sha: str
    created_at: AwareDatetime


class Approval(BaseModel):
    user: User


class Approvals(BaseModel):
    approved_by: list[Approval] | None = None


class Position(BaseModel):
    """`new_line` is None on a line that was removed, and both lines are None on a whole file."""

    head_sha: str | None = None
    new_path: str | None = None
    new_line: int | None = None
    old_line: int | None = None
    first_line: int | None = Field(None, validation_alias=AliasPath("line_range", "start", "new_line"))


class Note(BaseModel):
    """GitLab itself writes a `system` note, in the name of the person who acted."""

    id: int
    body: str
    author: User
    created_at: AwareDatetime
    system: bool
    internal: bool | None = None
    confidential: bool | None = None
    position: Position | None = None


class Issue(BaseModel):
    iid: int
    web_url: str
    title: str
    description: str | None
    state: str
    labels: list[str]
    author: User
    assignees: list[User] | None
    confidential: bool
    moved_to_id: int | None = None


class LabelEvent(BaseModel):
    id: int
    action: str
    user: User | None
    label: Named | None
    created_at: AwareDatetime
