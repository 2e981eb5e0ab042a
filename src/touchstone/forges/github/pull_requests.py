"""Pull requests on GitHub: opening, editing, drafts, reading reviews and merging."""

import time
from urllib.parse import quote

from touchstone.core.errors import TouchstoneError
from touchstone.forges.common import hosted
from touchstone.forges.common.api import Api
from touchstone.forges.common.hosted_forge import HostedForge
from touchstone.forges.common.schema import CommentOrReview, LineComment, Protection, Pull
from touchstone.forges.github import schema
from touchstone.ports.forge import Behind, Comment, MergeRules, NewPullRequest, Refused, Undecided

# GitHub starts to work out the state when it is first asked for.
_PAUSES = (0.5, 1.0, 2.0)
_MERGEABLE = ("clean", "has_hooks", "unstable")
_UNMET = {
    "REVIEW_REQUIRED": "it needs an approving review",
    "CHANGES_REQUESTED": "a reviewer has asked for changes",
    "blocked": "a rule of the base branch is not met",
    "dirty": "it conflicts with the base branch",
    "draft": "it is a draft",
}
_QUERY = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewDecision mergeQueue { id } } }
}"""


class GitHubPullRequests(HostedForge):
    _pull_shape = schema.GitHubPull
    _last_updated_first = (("sort", "updated"), ("direction", "desc"))
    _graphql: Api

    def edit_pull_request(self, number: int, *, title: str, body: str, draft: bool) -> None:
        pull = self._api.get(schema.GitHubPull, f"/pulls/{number}")
        native = draft if pull.draft == draft else self._set_draft(pull.node_id, draft=draft)
        title = hosted.write_title(title, marked=draft and not native)
        self._api.patch(f"/pulls/{number}", {"title": title, "body": body})

    def comments(self, number: int) -> list[Comment]:
        reviews = list(self._api.each(CommentOrReview, f"/pulls/{number}/reviews"))
        lines = self._api.each(LineComment, f"/pulls/{number}/comments") if reviews else ()
        return self._comments(number, reviews, lines)

    def remove_label(self, number: int, label: str) -> None:
        self._api.delete(f"/issues/{number}/labels/{quote(label, safe='')}")

    def merge_rules(self, branch: str) -> MergeRules:
        """Reads both rulesets and classic protection. Only an administrator may see the latter's details."""
        name, settings = quote(branch, safe=""), self._api.get(schema.Settings, "")
        protected = self._api.get(Protection, f"/branches/{name}").protected
        rules = self._api.each_if_offered(schema.Rule, f"/rules/branches/{name}")
        path = f"/branches/{name}/protection"
        classic = self._api.each_if_offered(schema.ClassicProtection, path, paged=False) if protected else []
        allowed = {
            "merge": settings.allow_merge_commit,
            "squash": settings.allow_squash_merge,
            "rebase": settings.allow_rebase_merge,
        }
        strategies = set(filter(allowed.get, allowed))
        for rule in rules:
            strategies &= set(rule.merge_methods or strategies)
        linear = [rule.type == "required_linear_history" for rule in rules]
        if any(linear) or any(each.linear_history for each in classic):
            strategies.discard("merge")
        has_queue = any(rule.type == "merge_queue" for rule in rules)
        return MergeRules(protected or bool(rules), settings.allow_auto_merge, frozenset(strategies), has_queue)

    def _head_filter(self, branch: str) -> dict[str, str]:
        return {"head": f"{self._repository.full_name.split('/')[0]}:{branch}"}

    def _create(self, new: NewPullRequest) -> Pull:
        fields = {"head": new.branch, "base": new.base, "body": new.body}
        try:
            native = {**fields, "title": hosted.write_title(new.title, marked=False), "draft": new.draft}
            return self._api.post(schema.GitHubPull, "/pulls", native)[0]
        except Refused as refusal:
            if not new.draft or not _lacks_drafts(str(refusal)):
                raise
        marked = {**fields, "title": hosted.write_title(new.title, marked=True)}
        return self._api.post(schema.GitHubPull, "/pulls", marked)[0]

    def _set_draft(self, node_id: str, *, draft: bool) -> bool:
        """Returns whether it is now a draft. Only GraphQL can change that, and some repositories have no drafts."""
        mutation = "convertPullRequestToDraft" if draft else "markPullRequestReadyForReview"
        query = f"mutation($id: ID!) {{ {mutation}(input: {{pullRequestId: $id}}) {{ clientMutationId }} }}"
        try:
            schema.graphql(self._graphql, schema.Empty, query, id=node_id)
        except TouchstoneError as error:
            if not _lacks_drafts(str(error)):
                raise
            return False
        return draft

    def _send_merge(self, number: int, head: str, strategy: str, subject: str, body: str) -> None:
        self._check_rules_are_met(number, head)
        message = {"commit_title": subject, "commit_message": body} if subject else {}
        self._api.send_once("PUT", f"/pulls/{number}/merge", {"sha": head, "merge_method": strategy, **message})

    def _check_rules_are_met(self, number: int, head: str) -> None:
        """Raises unless a contributor could merge. GitHub's merge call lets an administrator bypass the rules."""
        status = self._merge_status(number)
        if (status.state, status.head) != ("open", head):
            raise TouchstoneError("merge-refused", f"pull request {number} is no longer open at {head[:12]}")
        owner, name = self._repository.full_name.split("/")
        reviews = schema.graphql(self._graphql, schema.Reviews, _QUERY, owner=owner, name=name, number=number)
        if reviews and reviews.queue:
            raise TouchstoneError("merge-refused", "the base branch has a merge queue, which Touchstone does not use")
        if reviews and reviews.decision not in (None, "APPROVED"):
            raise _unmet(str(reviews.decision))
        if reviews is None or status.mergeable_state == "unknown":
            raise Undecided("merge-refused", "GitHub has yet to work out whether it may be merged")
        if status.mergeable_state == "behind":
            raise Behind("merge-refused", "its branch is not up to date with the base branch")
        if status.mergeable_state not in _MERGEABLE:
            raise _unmet(status.mergeable_state)

    def _merge_status(self, number: int) -> schema.MergeStatus:
        for pause in _PAUSES:
            status = self._api.get(schema.MergeStatus, f"/pulls/{number}")
            if status.mergeable_state != "unknown" or status.state != "open":
                return status
            time.sleep(pause)
        return self._api.get(schema.MergeStatus, f"/pulls/{number}")


def _unmet(word: str) -> TouchstoneError:
    return TouchstoneError("merge-refused", _UNMET.get(word, f'GitHub gives its state as "{word}"'))


def _lacks_drafts(message: str) -> bool:
    return "draft pull requests are not supported" in message.lower()
