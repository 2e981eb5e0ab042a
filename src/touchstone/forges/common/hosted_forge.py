"""The base class of the GitHub and Gitea adapters, with the requests that both servers take."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import islice, takewhile
from urllib.parse import quote

from touchstone.core.conventions.branches import is_our_branch
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.forges.common import comments, hosted
from touchstone.forges.common.api import Api, ignore_refusal
from touchstone.forges.common.schema import (
    Access,
    Account,
    AuthoredIssue,
    CommentOrReview,
    Created,
    Label,
    Labelled,
    LineComment,
    ListedLabel,
    NewComment,
    Permission,
    Protection,
    Pull,
    Repository,
)
from touchstone.ports.forge import Audience, Comment, NewPullRequest, OwnIssue, PullRequest, Refused
from touchstone.system import clock, http
from touchstone.system.git import Remote

_SETTLED_AFTER = timedelta(minutes=10)


class HostedForge(ABC):
    _pull_shape: type[Pull]
    _last_updated_first: tuple[tuple[str, str], ...]
    """The query that sorts pull requests by their last update, newest first."""

    def __init__(self, url: str, slug: str, rest: Api, token: Callable[[], str], credential_name: str) -> None:
        self._url, self._slug, self._rest = url, slug, rest
        self._token, self._credential_name = token, credential_name
        self._write_access: dict[str, bool] = {}

    def remote(self) -> Remote:
        return hosted.git_remote(self._url, self._slug, self._token(), self._credential_name)

    def audience(self) -> Audience:
        access = self._rest.get(Access, f"/repos/{self._slug}")
        owner = f"{hosted.host_of(self._url)}/{access.full_name.partition('/')[0]}".lower()
        if access.private and access.visibility != "internal":
            return Audience("private", owner)
        is_limited = {access.visibility, access.owner_visibility} - {"public", None}
        return Audience("internal" if is_limited or self._needs_sign_in(access.full_name) else "public", owner)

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
        self._api.post(NewComment, f"/issues/{number}/comments", {"body": body})

    def comment_on_issue(self, number: int, body: str) -> None:
        self.comment(number, body)

    def issue_comments(self, number: int) -> list[Comment]:
        return self._comments(number, (), ())

    def own_issue(self, number: int) -> OwnIssue | None:
        # GitHub answers 410 for a deleted issue, and redirects to one that was moved to another repository.
        with ignore_refusal(404, 410):
            issue, path = self._issues_api().locate(AuthoredIssue, f"/issues/{number}")
            return self._as_own(issue) if path.endswith(f"/{self._repository.full_name}/issues/{number}") else None
        return None

    def own_issues(self, is_open: bool) -> Iterator[OwnIssue]:
        filters = {"state": "open" if is_open else "closed", **self._opened_by(self._login)}
        listed = self._issues_api().each(AuthoredIssue, "/issues", under=None, **filters)
        return filter(None, map(self._as_own, islice(listed, hosted.MOST_OWN_ISSUES)))

    def open_issue(self, title: str, body: str) -> int:
        return self._issues_api().post(AuthoredIssue, "/issues", {"title": title, "body": body})[0].number

    def edit_issue(self, number: int, body: str, *, is_open: bool) -> None:
        self._issues_api().patch(f"/issues/{number}", {"body": body, "state": "open" if is_open else "closed"})

    def own_labels(self) -> list[str]:
        return list(dict.fromkeys(label.name for label in self._own_labels()))

    def labelled_texts(self, label: str) -> Iterator[str]:
        # The filter would read a name with a comma as two names.
        filters = {"state": "all"} | ({} if "," in label else {"labels": label})
        listed = self._issues_api().each(Labelled, "/issues", under=None, **filters)
        return (each.body or "" for each in listed if Label(name=label) in (each.labels or ()))

    def delete_label(self, name: str) -> None:
        for label in self._own_labels():
            if label.name == name:
                self._issues_api().delete(f"/labels/{self._label_key(label)}")

    def _own_labels(self) -> list[ListedLabel]:
        return list(filter(hosted.is_own_label, self._api.numbered(ListedLabel, "/labels")))

    def _label_key(self, label: ListedLabel) -> str:
        return quote(label.name, safe="")

    def account(self) -> str:
        _ = self._repository
        return self._login

    def check_can_push(self) -> None:
        hosted.check_can_push(self.remote(), self._rest.fixes[403])

    def opened_at(self, number: int) -> datetime:
        return self._api.get(Created, f"/pulls/{number}").created_at

    def head_ref(self, pull: PullRequest) -> str:
        return f"refs/pull/{pull.number}/head"

    def closed_with_news(self, cursor: str | None) -> tuple[list[PullRequest], str]:
        """The cursor is an update time from the server, but never later than this machine's clock."""
        since, now = datetime.fromisoformat(cursor) if cursor else None, clock.now()
        closed = self._pulls(state="closed", **dict(self._last_updated_first))
        listed = islice(closed, hosted.MOST_WITH_CURSOR if since else hosted.MOST_WITHOUT_CURSOR)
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
        # With an empty SHA, the server merges whichever commit is current.
        if not head:
            raise TouchstoneError("merge-refused", f"no commit was named for pull request {number}")
        try:
            subject, _, body = (message if strategy == "squash" else "").partition("\n")
            self._send_merge(number, head, strategy, subject, body.strip("\n"))
        except Refused as refusal:
            raise TouchstoneError("merge-refused", str(refusal)) from None
        except Transient as error:
            # The merge may have happened, and only its response been lost.
            pull = self.pull_request(number) if error.code == "forge-unavailable" else None
            if pull is None or (pull.state, pull.head) != ("merged", head):
                raise

    @cached_property
    def _repository(self) -> Repository:
        return self._rest.get(Repository, f"/repos/{self._slug}")

    @cached_property
    def _api(self) -> Api:
        """The API of this repository, at its current name, which differs from `forge.slug` after a rename."""
        return replace(self._rest, root=f"{self._rest.root}/repos/{self._repository.full_name}")

    @cached_property
    def _login(self) -> str:
        return self._rest.get(Account, "/user").login

    def _needs_sign_in(self, slug: str) -> bool:
        """A server may show nothing to visitors, not even the repositories that it calls public."""
        with ignore_refusal(401, 403, 404):
            replace(self._rest, server=http.Server(dict), cache=None).get(Access, f"/repos/{slug}")
            return False
        return True

    def _ask_reviewers(self, number: int, names: Iterable[str]) -> list[str]:
        """Gives those that were refused. Nobody reviews their own pull request, so our account is left out."""

        def ask(name: str) -> bool:
            _, is_team, team = name.rpartition("/")
            fields = {"team_reviewers": [team]} if is_team else {"reviewers": [name]}
            self._api.send_once("POST", f"/pulls/{number}/requested_reviewers", fields)
            return True

        return hosted.refused((name for name in names if name.lower() != self._login.lower()), ask)

    def _is_ours(self, author: str) -> bool:
        return author == self._login

    def _may_write(self, login: str) -> bool:
        if login not in self._write_access:
            self._write_access[login] = self._ask_may_write(login)
        return self._write_access[login]

    def _ask_may_write(self, login: str) -> bool:
        """A comment's `author_association` would not do: a member or a collaborator may have only read access."""
        answer = self._api.find(Permission, f"/collaborators/{quote(login, safe='')}/permission")
        return answer is not None and answer.permission in hosted.WRITING

    def _comments(self, number: int, reviews: Iterable[CommentOrReview], lines: Iterable[LineComment]) -> list[Comment]:
        """Fetches the plain comments, and merges them with the reviews and their comments on `lines`."""
        plain = self._api.each(CommentOrReview, f"/issues/{number}/comments")
        found = [
            replace(each, ours=self._is_ours(each.author), trusted=self._is_maintainer(each.author))
            for each in comments.merged(plain, reviews, lines)
        ]
        if not any("@" in each.body for each in found):
            return found
        return comments.with_mentions(found, self._login, owner=self._repository.full_name.split("/")[0])

    def _is_maintainer(self, login: str) -> bool:
        return bool(login) and not login.endswith("[bot]") and (self._is_ours(login) or self._may_write(login))

    def _issues_api(self) -> Api:
        return self._api

    def _as_own(self, issue: AuthoredIssue) -> OwnIssue | None:
        ours = issue.pull_request is None and issue.user is not None and issue.user.login == self._login
        return OwnIssue(issue.number, issue.body or "", issue.state == "open") if ours else None

    def _pulls(self, **filters: str) -> Iterator[Pull]:
        return self._api.each(self._pull_shape, "/pulls", under=None, **filters)

    def _from(self, branch: str, state: str) -> Iterator[PullRequest]:
        pulls = self._pulls(state=state, **self._head_filter(branch))
        return (self._view(pull) for pull in pulls if pull.head.branch == branch and self._is_internal(pull))

    def _is_internal(self, pull: Pull) -> bool:
        return pull.head.repository_id == self._repository.id

    def _view(self, pull: Pull) -> PullRequest:
        title, marked = hosted.read_title(pull.title)
        could_be_ours = self._is_internal(pull) and is_our_branch(pull.head.branch)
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

    def _head_filter(self, branch: str) -> dict[str, str]:
        """The query that narrows a list of pull requests to one branch, if the server has one."""
        return {}

    @abstractmethod
    def _opened_by(self, login: str) -> dict[str, str]:
        """The query that narrows a list of issues to one author."""

    @abstractmethod
    def _create(self, new: NewPullRequest) -> Pull: ...

    @abstractmethod
    def _send_merge(self, number: int, head: str, strategy: str, subject: str, body: str) -> None:
        """With no `subject`, the server writes the commit message."""
