"""Merging on GitLab. The project sets the merge method, and a request chooses only whether to squash."""

import time

from touchstone.core.errors import TouchstoneError, Transient
from touchstone.forges.gitlab import schema
from touchstone.forges.gitlab.project import encoded
from touchstone.forges.gitlab.pull_requests import GitLabPullRequests
from touchstone.ports.forge import Behind, MergeRules, Refused, Undecided

_CHECKING_PAUSES = (0.5, 1.0, 2.0, 4.0)
_CHECKING = ("unchecked", "checking", "preparing", "approvals_syncing")
_OBSTACLES = {
    "not_approved": "it lacks an approval that the project requires",
    "requested_changes": "a reviewer has asked for changes",
    "discussions_not_resolved": "it has an unresolved thread",
    "ci_must_pass": "its pipeline must succeed first",
    "ci_still_running": "its pipeline is still running",
    "draft_status": "it is a draft",
    "conflict": "it conflicts with its base",
    "not_open": "it is not open",
}


class GitLabMerging(GitLabPullRequests):
    def merge_rules(self, branch: str) -> MergeRules:
        project = self._fetch_project()
        protected = self._api.get(schema.Branch, f"/repository/branches/{encoded(branch)}").protected
        return MergeRules(protected, True, _strategies(project), has_queue=bool(project.merge_trains_enabled))

    def merge(self, number: int, head: str, strategy: str, message: str = "") -> None:
        # With no SHA, the server merges whichever commit is current.
        if not head:
            raise _refusal(f"no commit was named for merge request {number}")
        project = self._fetch_project()
        if strategy not in (allowed := _strategies(project)):
            raise _refusal(f'the project merges by {" or ".join(sorted(allowed))}, and not by "{strategy}"')
        if project.merge_trains_enabled:
            raise _refusal("the project has merge trains, which a direct merge would bypass")
        self._check_mergeable(number, head)
        fields: dict[str, object] = {"sha": head, "squash": strategy == "squash"}
        if message and strategy == "squash":
            fields["squash_commit_message"] = message
        try:
            self._api.send_once("PUT", f"/merge_requests/{number}/merge", fields)
        except Refused as refusal:
            raise _refusal(str(refusal)) from None
        except Transient as error:
            # The merge may have happened, and only its response been lost.
            if error.code != "forge-unavailable" or not self._is_merged(number, head):
                raise
        else:
            if not self._is_merged(number, head):
                raise Undecided("merge-refused", "GitLab has yet to finish the merge")

    def _is_merged(self, number: int, head: str) -> bool:
        request = self._merge_request(number)
        return (request.state, request.sha) == ("merged", head)

    def _check_mergeable(self, number: int, head: str) -> None:
        """The merge itself would only answer "Method Not Allowed", whatever the reason."""
        request = self._once_checked(number, head)
        status = request.detailed_merge_status
        if request.sha != head:
            raise _refusal(f"merge request {number} is no longer at {head[:12]}")
        if not request.can_merge:
            fix = "give it the Maintainer role, or allow it to merge in the branch's protection"
            raise _refusal(f"{self._user.username} may not merge into {request.target_branch}; {fix}")
        if status == "need_rebase":
            raise Behind("merge-refused", f"merge request {number} is behind {request.target_branch}")
        if status != "mergeable":
            raise _refusal(_OBSTACLES.get(status, f'GitLab gives its merge status as "{status}"'))

    def _once_checked(self, number: int, head: str) -> schema.MergeRequest:
        """After a push, GitLab takes a moment to see the commit and to look for conflicts."""
        for pause in (0, *_CHECKING_PAUSES):
            time.sleep(pause)
            request = self._merge_request(number)
            tip = self._branch(request.source_branch) if request.sha != head and request.state == "opened" else None
            if request.detailed_merge_status not in _CHECKING and not (tip and tip.sha == head):
                return request
        raise Undecided("merge-refused", "GitLab has yet to work out whether it may be merged")


def _strategies(project: schema.Project) -> frozenset[str]:
    """Never `rebase`: GitLab's own would make a commit that nobody has checked, and then merge that."""
    plain = "fast-forward" if project.merge_method == "ff" else "merge"
    return frozenset({"always": ["squash"], "never": [plain]}.get(project.squash_option, [plain, "squash"]))


def _refusal(reason: str) -> TouchstoneError:
    return TouchstoneError("merge-refused", reason)
