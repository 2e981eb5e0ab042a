"""Earned autonomy, from the verdicts that people give to what the loop then does."""

import pytest

from tests.support.git import commit_files, git
from tests.support.member import FILES, proposes
from tests.support.waiting import wait_until
from touchstone.core.job import Job
from touchstone.core.outcomes import FindingRecord, RunResult
from touchstone.core.reporting.overview import Overview
from touchstone.dashboard.page import render_overview
from touchstone.state.ledger import Call
from touchstone.system import clock
from touchstone.worker import autonomy
from touchstone.worker.reporting import local_view

FIXED = FILES["app.py"].replace("a - b", "a + b")


def earning(start, ceiling="merge", **loop):
    settings = {"autonomy": {"start": start, "ceiling": ceiling}, "schedule": None, **loop}
    return {"forge": {"required_workflows": ["ci"]}, "loop": {"code": settings}}


def standing(pulls):
    with pulls.worker() as worker:
        return worker.store.standing("code")


def book_run(worker, finding):
    """What a run leaves in the ledger, without the cost of one."""
    ledger, (attempt, _) = worker.store.ledger, worker.start(Job(loop="code"), None)
    ledger.book_call(attempt.run, "code", Call("audit", "command", None, None), tokens=0, dollars=0)
    ledger.save_finding(FindingRecord(finding, "code", "shadowed", "A change", "low"))
    ledger.finish_run(attempt.run, RunResult("code", "rehearsed", "shadow", "kept", finding))


def open_own(pulls, finding, **options):
    with pulls.worker() as worker:
        book_run(worker, finding)
    return pulls.open(finding, **options)


def accept_many(pulls, count):
    with pulls.worker() as worker:
        for name in (f"kept{number:03}" for number in range(count)):
            book_run(worker, name)
            autonomy.accept(worker.store, name)


def test_verdicts_in_shadow_earn_drafts_and_a_new_brief_starts_again(make_pulls):
    pulls = make_pulls(
        loop={"code": {"autonomy": {"ceiling": "draft"}, "brief": "brief.md"}}, files={"brief.md": "Fix.\n"}
    )
    member = pulls.member
    assert "touchstone accept" in member("run", "code", expect=0).stdout and member.pushed_nothing()
    (loop,) = member("autonomy", "--json", expect=0).json()["loops"]
    (kept,) = loop["awaiting_verdict"]
    assert (loop["level"], loop["accepted"], loop["acceptances_needed"]) == ("shadow", 0, 5)

    assert "0 accepted, 1 declined" in member("decline", kept[:6], "--reason", "Too bold", expect=0).stdout
    total = member("memory", "stats", "--json", expect=0).json()["total"]
    assert (total["findings"], total["declined"], total["with_reason"]) == (1, 1, 1)
    accept_many(pulls, 4)
    assert "at draft (5 accepted, 0 declined" in member("accept", kept, expect=0).stdout

    member("run", "code", expect=0)
    pull = member.only_pull_request()
    assert pull.draft and "has not earned the right" in pull.body
    assert "merging or closing" in member("accept", kept, expect=3).stderr
    (member.checkout / "brief.md").write_bytes(b"\xef\xbb\xbfFix.\r\n\r\n")
    assert standing(pulls).level == "draft"
    (member.checkout / "brief.md").write_text("Fix more.\n")
    now = standing(pulls)
    assert (now.level, now.on_probation, now.accepted) == ("shadow", True, 0)


def test_on_gitea_it_merges_once_that_is_earned_and_a_revert_demotes_it_at_the_next_wake(make_pulls, gitea_host):
    pulls = make_pulls(host=gitea_host, **earning("shadow", schedule="monthly@1,02:00"))
    member, repository = pulls.member, pulls.repository
    repository.set_check("ci", "main", "success")
    repository.protect("main")
    accept_many(pulls, 19)
    member("run-due", expect=0)
    repository.set_check("ci", member.only_pull_request().branch, "success")
    assert not member.only_pull_request().draft and not pulls.reconcile().has("merged")

    with pulls.worker() as worker:
        book_run(worker, "twentieth")
        autonomy.accept(worker.store, "twentieth")
    wait_until(lambda: pulls.reconcile().has("merged"), seconds=30)
    # A loop without the setting would now answer from its idle cache.
    member("run-due", expect=0), member("run-due", expect=0)
    assert (standing(pulls).level, standing(pulls).accepted) == ("merge", 20)

    repository.switch_to("main")
    git(repository.clone, "revert", "--no-edit", "HEAD")
    git(repository.clone, "push", "--quiet", "origin", "HEAD:main")
    assert "from merge to ready" in member("run-due", expect=0).stderr

    said = member("autonomy", expect=0).stdout
    assert "code: ready" in said and "was reverted" in said and "20 accepted, 1 declined" in said
    total = member("usage", "--json", expect=0).json()["total"]
    assert (total["merged"], total["reverted"], total["merge_rate"]) == (1, 1, 0)
    with pulls.worker() as worker:
        overview = Overview.of_whole_reports([local_view(worker.store.repository)])
    page = render_overview(overview, clock.now(), None, "", 1)
    assert "was reverted" in page and "merge needs a lower bound of 80%" in page


def test_a_red_default_branch_drops_it_and_its_open_pull_request_becomes_a_draft(make_pulls):
    pulls = make_pulls(**earning("ready"))
    repository = pulls.repository
    repository.set_check("old", "main", "failure")
    first, second = open_own(pulls, "aaa"), open_own(pulls, "bbb", files={"b.py": b"b = 1\n"})
    repository.merge(first.number)
    repository.set_check("old", "main", "failure")
    pulls.reconcile()
    assert (standing(pulls).level, standing(pulls).accepted) == ("ready", 1)

    repository.set_check("ci", "main", "failure")
    pulls.reconcile(), pulls.reconcile()
    assert (standing(pulls).level, standing(pulls).accepted) == ("draft", 0)
    (reply,) = pulls.replies(second)
    assert repository.pull_requests()[1].draft and "failed its checks" in reply

    repository.set_check("ci", "main", "success")
    repository.comment(second.number, "/touchstone approve")
    pulls.reconcile(), pulls.reconcile()
    assert not repository.pull_requests()[1].draft


