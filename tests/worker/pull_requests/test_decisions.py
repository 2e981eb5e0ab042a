from datetime import UTC, datetime

import pytest

from tests.support.member import REJECTS, gates
from touchstone.app.repository import connect_forge
from touchstone.core.errors import Blocked, Transient
from touchstone.forges.local.client import LocalForge
from touchstone.pipeline.history import conversation
from touchstone.pipeline.history.conversation import Note
from touchstone.ports.forge import Comment
from touchstone.worker.pull_requests.decisions import resume

NOON = datetime(2026, 1, 5, 12, tzinfo=UTC)
OUR_NOTE = '<!-- touchstone-note {"did": "refuse", "head": "0"} -->'


def comment(body, *, trusted=True, ours=False):
    return Comment(body, "comment", body, "someone", ours, trusted, NOON)


def test_resume_approves_a_draft_once(make_member):
    member = make_member(reviewer=REJECTS, target={"app": gates("grep -q 'a + b' app.py")})
    member("run", "code", expect=0)
    branch = member.only_pull_request().branch

    member("resume", f"code-{branch}", "approve", expect=0)

    pull = member.only_pull_request()
    assert (pull.draft, pull.labels) == (False, ("touchstone:code",))
    member("resume", branch, "approve", expect=3)


def test_resume_reanalyze_lets_the_same_change_come_again(make_member):
    member = make_member(reviewer=REJECTS)
    member("run", "code", expect=0)

    member("resume", member.only_pull_request().branch, "reanalyze", expect=0)

    assert [pull.state for pull in member.pull_requests()] == ["closed", "open"]


@pytest.mark.parametrize(("problem", "words"), [("push", "pushed to"), ("gate", "the gate"), ("health", "not passed")])
def test_an_approval_is_refused(make_pulls, problem, words):
    gate = gates("false" if problem == "gate" else "true")
    pulls = make_pulls(target={"app": gate}, forge={"required_workflows": ["ci"]})
    pull = pulls.open(draft=True)
    pulls.repository.set_check("ci", "main", "failure" if problem == "health" else "success")
    if problem == "push":
        pulls.repository.push({"theirs.txt": "mine\n"}, pull.branch)

    with pulls.worker() as worker, pytest.raises(Blocked, match=words):
        resume(worker, "abc", "approve")
    assert pulls.member.only_pull_request().draft


def test_an_approval_from_before_the_push_is_refused_once_and_a_new_one_counts(make_pulls):
    pulls = make_pulls()
    pull = pulls.open(draft=True, follow_ups=1)
    pulls.repository.comment(pull.number, "/touchstone approve")
    with pulls.worker() as worker:
        conversation.say(
            connect_forge(worker.store.repository), pull.number, "Revised.", Note(did="push", head=pull.head)
        )
    pulls.reconcile()
    pulls.lose_state()
    pulls.reconcile(discover=True)
    _, refusal = pulls.replies(pull)
    assert "before the last push" in refusal
    assert pulls.member.only_pull_request().draft

    pulls.repository.comment(pull.number, "Read it.\r\n/touchstone approve")
    pulls.reconcile()
    assert not pulls.member.only_pull_request().draft


def test_a_comment_can_ask_to_reanalyze_which_lost_state_does_not_make_a_rejection(make_pulls):
    pulls = make_pulls()
    pulls.repository.comment(pulls.open().number, "It is stale.\n/touchstone reanalyze")
    assert pulls.reconcile().reanalyze == ["code"]

    pulls.lose_state()
    assert pulls.reconcile(discover=True).reanalyze == []
    found = pulls.finding()
    assert (found.state, found.memory, found.rejection) == ("closed", "forgotten", None)


def test_a_closing_that_an_outage_cut_short_is_finished_without_a_second_answer(make_pulls, monkeypatch):
    def unavailable(*_):
        raise Transient("forge-unavailable", "down")

    pulls = make_pulls()
    pull = pulls.open()
    pulls.repository.comment(pull.number, "/touchstone close")
    with monkeypatch.context() as outage:
        outage.setattr(LocalForge, "close_pull_request", unavailable)
        assert pulls.reconcile().has("inconclusive")

    assert pulls.reconcile().has("closed")
    assert len(pulls.replies(pull)) == 1


@pytest.mark.parametrize(
    ("said", "decisions"),
    [
        (comment("Fine.\r\n/Touchstone  Approve \r\n"), ["approve"]),
        (comment("/touchstone approve", trusted=False), []),
        (comment("/touchstone approve", ours=True), ["approve"]),
        (comment(f"/touchstone approve\n{OUR_NOTE}", ours=True), []),
        (comment("/touchstone close this is wrong"), ["close"]),
        (comment("> /touchstone approve"), []),
        (comment("Type\n```\n/touchstone approve\n```"), []),
        (comment("/touchstone approve if it passes"), []),
    ],
)
def test_a_decision_is_a_maintainers_line_of_its_own(said, decisions):
    assert [decision for _, decision in conversation.unanswered([said])] == decisions


def test_a_rejection_is_bounded_and_holds_only_maintainers_words():
    said = [
        comment("x" * 5_000),
        comment("Key ghp_" + "a1B2" * 9),
        comment("No", trusted=False),
        comment(f"No {OUR_NOTE}", ours=True),
    ]

    words = conversation.closing_reason(said)

    assert len(words) <= 1_000
    assert "Key" in words
    assert "a1B2" not in words
    assert "No" not in words
