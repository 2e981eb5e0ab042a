"""Pull requests on Gitea: opening, editing, labelling, reading reviews and merging."""

import logging
import time
from collections.abc import Sequence
from urllib.parse import quote

from touchstone.core.errors import TouchstoneError, Transient
from touchstone.forges.common import hosted
from touchstone.forges.common.hosted_forge import HostedForge
from touchstone.forges.common.schema import CommentOrReview, Label, LineComment, ListedLabel, Protection, Pull
from touchstone.forges.gitea import schema
from touchstone.ports.forge import Behind, Comment, MergeRules, NewPullRequest, Refused, Undecided

log = logging.getLogger(__name__)
WRITE_ACCESS_FIX = (
    "make its account an administrator of the repository, or an organization member with read:organization"
)
# After a push, Gitea refuses to merge until it has looked for conflicts.
_CHECKING_PAUSES = (0.5, 1.0, 2.0, 4.0)


class GiteaPullRequests(HostedForge):
    _pull_shape = schema.GiteaPull
    _last_updated_first = (("sort", "recentupdate"),)
    _writers_are_hidden = False
    """Set once the token has proved unable to find out who has write access."""

    def edit_pull_request(self, number: int, *, title: str, body: str, draft: bool) -> None:
        self._api.patch(f"/pulls/{number}", {"title": hosted.write_title(title, marked=draft), "body": body})

    def comments(self, number: int) -> list[Comment]:
        path = f"/pulls/{number}/reviews"
        reviews = list(self._api.numbered(CommentOrReview, path))
        annotated = (review for review in reviews if review.comments_count and not review.dismissed)
        lines = (line for review in annotated for line in self._api.each(LineComment, f"{path}/{review.id}/comments"))
        return self._comments(number, reviews, lines)

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        """Gitea ignores unknown names and allows duplicate labels, so only those that fail to attach are created."""
        lacking = self._attach(number, labels)
        for name in lacking:
            self._post_label(name)
        self._attach(number, lacking)

    def remove_label(self, number: int, label: str) -> None:
        for held in list(self._api.each(schema.LabelWithId, f"/issues/{number}/labels")):
            if held.name == label:
                self._api.delete(f"/issues/{number}/labels/{held.id}")

    def missing_labels(self, names: Sequence[str]) -> list[str]:
        known = {label.name for label in self._api.numbered(Label, "/labels")}
        lacking = [name for name in names if name not in known]
        shared = self._organization_labels() if lacking else set()
        if shared is None:
            why = "the organization may have such labels, which the token may not read (read:organization)"
            log.info("%s will be made when a pull request needs one, as %s", ", ".join(lacking), why)
        return [name for name in lacking if shared is not None and name not in shared]

    def create_label(self, name: str) -> None:
        if self.missing_labels([name]):
            self._post_label(name)

    def merge_rules(self, branch: str) -> MergeRules:
        settings = self._api.get(schema.Settings, "")
        allowed = {
            "merge": settings.allow_merge_commits,
            "squash": settings.allow_squash_merge,
            "rebase": settings.allow_rebase or settings.allow_rebase_explicit,
            "fast-forward": settings.allow_fast_forward_only_merge,
        }
        protected = self._api.get(Protection, f"/branches/{quote(branch)}").protected
        return MergeRules(protected, allows_auto_merge=True, strategies=frozenset(filter(allowed.get, allowed)))

    def _create(self, new: NewPullRequest) -> Pull:
        title = hosted.write_title(new.title, marked=new.draft)
        fields = {"head": new.branch, "base": new.base, "title": title, "body": new.body}
        return self._api.post(schema.GiteaPull, "/pulls", fields)[0]

    def _organization_labels(self) -> set[str] | None:
        """None if the token may not list them. A pull request can be given one even then."""
        owner = self._repository.full_name.split("/")[0]
        try:
            next(self._api.each(Label, "/teams"), None)
            return {label.name for label in self._rest.numbered(Label, f"/orgs/{owner}/labels")}
        except Refused as refusal:
            if refusal.status not in (403, 404, 405):
                raise
            # Only an organization's repository has teams.
            return set() if refusal.status == 405 else None

    def _post_label(self, name: str) -> None:
        fields = {"name": name, "color": f"#{hosted.LABEL_COLOUR}", "description": hosted.LABEL_DESCRIPTION}
        self._api.post(Label, "/labels", fields)

    def _label_key(self, label: ListedLabel) -> str:
        return str(label.id)

    def _attach(self, number: int, names: Sequence[str]) -> list[str]:
        """Returns the names that Gitea did not attach."""
        if not names:
            return []
        held = self._api.post(Label, f"/issues/{number}/labels", {"labels": list(names)}, repeatable=True)
        return [name for name in dict.fromkeys(names) if Label(name=name) not in held]

    def _send_merge(self, number: int, head: str, strategy: str, subject: str, body: str) -> None:
        """Without `force_merge`, Gitea holds an administrator to the branch's rules too."""
        self._check_no_objection_is_ignored(number)
        # Gitea trims each field, which would take the indent from the body's first line.
        message = {"MergeTitleField": f"{subject}\n\n{body}"} if subject else {}
        try:
            self._merge_once_checked(number, {"Do": self._style(strategy), "head_commit_id": head, **message})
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

    def _check_no_objection_is_ignored(self, number: int) -> None:
        """Where we cannot tell who may write, an objection that we ignore could be a maintainer's."""
        ignored = [comment for comment in self.comments(number) if not comment.trusted]
        objections = [
            each for each in ignored if each.kind == "changes_requested" or "/touchstone" in each.body.lower()
        ]
        if objections and self._writers_are_hidden:
            cause = f"{objections[0].author} may have objected, and Touchstone cannot tell who may write"
            raise TouchstoneError("merge-refused", f"{cause}; {WRITE_ACCESS_FIX}")

    def _style(self, strategy: str) -> str:
        if strategy == "rebase" and not self._api.get(schema.Settings, "").allow_rebase:
            return "rebase-merge"
        return "fast-forward-only" if strategy == "fast-forward" else strategy

    def _turns_unmergeable(self, number: int) -> bool:
        for pause in _CHECKING_PAUSES:
            time.sleep(pause)
            status = self._api.get(schema.MergeStatus, f"/pulls/{number}")
            if status.merged or not status.mergeable:
                return not status.merged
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
