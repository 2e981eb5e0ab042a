"""Makes one thread of a pull request's comments, its reviews and their comments on lines."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Literal

from touchstone.forges.common.mentions import mentions
from touchstone.forges.common.schema import Account, CommentOrReview, LineComment
from touchstone.ports.forge import Comment, Passage

_KINDS: dict[str, Literal["comment", "changes_requested", "approved"]] = {
    "APPROVED": "approved",
    "CHANGES_REQUESTED": "changes_requested",
    "REQUEST_CHANGES": "changes_requested",
    "COMMENTED": "comment",
    "COMMENT": "comment",
}
# Gitea dates a review before it stores the comments that came with it.
_SENT_TOGETHER = timedelta(seconds=10)
_OUR_NOTE = "<!-- touchstone-"


def merged(
    plain: Iterable[CommentOrReview], reviews: Iterable[CommentOrReview], lines: Iterable[LineComment]
) -> list[Comment]:
    """Oldest first. None is marked as ours or as trusted yet."""
    on_lines = list(lines)
    found = [
        _comment(f"comment-{each.id}", each.user, each.at, [Passage(each.body or "")]) for each in plain if each.at
    ]
    for review in reviews:
        found += _of_review(review, [each for each in on_lines if each.pull_request_review_id == review.id])
    return sorted(found, key=lambda comment: comment.at)


def with_mentions(comments: Sequence[Comment], login: str, *, owner: str) -> list[Comment]:
    """Marks the comments that mention us.

    If our account is a person's, others who mention it mean that person, so only the account's own mentions count.
    """
    by_hand = any(each.author == login and _OUR_NOTE not in each.body for each in comments)
    is_a_person = by_hand or login.casefold() == owner.casefold()
    return [
        replace(each, mentions_us=any(mentions(passage.text, login) for passage in each.passages))
        if each.trusted and (each.author == login or not is_a_person)
        else each
        for each in comments
    ]


def _of_review(review: CommentOrReview, lines: Sequence[LineComment]) -> Iterator[Comment]:
    """Gitea files a reply under the review that it answers. It has its own author and time, so it stands alone."""
    if review.at is None or review.dismissed or review.state not in _KINDS:
        return
    own = [each for each in lines if each.user == review.user and each.created_at <= review.at + _SENT_TOGETHER]
    whole = _comment(f"review-{review.id}", review.user, review.at, [Passage(review.body or ""), *map(_passage, own)])
    yield replace(whole, kind=_KINDS[review.state], commit=review.commit_id or None)
    for reply in (each for each in lines if each not in own):
        yield _comment(f"line-{reply.id}", reply.user, reply.created_at, [_passage(reply)])


def _comment(name: str, user: Account | None, at: datetime, passages: Sequence[Passage]) -> Comment:
    return of_passages(name, user.login if user else "", at, passages)


def of_passages(name: str, author: str, at: datetime, passages: Sequence[Passage]) -> Comment:
    said = tuple(each for each in passages if each.text)
    body, parts = "\n\n".join(map(_with_place, said)), said if any(each.path for each in said) else ()
    return Comment(name, "comment", body, author, ours=False, trusted=False, at=at, parts=parts)


def _passage(said: LineComment) -> Passage:
    line, first = (said.line, said.start_line) if said.line else (said.original_line, said.original_start_line)
    return Passage(
        said.body, said.path, line or None, first, said.diff_hunk or "", said.commit_id if said.line else None
    )


def _with_place(passage: Passage) -> str:
    place = ":".join(str(part) for part in (passage.path, passage.line) if part)
    return f"{place}: {passage.text}" if place else passage.text
