"""A pull request's comments and reviews, which GitHub and Gitea describe in nearly the same words."""

from collections.abc import Callable, Iterable
from typing import Literal

from pydantic import AliasChoices, AwareDatetime, BaseModel, Field

from touchstone.forges.common.hosted import Account
from touchstone.ports.forge import Comment

_KINDS: dict[str, Literal["comment", "changes_requested", "approved"]] = {
    "APPROVED": "approved",
    "CHANGES_REQUESTED": "changes_requested",
    "REQUEST_CHANGES": "changes_requested",
    "COMMENTED": "comment",
    "COMMENT": "comment",
}


class Said(BaseModel):
    """A comment or, with a `state` of its own, a review. One that is not yet submitted has no time."""

    id: int
    user: Account | None = None
    body: str | None = None
    at: AwareDatetime | None = Field(None, validation_alias=AliasChoices("submitted_at", "created_at"))
    state: str = "COMMENT"
    commit_id: str | None = None
    dismissed: bool = False
    comments_count: int = 0


class LineComment(BaseModel):
    pull_request_review_id: int | None = None
    user: Account | None = None
    path: str
    body: str
    line: int | None = Field(None, validation_alias=AliasChoices("line", "position"))

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.body}" if self.line else f"{self.path}: {self.body}"


def gather(
    comments: Iterable[Said],
    reviews: Iterable[Said],
    lines: Iterable[LineComment],
    is_ours: Callable[[str], bool],
    may_write: Callable[[str], bool],
) -> list[Comment]:
    on_lines = list(lines)
    found = []
    for source, said in [*(("comment", each) for each in comments), *(("review", each) for each in reviews)]:
        if said.at is None or said.dismissed or said.state not in _KINDS:
            continue
        # Someone else's reply must not borrow the reviewer's standing.
        own = (each for each in on_lines if (each.pull_request_review_id, each.user) == (said.id, said.user))
        parts = [said.body or "", *(map(str, own) if source == "review" else ())]
        author = said.user.login if said.user else ""
        remark = Comment(
            id=f"{source}-{said.id}",
            kind=_KINDS[said.state],
            body="\n\n".join(filter(None, parts)),
            author=author,
            ours=is_ours(author),
            trusted=bool(author) and not author.endswith("[bot]") and (is_ours(author) or may_write(author)),
            at=said.at,
            commit=said.commit_id or None,
        )
        found.append(remark)
    return sorted(found, key=lambda remark: remark.at)
