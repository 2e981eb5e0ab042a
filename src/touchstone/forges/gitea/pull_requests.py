"""Looking after a pull request on Gitea."""

import time
from functools import cached_property
from urllib.parse import quote

from pydantic import BaseModel

from touchstone.core.errors import TouchstoneError, Transient
from touchstone.forges.common import comments
from touchstone.forges.common.comments import LineComment, Said
from touchstone.forges.common.hosted import Protection
from touchstone.forges.common.hosted_forge import HostedForge
from touchstone.forges.common.refusals import Refused
from touchstone.forges.gitea import checks
from touchstone.forges.gitea.writers import FIX, Writers
from touchstone.ports.forge import Behind, Check, CheckState, Comment, MergeRules, Undecided

# After a push, Gitea refuses to merge until it has looked for conflicts.
_CHECKING_PAUSES = (0.5, 1.0, 2.0, 4.0)


class _Settings(BaseModel):
    allow_merge_commits: bool
    allow_squash_merge: bool
    allow_rebase: bool
    allow_rebase_explicit: bool = False
    allow_fast_forward_only_merge: bool = False


class _Label(BaseModel):
    id: int
    name: str


class _Standing(BaseModel):
    merged: bool
    mergeable: bool


class GiteaKeeper(HostedForge):
    _last_updated_first = (("sort", "recentupdate"),)

    def comments(self, number: int) -> list[Comment]:
        path = f"/pulls/{number}/reviews"
        reviews = list(self._api.numbered(Said, path))
        annotated = (review for review in reviews if review.comments_count and not review.dismissed)
        lines = (line for review in annotated for line in self._api.each(LineComment, f"{path}/{review.id}/comments"))
        return comments.gather(self._comments(number), reviews, lines, self._is_ours, self._may_write)

    def checks(self, commit: str) -> list[Check]:
        return checks.checks(self._api, commit)

    def required_check_state(self, name: str, commit: str) -> CheckState:
        return checks.commit_state(self._api, name, commit)

    def merge_rules(self, branch: str) -> MergeRules:
        settings = self._api.get(_Settings, "")
        allowed = {
            "merge": settings.allow_merge_commits,
            "squash": settings.allow_squash_merge,
            "rebase": settings.allow_rebase or settings.allow_rebase_explicit,
            "fast-forward": settings.allow_fast_forward_only_merge,
        }
        protected = self._api.get(Protection, f"/branches/{quote(branch)}").protected
        return MergeRules(protected, allows_auto_merge=True, strategies=frozenset(filter(allowed.get, allowed)))

    def remove_label(self, number: int, label: str) -> None:
        for held in list(self._api.each(_Label, f"/issues/{number}/labels")):
            if held.name == label:
                self._api.delete(f"/issues/{number}/labels/{held.id}")

    def _send_merge(self, number: int, head: str, strategy: str, subject: str, body: str) -> None:
        """Without `force_merge`, Gitea holds an administrator to the branch's rules too."""
        self._check_nobody_is_unheard(number)
        # Gitea trims each field, which would take the indent from the body's first line.
        wording = {"MergeTitleField": f"{subject}\n\n{body}"} if subject else {}
        try:
            self._merge_once_checked(number, {"Do": self._style(strategy), "head_commit_id": head, **wording})
        except Refused as refusal:
            if "behind the base branch" in str(refusal):
                raise Behind("merge-refused", str(refusal)) from None
            if "try again later" in str(refusal):
                raise Undecided("merge-refused", "Gitea has yet to work out whether it may be merged") from None
            raise
        except Transient as error:
            # Gitea answers 500 to a conflict that it has yet to notice.
            if "answered 500" in str(error) and self._turns_unmergeable(number):
                raise TouchstoneError("merge-refused", f"pull request {number} does not merge into its base") from None
            raise

    def _check_nobody_is_unheard(self, number: int) -> None:
        """Where we cannot tell who may write, an objection that we ignore could be a maintainer's."""
        ignored = [remark for remark in self.comments(number) if not remark.trusted]
        objections = [
            each for each in ignored if each.kind == "changes_requested" or "/touchstone" in each.body.lower()
        ]
        if objections and self._writers.are_hidden:
            cause = f"{objections[0].author} may have objected, and Touchstone cannot tell who may write"
            raise TouchstoneError("merge-refused", f"{cause}; {FIX}")

    def _style(self, strategy: str) -> str:
        if strategy == "rebase" and not self._api.get(_Settings, "").allow_rebase:
            return "rebase-merge"
        return "fast-forward-only" if strategy == "fast-forward" else strategy

    def _turns_unmergeable(self, number: int) -> bool:
        for pause in _CHECKING_PAUSES:
            time.sleep(pause)
            standing = self._api.get(_Standing, f"/pulls/{number}")
            if standing.merged or not standing.mergeable:
                return not standing.merged
        return False

    def _merge_once_checked(self, number: int, fields: dict[str, str]) -> None:
        request = ("POST", f"/pulls/{number}/merge", fields)
        for pause in _CHECKING_PAUSES:
            try:
                return self._api.send_once(*request)
            except Refused as refusal:
                if "try again later" not in str(refusal):
                    raise
            time.sleep(pause)
        return self._api.send_once(*request)

    def _may_write(self, login: str) -> bool:
        return self._writers.include(login)

    @cached_property
    def _writers(self) -> Writers:
        return Writers(self._rest, self._api)
