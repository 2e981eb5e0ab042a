import json
import shutil

import pytest

from tests.support.member import APPROVES, FINDS_NOTHING, proposes

MONDAY = "2027-03-01T{}:00+00:00".format
MISSPELT = {"argv": ["pytset"], "enabled": True}
TIRELESS = {"code": {"skip_when_covered": False}}
AUDIT = {"brief": "builtin:code-audit"}


def test_a_successful_wake_exits_0_and_is_recorded_once(make_member):
    member = make_member()

    member("run-due", at=MONDAY("09:00"), expect=0)
    again = member("run-due", at=MONDAY("09:15"), expect=0)

    assert member.query("SELECT outcome FROM runs") == [("completed",)]
    assert again.stdout == ""
    assert "not due; the next run is due at 2027-03-02 02:00 UTC" in again.stderr


def test_missed_periods_collapse_into_one_run(make_member):
    member = make_member(FINDS_NOTHING, loop=TIRELESS)

    for time in (MONDAY("09:00"), "2027-03-20T09:00Z", "2027-03-20T09:15Z"):
        member("run-due", at=time, expect=0)

    assert member.audits() == 2


def test_a_clock_that_is_set_back_runs_nothing_twice(make_member):
    member = make_member(FINDS_NOTHING, loop=TIRELESS)

    for time in (MONDAY("02:05"), MONDAY("01:50"), MONDAY("02:10")):
        member("run-due", at=time, expect=0)

    assert member.audits() == 1


def test_a_time_that_happens_twice_when_the_clocks_go_back_runs_once(make_member):
    member = make_member(
        FINDS_NOTHING, timezone="Europe/Berlin", loop={"code": {"schedule": "daily@2:30", **TIRELESS["code"]}}
    )

    for time in ("2027-10-31T00:35Z", "2027-10-31T01:35Z"):
        member("run-due", at=time, expect=0)

    assert member.audits() == 1
    assert member.status(at="2027-10-31T01:40Z")["loops"][0]["next_due"] == "2027-11-01T02:30:00+01:00"


def test_a_changed_schedule_is_due_at_once_but_a_respelt_one_is_not(make_member):
    member = make_member(FINDS_NOTHING, loop=TIRELESS)
    member("run-due", at=MONDAY("09:00"), expect=0)

    member.configure(loop={"code": {"schedule": "Daily @ 2:00"}})("run-due", at=MONDAY("09:05"), expect=0)
    assert member.audits() == 1
    member.configure(loop={"code": {"schedule": "weekly@SUN,04:00"}})("run-due", at=MONDAY("09:10"), expect=0)
    assert member.audits() == 2


def test_a_failing_slot_gets_three_tries_with_backoff(make_member):
    member = make_member("exit 1")
    times = ("09:00", "09:04", "09:06", "09:15", "09:17", "12:00")

    codes = [member("run-due", at=MONDAY(time)).code for time in times]

    assert codes == [1, 0, 1, 0, 1, 0]
    assert json.loads((member.state / "health.json").read_text()) == {
        "failing_loops": ["code"],
        "busy_until": None,
    }


def test_a_retry_does_not_pay_again_for_an_audit_whose_review_failed(make_member):
    member = make_member(reviewer="exit 1")
    member("run-due", at=MONDAY("09:00"), expect=1)

    member.configure(reviewer=APPROVES)
    member("run-due", at=MONDAY("09:06"), expect=0)

    assert (member.audits(), member.only_pull_request().draft) == (1, False)


def test_due_loops_run_by_priority_and_a_wake_opens_one_pull_request(make_member):
    quiet = {"name": "command", "argv": ["sh", "-c", FINDS_NOTHING]}
    other = {"name": "command", "argv": ["sh", "-c", proposes("echo More. >> README.md")]}
    loops = {
        "last": {**AUDIT, "schedule": "hourly", "priority": 200, "engine": "other"},
        "first": {**AUDIT, "schedule": "hourly", "priority": 1, "engine": "quiet"},
        "manual": AUDIT,
    }
    member = make_member(engine={"quiet": quiet, "other": other}, loop=loops)

    member("run-due", at=MONDAY("09:00"), expect=0)
    assert member.query("SELECT loop FROM runs ORDER BY id") == [("first",), ("code",)]

    member("run-due", at=MONDAY("09:15"), expect=0)
    assert member.query("SELECT loop FROM runs ORDER BY id")[2:] == [("last",)]


