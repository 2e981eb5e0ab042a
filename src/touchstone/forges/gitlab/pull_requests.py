"""Merge requests: listing, opening, editing, labelling and assigning them."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import islice, takewhile

from touchstone.core.conventions.branches import is_our_branch
from touchstone.core.errors import TouchstoneError
from touchstone.forges.common import hosted
from touchstone.forges.gitlab import schema, text
from touchstone.forges.gitlab.project import GitLabProject, label_list
from touchstone.ports.forge import DescriptionRules, NewPullRequest, PullRequest
from touchstone.system import clock

_SETTLED_AFTER = timedelta(minutes=10)
_LONGEST_DESCRIPTION = 1_000_000


class GitLabPullRequests(GitLabProject):
    def open_pull_requests(self) -> list[PullRequest]:
        return list(map(self._view, self._listed(state="opened")))

    def newest_pull_requests(self) -> Iterator[PullRequest]:
        return map(self._view, self._listed(state="all"))

    def pull_requests_from(self, branch: str) -> list[PullRequest]:
        return sorted(self._from(branch, "all"), key=lambda pull: -pull.number)

    def pull_request(self, number: int) -> PullRequest:
        return self._view(self._merge_request(number))

    def opened_at(self, number: int) -> datetime:
        return self._merge_request(number).created_at

    def head_ref(self, pull: PullRequest) -> str:
        return f"refs/merge-requests/{pull.number}/head"

    def description_rules(self) -> DescriptionRules:
        return DescriptionRules((".gitlab/merge_request_templates/Default.md",), _LONGEST_DESCRIPTION)

    def closed_with_news(self, cursor: str | None) -> tuple[list[PullRequest], str]:
        """The cursor is an update time from the server, but never later than this machine's clock."""
        since, now = datetime.fromisoformat(cursor) if cursor else None, clock.now()
        closed = self._listed(state="closed", order_by="updated_at")
        listed = islice(closed, hosted.MOST_WITH_CURSOR if since else hosted.MOST_WITHOUT_CURSOR)
        news = list(takewhile(lambda each: since is None or each.updated_at >= since, listed))
        if not news:
            return [], cursor or ""
        # A note soon after an update may leave the time as it was, so recent ones are read again.
        following = min(news[0].updated_at + timedelta(milliseconds=1), now - _SETTLED_AFTER)
        return list(map(self._view, news)), following.isoformat()

    def create_pull_request(self, new: NewPullRequest) -> PullRequest:
        """Looks again after a failure: the answer may have been lost, or another runner may have been first."""
        if existing := next(self._from(new.branch, "opened"), None):
            return existing
        # GitLab would open one from a branch that does not exist.
        if not self.has_branch(new.branch):
            raise TouchstoneError("forge-rejected", f'{self._slug} has no branch "{new.branch}"')
        fields = {"source_branch": new.branch, "target_branch": new.base, **_wording(new.title, new.body, new.draft)}
        try:
            return self._view(self._api.post(schema.MergeRequest, "/merge_requests", fields)[0])
        except TouchstoneError as error:
            may_exist = error.code in ("forge-unavailable", "forge-rejected")
            if may_exist and (created := next(self._from(new.branch, "opened"), None)):
                return created
            raise

    def edit_pull_request(self, number: int, *, title: str, body: str, draft: bool) -> None:
        self._api.put(f"/merge_requests/{number}", _wording(title, body, draft))

    def close_pull_request(self, number: int) -> None:
        if self._merge_request(number).state == "opened":
            self._api.put(f"/merge_requests/{number}", {"state_event": "close"})

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        """GitLab would create a missing label itself, but with nothing to show that it is ours."""
        if labels:
            for name in self.missing_labels(labels):
                self.create_label(name)
            self._api.put(f"/merge_requests/{number}", {"add_labels": label_list(labels)})

    def remove_label(self, number: int, label: str) -> None:
        self._api.put(f"/merge_requests/{number}", {"remove_labels": label_list([label])})

    def add_people(self, number: int, reviewers: Sequence[str], assignees: Sequence[str]) -> list[str]:
        """GitLab silently drops those without access, and on its free plan all but the first, so it is asked again."""
        before = self._merge_request(number)
        ids = {name: self._user_id(name) for name in {*reviewers, *assignees}}
        roles = {"reviewer_ids": (before.reviewers, reviewers), "assignee_ids": (before.assignees, assignees)}
        fields = {}
        for field, (present, names) in roles.items():
            held = [user.id for user in present or ()]
            if added := [each for each in dict.fromkeys(map(ids.get, names)) if each and each not in held]:
                fields[field] = [*held, *added]
        if fields:
            self._api.put(f"/merge_requests/{number}", fields)
        after = self._merge_request(number) if fields else before
        refused = (
            name
            for present, names in ((after.reviewers, reviewers), (after.assignees, assignees))
            for name in names
            if ids[name] not in {user.id for user in present or ()}
        )
        return list(dict.fromkeys(refused))

    def _user_id(self, name: str) -> int | None:
        found = next(self._rest.each(schema.User, "/users", username=name), None)
        return found.id if found and found.username.lower() == name.lower() else None

    def _merge_request(self, number: int) -> schema.MergeRequest:
        return self._api.get(schema.MergeRequest, f"/merge_requests/{number}")

    def _listed(self, **filters: str) -> Iterator[schema.MergeRequest]:
        query = {"order_by": "created_at", "sort": "desc", **filters}
        return self._api.each(schema.MergeRequest, "/merge_requests", under=None, **query)

    def _from(self, branch: str, state: str) -> Iterator[PullRequest]:
        listed = map(self._view, self._listed(state=state, source_branch=branch))
        return (pull for pull in listed if pull.internal and pull.branch == branch)

    def _view(self, request: schema.MergeRequest) -> PullRequest:
        internal, author = request.source_project_id == request.target_project_id, request.author
        could_be_ours = internal and is_our_branch(request.source_branch)
        ended_at = {"merged": request.merged_at, "closed": request.closed_at}
        return PullRequest(
            number=request.iid,
            url=request.web_url,
            # One that is `locked` is being merged, which can still fail.
            state="merged" if request.state == "merged" else "closed" if request.state == "closed" else "open",
            branch=request.source_branch,
            base=request.target_branch,
            head=request.sha or self._pending_head(request, internal),
            title=text.read_title(request.title),
            body=text.read_body(request.description),
            draft=request.draft,
            labels=tuple(request.labels),
            ours=could_be_ours and author is not None and author.id == self._user.id,
            ended_at=(ended_at[request.state] or request.updated_at) if request.state in ended_at else None,
            author=author.username if author else "",
            internal=internal,
        )

    def _pending_head(self, request: schema.MergeRequest, internal: bool) -> str:
        """A new merge request may have no commit until GitLab has prepared its diff."""
        tip = self._branch(request.source_branch) if internal and request.state == "opened" else None
        return tip.sha if tip else ""


def _wording(title: str, body: str, draft: bool) -> dict[str, str]:
    return {"title": text.write_title(title, draft=draft), "description": text.write_body(body)}
