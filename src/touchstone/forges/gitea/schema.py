"""The JSON that Gitea answers with, as far as Touchstone reads it."""

from pydantic import AliasPath, AwareDatetime, BaseModel, Field

from touchstone.forges.common import hosted
from touchstone.forges.common.schema import Account, Branch, Label, Pull


class GiteaBranch(Branch):
    # Unlike `ref`, the label still names the branch after it is deleted.
    branch: str = Field(alias="label")
    repository_id: int = Field(alias="repo_id")


class GiteaPull(Pull):
    head: GiteaBranch
    base: GiteaBranch


class Settings(BaseModel):
    allow_merge_commits: bool
    allow_squash_merge: bool
    allow_rebase: bool
    allow_rebase_explicit: bool = False
    allow_fast_forward_only_merge: bool = False


class Person(Account):
    full_name: str = ""
    email: str


class Privacy(BaseModel):
    hide_email: bool


class BranchRule(BaseModel):
    rule_name: str
    enable_push: bool
    enable_push_whitelist: bool = False
    push_whitelist_usernames: list[str] | None = None
    push_whitelist_teams: list[str] | None = None
    require_signed_commits: bool = False

    def bars(self, login: str) -> bool:
        """Whether the rule surely keeps `login` from pushing. If it lists a team, only a push can tell."""
        may_be_listed = login in (self.push_whitelist_usernames or ()) or bool(self.push_whitelist_teams)
        return not self.enable_push or (self.enable_push_whitelist and not may_be_listed)


class LabelWithId(BaseModel):
    id: int
    name: str


class MergeStatus(BaseModel):
    merged: bool
    mergeable: bool


class Team(BaseModel):
    id: int
    permission: str
    units_map: dict[str, str] | None = None

    @property
    def writes(self) -> bool:
        return self.permission in ("owner", "admin") or (self.units_map or {}).get("repo.code") in hosted.WRITING


class File(BaseModel):
    content: str | None


class Status(BaseModel):
    id: int
    context: str
    status: str
    description: str | None = None


class BranchTip(BaseModel):
    sha: str = Field(validation_alias=AliasPath("commit", "id"))


class Issue(BaseModel):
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


class Event(BaseModel):
    id: int
    type: str
    body: str | None = None
    user: Account | None = None
    label: Label | None = None
    created_at: AwareDatetime
