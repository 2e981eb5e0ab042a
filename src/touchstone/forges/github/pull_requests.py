"""Looking after a pull request on GitHub."""

from collections.abc import Callable
from functools import cache, cached_property, partial
from urllib.parse import quote

from pydantic import BaseModel

from touchstone.forges.common import comments, hosted
from touchstone.forges.common.api import Api
from touchstone.forges.common.comments import LineComment, Said
from touchstone.forges.common.hosted import Protection
from touchstone.forges.common.hosted_forge import HostedForge
from touchstone.forges.github import merging, results
from touchstone.ports.forge import Check, Comment, MergeRules


class _Settings(BaseModel):
    allow_auto_merge: bool = False
    allow_merge_commit: bool = True
    allow_squash_merge: bool = True
    allow_rebase_merge: bool = True


class _Parameters(BaseModel):
    allowed_merge_methods: list[str] | None = None


class _Rule(BaseModel):
    type: str
    parameters: _Parameters = _Parameters()


class _Switch(BaseModel):
    enabled: bool = False


class _ClassicProtection(BaseModel):
    required_linear_history: _Switch = _Switch()


class GitHubKeeper(HostedForge):
    _graphql: Api
    _last_updated_first = (("sort", "updated"), ("direction", "desc"))

    def comments(self, number: int) -> list[Comment]:
        reviews = list(self._api.each(Said, f"/pulls/{number}/reviews"))
        lines = self._api.each(LineComment, f"/pulls/{number}/comments") if reviews else ()
        return comments.gather(self._comments(number), reviews, lines, self._is_ours, self._may_write)

    def _is_ours(self, author: str) -> bool:
        """A workflow's own token only reads for us. The App that writes is some other bot."""
        return author.endswith("[bot]") if self._login == "github-actions[bot]" else author == self._login

    def checks(self, commit: str) -> list[Check]:
        return results.checks(self._api, commit)

    def merge_rules(self, branch: str) -> MergeRules:
        """Rulesets and classic protection do not show each other, and only administrators see into the latter."""
        name, settings = quote(branch, safe=""), self._api.get(_Settings, "")
        protected = self._api.get(Protection, f"/branches/{name}").protected
        rules = self._api.each_if_offered(_Rule, f"/rules/branches/{name}")
        classic = (
            self._api.each_if_offered(_ClassicProtection, f"/branches/{name}/protection", paged=False)
            if protected
            else []
        )
        allowed = {
            "merge": settings.allow_merge_commit,
            "squash": settings.allow_squash_merge,
            "rebase": settings.allow_rebase_merge,
        }
        strategies = set(filter(allowed.get, allowed))
        for rule in rules:
            strategies &= set(rule.parameters.allowed_merge_methods or strategies)
        linear = [rule.type == "required_linear_history" for rule in rules]
        if any(linear) or any(each.required_linear_history.enabled for each in classic):
            strategies.discard("merge")
        has_queue = any(rule.type == "merge_queue" for rule in rules)
        return MergeRules(protected or bool(rules), settings.allow_auto_merge, frozenset(strategies), has_queue)

    def remove_label(self, number: int, label: str) -> None:
        self._api.delete(f"/issues/{number}/labels/{quote(label, safe='')}")

    def _send_merge(self, number: int, head: str, strategy: str, subject: str, body: str) -> None:
        merging.check_rules_are_met(self._api, self._graphql, self._repository.full_name, number, head)
        wording = {"commit_title": subject, "commit_message": body} if subject else {}
        self._api.send_once("PUT", f"/pulls/{number}/merge", {"sha": head, "merge_method": strategy, **wording})

    def _may_write(self, login: str) -> bool:
        """Asked, since `author_association` calls a member or a collaborator so even if they may only read."""
        return self._writes(login)

    @cached_property
    def _writes(self) -> Callable[[str], bool]:
        return cache(partial(hosted.may_write, self._api))
