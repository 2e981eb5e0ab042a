"""What GitHub and Gitea do alike. Each adapter says how its server words a pull request, and adds the rest."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import islice, takewhile
from urllib.parse import quote

from pydantic import AwareDatetime, BaseModel

from touchstone.core.errors import TouchstoneError, Transient
from touchstone.forges.common import comments, hosted
from touchstone.forges.common.api import Api
from touchstone.forges.common.comments import Said
from touchstone.forges.common.hosted import Account, Label, Protection, Repository
from touchstone.forges.common.refusals import Refused
from touchstone.forges.common.titles import read_title
from touchstone.ports.forge import BRANCH_PREFIX, Comment, NewPullRequest, PullRequest
from touchstone.system import clock
from touchstone.system.git import Remote

_FIRST_LOOK, _MOST_NEWS = 50, 1_000
_SETTLED_AFTER = timedelta(minutes=10)


class End(BaseModel):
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
    head: End
    base: End


class _Opened(BaseModel):
    created_at: AwareDatetime


class _Comment(BaseModel):
    id: int


class HostedForge(ABC):
    _pull_shape: type[Pull]
    _credential_name: str
    _last_updated_first: tuple[tuple[str, str], ...]

    def __init__(self, url: str, slug: str, rest: Api) -> None:
        self._url, self._slug, self._rest = url, slug, rest

    def remote(self) -> Remote:
        return hosted.git_remote(self._url, self._slug, self._token(), self._credential_name)

    def open_pull_requests(self) -> list[PullRequest]:
        return [self._view(pull) for pull in self._pulls(state="open")]

    def newest_pull_requests(self) -> Iterator[PullRequest]:
        return map(self._view, self._pulls(state="all"))

    def pull_requests_from(self, branch: str) -> list[PullRequest]:
        return sorted(self._from(branch, "all"), key=lambda pull: -pull.number)

    def pull_request(self, number: int) -> PullRequest:
        return self._view(self._api.get(self._pull_shape, f"/pulls/{number}"))

    def create_pull_request(self, new: NewPullRequest) -> PullRequest:
        """Looks again after a failure: the answer may have been lost, or another runner may have been first."""
        if existing := next(self._from(new.branch, "open"), None):
            return existing
        try:
            return self._view(self._create(new))
        except TouchstoneError as error:
            may_exist = error.code in ("forge-unavailable", "forge-rejected")
            if may_exist and (created := next(self._from(new.branch, "open"), None)):
                return created
            raise

    def close_pull_request(self, number: int) -> None:
        if self.pull_request(number).state == "open":
            self._api.patch(f"/pulls/{number}", {"state": "closed"})

    def comment(self, number: int, body: str) -> None:
        self._api.post(_Comment, f"/issues/{number}/comments", {"body": body})

    def comment_on_issue(self, number: int, body: str) -> None:
        self.comment(number, body)

    def issue_comments(self, number: int) -> list[Comment]:
        return comments.gather(self._comments(number), (), (), self._is_ours, self._may_write)

    def account(self) -> str:
        _ = self._repository
        return self._login

    def check_can_push(self) -> None:
        hosted.check_can_push(self.remote(), self._rest.fixes[403])

    def opened_at(self, number: int) -> datetime:
        return self._api.get(_Opened, f"/pulls/{number}").created_at

    def head_ref(self, pull: PullRequest) -> str:
        return f"refs/pull/{pull.number}/head"

    def closed_with_news(self, cursor: str | None) -> tuple[list[PullRequest], str]:
        """The cursor is a time of the server's, and never ahead of ours."""
        since, now = datetime.fromisoformat(cursor) if cursor else None, clock.now()
        closed = self._pulls(state="closed", **dict(self._last_updated_first))
        listed = islice(closed, _MOST_NEWS if since else _FIRST_LOOK)
        news = list(takewhile(lambda pull: since is None or pull.updated_at >= since, listed))
        if not news:
            return [], cursor or ""
        # Times are in whole seconds, so a second that may not be over is read again.
        newest = news[0].updated_at
        following = newest + timedelta(seconds=1) if now - newest > _SETTLED_AFTER else min(newest, now)
        return [self._view(pull) for pull in news if not pull.merged_at], following.isoformat()

    def has_branch(self, branch: str) -> bool:
        return self._api.find(Protection, f"/branches/{quote(branch, safe='')}") is not None

    def merge(self, number: int, head: str, strategy: str, message: str = "") -> None:
        # A server takes an empty head for leave to merge any.
        if not head:
            raise TouchstoneError("merge-refused", f"no commit was named for pull request {number}")
        try:
            subject, _, body = (message if strategy == "squash" else "").partition("\n")
            self._send_merge(number, head, strategy, subject, body.strip("\n"))
        except Refused as refusal:
            raise TouchstoneError("merge-refused", str(refusal)) from None
        except Transient as error:
            # Perhaps only the answer was lost.
            pull = self.pull_request(number) if error.code == "forge-unavailable" else None
            if pull is None or (pull.state, pull.head) != ("merged", head):
                raise

    @cached_property
    def _repository(self) -> Repository:
        return self._rest.get(Repository, f"/repos/{self._slug}")

    @cached_property
    def _api(self) -> Api:
        """Under the name that the repository has now, which may not be the configured one."""
        return replace(self._rest, root=f"{self._rest.root}/repos/{self._repository.full_name}")

    @cached_property
    def _login(self) -> str:
        return self._ask_login()

    def _ask_login(self) -> str:
        return self._rest.get(Account, "/user").login

    def _is_ours(self, author: str) -> bool:
        return author == self._login

    def _comments(self, number: int) -> Iterator[Said]:
        return self._api.each(Said, f"/issues/{number}/comments")

    def _pulls(self, **filters: str) -> Iterator[Pull]:
        return self._api.each(self._pull_shape, "/pulls", under=None, **filters)

    def _from(self, branch: str, state: str) -> Iterator[PullRequest]:
        pulls = self._pulls(state=state, **self._head_filter(branch))
        return (self._view(pull) for pull in pulls if pull.head.branch == branch and self._is_internal(pull))

    def _is_internal(self, pull: Pull) -> bool:
        return pull.head.repository_id == self._repository.id

    def _view(self, pull: Pull) -> PullRequest:
        title, marked = read_title(pull.title)
        could_be_ours = self._is_internal(pull) and pull.head.branch.startswith(BRANCH_PREFIX)
        return PullRequest(
            number=pull.number,
            url=pull.html_url,
            state="merged" if pull.merged_at else "open" if pull.state == "open" else "closed",
            branch=pull.head.branch,
            base=pull.base.branch,
            head=pull.head.sha,
            title=title,
            body=pull.body or "",
            draft=pull.draft or marked,
            labels=tuple(dict.fromkeys(label.name for label in pull.labels or ())),
            ours=could_be_ours and pull.user is not None and self._is_ours(pull.user.login),
            ended_at=None if pull.state == "open" else pull.merged_at or pull.closed_at,
            author=pull.user.login if pull.user else "",
            internal=self._is_internal(pull),
        )

    @abstractmethod
    def _token(self) -> str: ...

    @abstractmethod
    def _head_filter(self, branch: str) -> dict[str, str]: ...

    @abstractmethod
    def _create(self, new: NewPullRequest) -> Pull: ...

    @abstractmethod
    def _send_merge(self, number: int, head: str, strategy: str, subject: str, body: str) -> None:
        """With no `subject`, the server words the commit."""

    @abstractmethod
    def _may_write(self, login: str) -> bool: ...