def test_three_rejections_drop_it_for_good_and_a_reanalysis_is_none(make_pulls):
    pulls = make_pulls(**earning("ready"))
    opened = [open_own(pulls, name) for name in ("aaa", "bbb", "ccc", "ddd")]
    pulls.repository.comment(opened[0].number, "/touchstone reanalyze")
    pulls.repository.close(opened[1].number), pulls.repository.close(opened[2].number)
    pulls.reconcile()
    assert (standing(pulls).level, standing(pulls).declined) == ("ready", 2)

    pulls.repository.close(opened[3].number)
    pulls.reconcile()
    pulls.member("memory", "forget", "ddd", expect=0)
    assert (standing(pulls).level, standing(pulls).declined) == ("draft", 3)


def test_at_merge_it_leaves_to_a_person_what_is_risky_or_what_another_brief_made(make_pulls):
    pulls = make_pulls(**earning("merge", protected_paths=["app.py"]))
    pulls.repository.protect("main")
    pull = open_own(pulls, "aaa")
    pulls.repository.set_check("ci", pull.branch, "success")
    pulls.reconcile()
    assert pulls.finding("aaa").waiting_for == "its risk is high"

    pulls.member.configure(agent=proposes("true"), loop={"code": {"protected_paths": None}})
    accept_many(pulls, 20)
    pulls.reconcile()
    assert standing(pulls).level == "merge" and "not made with the model and brief" in pulls.finding("aaa").waiting_for

    for flags, level in (({"auto_merge": False}, "ready"), ({"auto_merge": True, "shadow": True}, "shadow")):
        pulls.member.configure(loop={"code": flags})
        assert standing(pulls).level == level


def test_a_lost_state_is_on_probation_whatever_its_start(make_pulls):
    pulls = make_pulls(**earning("merge"))
    pulls.repository.merge(open_own(pulls, "aaa").number)
    pulls.lose_state()
    pulls.reconcile()

    now = standing(pulls)
    assert (now.level, now.on_probation, now.accepted) == ("draft", True, 0)


@pytest.mark.parametrize(
    ("later", "reverted"),
    [
        ({"app.py": FILES["app.py"], "notes.txt": "The test stays.\n"}, 1),
        ({"app.py": FIXED.replace("a + b", "b + a")}, 0),
        ({"test_app.py": "\n"}, 0),
    ],
)
def test_a_change_undone_by_hand_counts_as_reverted_in_any_loop_and_a_later_edit_does_not(make_pulls, later, reverted):
    pulls = make_pulls()
    pulls.open(files={"app.py": FIXED.encode(), "test_app.py": b"import app\n"})
    # A squash that keeps nothing of our commit.
    pulls.repository.push({"app.py": FIXED, "test_app.py": "import app\n"})
    pulls.repository.merge(1)
    pulls.reconcile(discover=True)
    pulls.repository.push(later)
    pulls.reconcile(discover=True), pulls.reconcile(discover=True)

    assert pulls.member.query("SELECT count(*) FROM events WHERE kind = 'reverted'") == [(reverted,)]


def test_a_start_above_the_ceiling_is_refused(make_member):
    said = make_member(loop={"code": {"autonomy": {"start": "merge"}}})("autonomy", expect=78).stderr
    assert 'loop.code.autonomy.start: "merge" is above the ceiling, "ready"' in said


def test_a_squashed_revert_counts_although_another_fix_follows_it(make_pulls):
    pulls = make_pulls(**earning("ready"))
    repository = pulls.repository
    open_own(pulls, "aaa", files={"app.py": FIXED.encode()})
    repository.merge(1)
    pulls.reconcile()
    repository.switch_to("main")
    for text, message in (
        (FILES["app.py"], "Undo it (#2)\n\nReverts acme/app#1"),
        (FIXED.replace("a + b", "b + a"), "Mend"),
    ):
        commit_files(repository.clone, {"app.py": text}, message)
    git(repository.clone, "push", "--quiet", "origin", "HEAD:main")

    pulls.reconcile()

    assert standing(pulls).level == "draft"


def test_a_loop_in_shadow_waits_for_verdicts_on_what_its_present_brief_made(make_pulls):
    pulls = make_pulls(loop={"code": {"autonomy": {}, "brief": "brief.md"}}, files={"brief.md": "Fix.\n"})
    member = pulls.member
    with pulls.worker() as worker:
        for number in range(10):
            book_run(worker, f"kept{number:03}")

    assert "accept or decline 10 changes" in member("run", "code", expect=3).stdout

    (member.checkout / "brief.md").write_text("Fix more.\n")
    assert member("autonomy", "--json").json()["loops"][0]["awaiting_verdict"] == []
    assert "does not count" in member("accept", "kept003", expect=0).stdout


def test_a_merge_that_touchstone_may_have_made_before_a_restore_is_no_verdict(make_pulls, tmp_path):
    pulls = make_pulls(**earning("merge"))
    pulls.repository.protect("main")
    pull = open_own(pulls, "aaa")
    pulls.member("backup", tmp_path / "backup", expect=0)
    pulls.repository.set_check("ci", pull.branch, "success")
    assert pulls.reconcile().has("merged")

    pulls.member("restore", tmp_path / "backup", expect=0)
    pulls.reconcile()

    assert standing(pulls).accepted == 0
