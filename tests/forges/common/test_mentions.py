from datetime import UTC, datetime, timedelta

import pytest

from touchstone.forges.common.comments import merged, with_mentions
from touchstone.forges.common.mentions import mentions
from touchstone.forges.common.schema import CommentOrReview, LineComment
from touchstone.ports.forge import Comment

NOW = datetime(2026, 1, 1, tzinfo=UTC)
ADDRESSED = (
    "@fixer do it",
    "Well, @Fixer.",
    "(@fixer[bot])",
    "> Why?\n\n@fixer this",
    "```\nx\n```\r\n@fixer",
    "`a` @fixer `b`",
)
NOT_ADDRESSED = (
    *("fixer", "@fixers", "@fixer-two", "@fixer/team", "@fixer.io", "me@fixer", "https://example.invalid/@fixer"),
    *("> @fixer do it", "`@fixer`", "``a ` @fixer``", "```\n@fixer\n```", "~~~\n@fixer", "Code:\n\n    a\n    @fixer"),
    *("<!-- @fixer -->", "<pre>\n@fixer</pre>"),
)


@pytest.mark.parametrize("text", [*ADDRESSED, *NOT_ADDRESSED])
def test_only_a_comments_own_words_mention_an_app(text):
    assert mentions(text, "fixer[bot]") == (text in ADDRESSED)


def test_an_account_that_is_seen_to_be_a_persons_is_addressed_only_by_that_person():
    def addressed_by(*said, owner="acme"):
        comments = [Comment("", "comment", body, author, author == "ann", True, NOW) for author, body in said]
        return [each.author for each in with_mentions(comments, "ann", owner=owner) if each.mentions_us]

    assert addressed_by(("ann", "Revised.\n\n<!-- touchstone-note {} -->"), ("bob", "@ann more")) == ["bob"]
    assert addressed_by(("bob", "@ann please look"), owner="Ann") == []
    assert addressed_by(("bob", "@ann please look"), ("ann", "@ann rename it")) == ["ann"]


def test_a_reply_that_is_filed_under_a_review_has_its_own_author_and_time():
    def line(number, author, minutes):
        place = {"path": "a", "position": 0, "original_position": 4, "pull_request_review_id": 1}
        at = NOW + timedelta(minutes=minutes)
        return LineComment(id=number, user={"login": author}, body=f"Text {number}", created_at=at, **place)

    review = CommentOrReview(id=1, user={"login": "ann"}, submitted_at=NOW, state="REQUEST_CHANGES")

    thread = merged([], [review], [line(1, "ann", 0), line(2, "bob", 0), line(3, "ann", 5)])

    assert [(each.id, each.author, each.kind, each.body) for each in thread] == [
        ("review-1", "ann", "changes_requested", "a:4: Text 1"),
        ("line-2", "bob", "comment", "a:4: Text 2"),
        ("line-3", "ann", "comment", "a:4: Text 3"),
    ]