def test_force_runs_a_loop_that_is_not_due_and_needs_its_name(make_member):
    member = make_member(FINDS_NOTHING)
    member("run-due", expect=0)

    member("run-due", "--force", expect=2)
    member("run-due", "--loop", "code", "--force", expect=0)

    assert member.audits() == 2


def test_pending_checks_are_waited_for_without_using_up_a_weekly_slot(make_member, forge_host):
    weekly = {"code": {"schedule": "weekly@MON,02:00"}}
    member = make_member(host=forge_host, forge={"required_workflows": ["tests"]}, loop=weekly)
    member.repository.set_check("tests", "main", "pending")
    for time in ("09:00", "09:06", "09:17", "09:38"):
        member("run-due", at=MONDAY(time), expect=3)
    assert "waiting to try again" in member("run-due", at=MONDAY("09:45"), expect=0).stderr

    member.repository.set_check("tests", "main", "success")
    member("run-due", at=MONDAY("11:00"), expect=0)

    assert (member.audits(), len(member.pull_requests())) == (1, 1)


def test_failing_checks_use_up_the_slot_without_calling_the_engine(make_member):
    member = make_member(forge={"required_workflows": ["tests"]})
    member.repository.set_check("tests", "main", "failure")

    member("run-due", at=MONDAY("09:00"), expect=3)
    member("run-due", at=MONDAY("12:00"), expect=0)

    assert member.audits() == 0


def test_a_missing_key_costs_no_slot_however_long_it_is_missing(make_member):
    member = make_member(engine={"name": "claude", "argv": None, "review_argv": None})
    for minute in range(4):
        assert "ANTHROPIC_API_KEY" in member("run-due", at=MONDAY(f"09:0{minute}"), expect=1).stdout

    member.configure(FINDS_NOTHING, engine={"name": "command"})("run-due", at=MONDAY("09:05"), expect=0)

    assert member.audits() == 1


def test_with_its_state_deleted_a_repository_does_not_run_a_slot_again(make_member):
    member = make_member(FINDS_NOTHING)
    member("run-due", at=MONDAY("09:00"), expect=0)
    shutil.rmtree(member.state)

    member("run-due", at=MONDAY("09:15"), expect=0)

    assert (member.last_run(), member.audits()) == (("no_change", "already-ran"), 0)


@pytest.mark.parametrize(
    ("target", "reason"),
    [({"path": "libs"}, "target-missing"), ({"path": ".", "validation": [MISSPELT]}, "gate-unavailable")],
)
def test_a_wrong_setting_costs_neither_an_audit_nor_the_slot(make_member, target, reason):
    member = make_member(FINDS_NOTHING, target={"app": target})
    member("run-due", at=MONDAY("09:00"), expect=3)
    assert (member.last_run(), member.audits()) == (("blocked", reason), 0)

    member.configure(target=None)("run-due", at=MONDAY("09:10"), expect=0)

    assert member.audits() == 1


@pytest.mark.parametrize(
    ("pushed", "audits"), [({"other.txt": "x\n"}, 1), ({"app.py": "add = lambda a, b: a - b\n"}, 2)]
)
def test_saved_work_moves_to_the_new_base_or_is_done_again(make_member, pushed, audits):
    member = make_member(reviewer="exit 1")
    member("run-due", at=MONDAY("09:00"), expect=1)
    base = member.repository.push(pushed)

    member.configure(reviewer=APPROVES)("run-due", at=MONDAY("09:06"), expect=0)

    assert (member.show(member.only_pull_request(), "--no-patch", "--format=%P"), member.audits()) == (base, audits)
