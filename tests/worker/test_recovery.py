import signal
import sys

import pytest

from tests.support.agents.scripted_model import NO_CREDIT, ScriptedModel
from tests.support.forges.github.routing import Reply
from tests.support.git import git
from tests.support.member import (
    FINDS_NOTHING,
    held,
    is_running,
    lingering_child,
    proposes,
    release,
    wait_until_held,
)
from tests.support.waiting import wait_until

AT = "2027-03-01T{}:00Z".format
WEEKLY = {"code": {"schedule": "weekly@MON,02:00"}}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc")


@linux_only
@pytest.mark.parametrize(("sent", "code"), [(signal.SIGTERM, 143), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_stopped_runner_leaves_no_process_and_the_next_wake_runs_the_slot_at_once(make_member, sent, code):
    linger, marker = lingering_child()
    member = make_member(f"{linger}; {held('true')}")
    with member.start("run-due", at=AT("09:00")) as runner:
        wait_until_held(member)
        wait_until(lambda: is_running(marker))
        runner.send_signal(sent)
        assert runner.wait() == code
    wait_until(lambda: not is_running(marker))

    member.configure(proposes())("run-due", at=AT("09:00"), expect=0)

    assert member.query("SELECT reason FROM runs ORDER BY id") == [("interrupted",), ("pull-request-opened",)]


def test_a_run_that_keeps_killing_its_runner_is_given_up_after_three_tries(make_member):
    member = make_member(held("true"))
    for minute in range(3):
        with member.start("run-due", at=AT(f"09:0{minute}")) as runner:
            assert any("audit by" in line for line in runner.stderr)
            runner.kill()

    assert "not due" in member("run-due", at=AT("10:00"), expect=0).stderr


def test_a_second_wake_steps_aside_and_a_manual_run_is_refused(make_member):
    member = make_member(held(proposes()))
    with member.start("run-due") as first:
        wait_until_held(member)
        assert "another run is going on" in member("run-due", expect=0).stderr
        member("run", "code", expect=3)
        release(member)
        assert first.wait() == 0

    assert len(member.pull_requests()) == 1


@pytest.mark.parametrize("engine", ["claude", "codex"])
@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ({"status": 401, "error": {"type": "authentication_error", "message": "invalid key"}}, "engine-auth"),
        (NO_CREDIT, "engine-no-credit"),
        ({"status": 429, "headers": {"retry-after": "3000"}}, "engine-rate-limited"),
    ],
)
def test_an_engine_that_refuses_is_named_and_left_to_cool(make_member, engine, reply, reason):
    with ScriptedModel([reply, {"final": {"status": "none", "summary": "Fine."}}]) as model:
        member = make_member(loop=WEEKLY).use_model(engine, model)
        member("run-due", at=AT("09:00"), expect=1)
        assert member.last_run() == ("failed", reason)

        member("run-due", at=AT("09:30"), expect=3)
        assert (member.last_run(), len(model.requests)) == (("blocked", "engine-cooldown"), 1)

        member("run-due", at=AT("10:05"), expect=0)
        assert member.last_run() == ("no_change", "nothing-found")


def test_a_new_key_lifts_the_cooldown(make_member):
    with ScriptedModel([{"final": {"status": "none", "summary": "Fine."}}], token="the-right-key") as model:
        member = make_member().use_model("claude", model, key="the-wrong-key")
        member("run", "code", expect=1)
        assert "code" in (member.state / "health.json").read_text()

        member.use_model("claude", model, key="the-right-key")("run", "code", expect=0)


def test_timeouts_and_outages_do_not_use_up_a_weekly_slot(make_member):
    member = make_member("sleep 600", engine={"timeout_seconds": 1}, loop=WEEKLY)
    for time in ("09:00", "10:00"):
        assert "engine-timeout" in member("run-due", at=AT(time), expect=1).stdout
    with ScriptedModel([{"status": 503, "repeat": True}]) as model:
        member.use_model("codex", model, timeout_seconds=600)
        for time in ("11:00", "12:00"):
            assert "engine-unavailable" in member("run-due", at=AT(time), expect=1).stdout

    member.configure(FINDS_NOTHING, engine={"name": "command", "base_url": None, "api_key_env": None, "model": None})
    member("run-due", at=AT("13:00"), expect=0)

    assert member.last_run() == ("no_change", "nothing-found")


def test_a_branch_that_a_person_has_taken_is_never_overwritten(make_member, forge_host):
    member = make_member(host=forge_host)
    member("run", "code", "--dry-run", expect=0)
    (patch,) = (member.state / "kept-patches").iterdir()
    theirs = member.repository.push({"mine.txt": "mine\n"}, f"touchstone/fix-{patch.stem}")

    member("run", "code", expect=0)

    assert member.repository.branches()[f"touchstone/fix-{patch.stem}"] == theirs
    assert member.changed_files(member.only_pull_request()) == ["app.py"]


def test_a_publication_that_failed_is_finished_without_the_engine_or_its_loop(make_member, github_host):
    member = make_member(host=github_host)
    github_host.fail("POST", r"/pulls$", Reply(502, {"message": "Bad Gateway"}), times=99)
    member("run", "code", expect=1)
    assert member.status()["findings"][0]["state"] == "proposed"
    github_host.server.faults.clear()

    member.configure(loop={"code": None})("run-due", expect=0)

    assert (member.only_pull_request().labels, member.audits()) == (("touchstone:code",), 1)


def test_logs_and_working_copies_do_not_pile_up(make_member):
    member = make_member("mkdir -p a/b; chmod 0 a/b a; " + FINDS_NOTHING)
    member("run", "code", expect=0)
    for number in range(150):
        (member.state / f"run-logs/old-{number}.log").touch()
    (member.state / "work/copy-0a1b2c3d/repo").mkdir(parents=True)
    (member.state / "mirror.git/refs/heads/main.lock").touch()
    git(member.checkout, "commit", "--allow-empty", "--message", "Move on")
    git(member.checkout, "push")

    member("run", "code", expect=0)

    assert len(list((member.state / "run-logs").iterdir())) == 100
    assert not list((member.state / "work").iterdir())


def test_a_paused_loop_keeps_its_slot_until_it_is_unpaused(make_member):
    member = make_member()
    member("pause", "code", "--reason", "release week", expect=0)

    assert "release week" in member("run-due", expect=0).stderr
    member("run", "code", expect=3)
    assert member.status()["loops"][0]["paused"]
    assert "still paused" in member("unpause", expect=0).stdout

    member("unpause", "code", expect=0)
    member("run-due", expect=0)
    assert (member.audits(), len(member.pull_requests())) == (1, 1)


def test_a_file_named_paused_stops_every_loop(make_member):
    member = make_member()
    member.state.mkdir()
    (member.state / "PAUSED").touch()

    member("run-due", expect=0)
    assert member.pushed_nothing()

    member("unpause", expect=0)
    member("run-due", expect=0)
    assert len(member.pull_requests()) == 1


def test_a_pause_during_a_run_stops_it_before_it_publishes_and_keeps_its_work(make_member):
    member = make_member(held(proposes()))
    with member.start("run-due") as runner:
        wait_until_held(member)
        member("pause", expect=0)
        release(member)
        assert runner.wait() == 3
    assert member.pushed_nothing()

    member("unpause", expect=0)
    member("run-due", expect=0)

    assert (member.audits(), len(member.pull_requests())) == (1, 1)
