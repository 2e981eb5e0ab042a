from datetime import UTC, datetime

from touchstone.pipeline.history import conversation
from touchstone.pipeline.history.thread import thread_of
from touchstone.ports.forge import Comment
from touchstone.system.mirror import Mirror


def said(name, body, *, ours=False):
    return Comment(str(name), "comment", body, "ann", ours, True, datetime(2026, 1, 1, tzinfo=UTC))


def answer(name, did, seen):
    return said(
        name,
        f"Done.\n\n<!-- touchstone-note {conversation.Note(did=did, head='a', answers=seen).model_dump_json()} -->",
        ours=True,
    )


def test_a_long_thread_keeps_the_request_and_the_newest_comments(tmp_path):
    comments = [said(0, "/touchstone revise " + "x" * 60_000), *(said(n, f"{n} " + "y" * 995) for n in range(1, 301))]

    thread, left_out = thread_of(comments, comments[:1], Mirror(tmp_path), "a")

    assert 35_000 < sum(len(each.text) for each in thread) <= 40_000 and len(thread) + left_out == 301
    assert thread[0].is_request and thread[-1].text.startswith("300 ")


def test_a_failed_request_is_not_tried_again_but_still_holds_a_merge_even_if_a_comment_is_deleted():
    done, failed = said(1, "/touchstone revise this"), said(4, "/touchstone revise that")
    comments = [done, answer(3, "push", "deleted"), failed, answer(5, "fail", "4"), answer(6, "push", None)]

    assert (conversation.open_requests(comments), conversation.asking_to_revise(comments)) == ([], [failed])
