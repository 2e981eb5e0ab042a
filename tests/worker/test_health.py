"""What needs a person shows after the first wake, in every view alike, and goes when it is mended."""

import re

import pytest

from tests.dashboard.test_command import reading
from tests.support.agents.scripted_model import BAD_TOKEN, NO_CREDIT, ScriptedModel
from tests.support.forges.local_forge import refuse_changes
from tests.support.member import FINDS_NOTHING, FIX, gates, proposes

DAY = "2031-03-{:02}T09:00:00+00:00".format
AT = "2031-03-03T{}:00+00:00".format


def repairs(member, at):
    """As a reader with none of the runner's secrets sees them."""
    without = {"env": dict.fromkeys(member.env.keys() & {"MODEL_KEY", "GITEA_TOKEN", "GITHUB_TOKEN"}, "")}
    status = member("status", "--json", at=at, expect=0, **without).json()
    items = member("inbox", "--json", at=at, expect=0, **without).json()["items"]
    assert [item["next"] for item in items if item["kind"] == "repair"] == [each["next"] for each in status["repairs"]]
    assert (status["health"] in ("healthy", "paused")) == (not status["repairs"])
    return {each["reason"]: f"{each['problem']} {each['next']}" for each in status["repairs"]}


def served(member, at):
    """The dashboard's page and its metrics."""
    with reading(member.start("dashboard", "--port", "0", at=at)) as client:
        return client.get("/").text, client.get("/metrics").text


@pytest.mark.parametrize(("refusal", "reason"), [(BAD_TOKEN, "engine-auth"), (NO_CREDIT, "engine-no-credit")])
def test_a_refused_key_shows_everywhere_until_a_run_works(make_member, refusal, reason):
    nothing = {"final": {"status": "none", "summary": "All is well."}}
    with ScriptedModel([refusal | {"repeat": True}]) as model:
        member = make_member().use_model("claude", model)
        member("run-due", at=AT("09:00"), expect=1)
        assert "MODEL_KEY" in repairs(member, AT("09:01"))[reason]
        member("run-due", at=AT("09:20"), expect=3)
        assert list(repairs(member, AT("09:21"))) == [reason]

    page, metrics = served(member, AT("09:21"))
    assert reason in page
    assert "touchstone doctor" in page
    assert re.search(r"touchstone_member_ok\S+ 0", metrics)
    assert f'reason="{reason}"' in metrics

    with ScriptedModel([nothing]) as model:
        member.use_model("claude", model, key="another-made-up-key")("run-due", at=AT("09:40"), expect=0)
    assert repairs(member, AT("09:41")) == {}


@pytest.mark.parametrize(
    ("settings", "reason", "named"),
    [
        (
            {"target": {"app": {"path": ".", "validation": [{"argv": ["zig", "build"], "enabled": True}]}}},
            "gate-unavailable",
            "zig",
        ),
        ({"target": {"app": gates("true", path="moved")}}, "target-missing", "moved"),
        ({"engine": {"name": "codex", "argv": None, "review_argv": None}}, "engine-key-missing", "OPENAI_API_KEY"),
        ({"engine": {"argv": ["sh", "-c", "exit 7"]}}, "engine-failed", "touchstone run code"),
        ({"engine": {"argv": ["sh", "-c", "git init -q tools"]}}, "change-unreadable", "tools"),
        ({"target": {"app": gates("./chek.sh")}}, "gate-unavailable", "chek.sh"),
        ({"loop": {"code": {"require_proof": True}}}, "no-test-gate", "require_proof"),
    ],
)
def test_a_fault_of_the_set_up_is_a_repair_after_one_wake(make_member, settings, reason, named):
    member = make_member().configure(**settings)
    member("run-due", at=AT("09:00"))

    assert named in repairs(member, AT("09:01"))[reason]
    assert f"Repair: code: {reason}" in member("status", at=AT("09:01")).stdout
    member("pause", at=AT("09:02"), expect=0)
    assert repairs(member, AT("09:03")) == {}


def test_a_change_that_breaks_a_sound_gate_is_no_repair(make_member):
    member = make_member(target={"app": gates("grep -q 'a - b' app.py")})
    member("run-due", at=AT("09:00"), expect=3)

    assert repairs(member, AT("09:01")) == {}


def test_an_outage_needs_a_person_only_when_it_lasts(make_member):
    with ScriptedModel([{"status": 503, "error": {"message": "down"}, "repeat": True}]) as model:
        member = make_member().use_model("claude", model)
        seen = [
            (member("run-due", at=AT(time)), list(repairs(member, AT(time))))[1] for time in ("09:00", "10:00", "11:00")
        ]

    assert seen == [[], [], ["engine-unavailable"]]


def test_a_revoked_token_shows_though_no_loop_is_due(make_member, gitea_host):
    member = make_member(host=gitea_host)
    member("run-due", at=AT("09:00"), expect=0)

    member("run-due", at=AT("09:15"), env={"GITEA_TOKEN": "0" * 40})
    assert "GITEA_TOKEN" in repairs(member, AT("09:16"))["forge-denied"]

    member("run-due", at=AT("09:30"), expect=0)
    assert repairs(member, AT("09:31")) == {}


def test_a_wake_that_cannot_read_its_secrets_shows(make_member, tmp_path):
    member = make_member(FINDS_NOTHING)
    member("run-due", "--secrets", str(tmp_path / "gone.env"), at=AT("09:00"), expect=78)
    assert "gone.env" in " ".join(repairs(member, AT("09:01")).values())

    member("run-due", at=AT("09:15"), expect=0)
    assert repairs(member, AT("09:16")) == {}


def test_a_failing_workflow_shows_until_a_wake_sees_it_pass(make_member):
    member = make_member(forge={"required_workflows": ["build"]})
    member.repository.set_check("build", "main", "failure")
    for time in ("09:00", "09:15"):
        member("run-due", at=AT(time))
        assert '"build" is failing on main' in repairs(member, AT(time))["base-checks-failing"]

    member.repository.set_check("build", "main", "success")
    member("run-due", at=AT("09:30"), expect=0)
    assert repairs(member, AT("09:31")) == {}


@pytest.mark.parametrize("schedule", ["hourly", "weekly@MON,02:00"])
def test_a_repository_that_is_not_woken_says_so(make_member, schedule):
    member = make_member(FINDS_NOTHING, loop={"code": {"schedule": schedule}})
    assert "install-scheduler" in repairs(member, DAY(3))["not-started"]

    member("run-due", at=DAY(3), expect=0)
    assert repairs(member, AT("15:00")) == {}
    assert "since 2031-03-03 09:00" in repairs(member, DAY(12))["overdue"]
    assert re.search(r"reported <time[^>]*>9 days ago", served(member, "2031-03-12T10:00:00+00:00")[0])

    member("run-due", at=DAY(12), expect=0)
    assert repairs(member, DAY(12)) == {}


def test_a_pull_request_with_a_failing_check_is_not_offered_for_merging(make_member):
    member = make_member(loop={"code": {"max_follow_ups": 0}}, forge={"reap_after_hours": 10**6})
    member("run-due", at=AT("09:00"), expect=0)
    member.repository.set_check("lint", member.only_pull_request().branch, "failure")
    member("run-due", at=AT("09:15"), expect=0)

    (item,) = member("inbox", "--json", at=AT("09:16")).json()["items"]
    assert item["kind"] == "fix"
    assert "lint" in item["next"]


def test_a_pull_request_with_a_standing_objection_is_not_offered_for_merging(make_member):
    member = make_member(loop={"code": {"max_follow_ups": 0}})
    member("run-due", expect=0)
    member.repository.request_changes(member.only_pull_request().number, "This breaks callers.")
    member("run-due", expect=0)

    (item,) = member("inbox", "--json").json()["items"]
    assert (item["kind"], "asked for changes" in item["next"]) == ("fix", True)


def test_a_budget_of_zero_is_a_repair_as_no_wait_ends_it(make_member):
    with ScriptedModel([]) as model:
        member = make_member(budget={"monthly_usd": 0}).use_model("claude", model)
        member("run-due", at=AT("09:00"), expect=3)

    assert "raise budget.monthly_usd" in repairs(member, AT("09:01"))["no-budget"]


@pytest.mark.parametrize(("decision", "pull_requests"), [("close", 0), ("reanalyze", 1)])
def test_a_refused_push_is_a_repair_and_can_be_discarded(make_member, decision, pull_requests):
    member = make_member()
    hook = refuse_changes(member.repository, "commits must be signed")
    member("run-due", at=AT("09:00"), expect=1)
    (finding,) = member.status()["findings"]
    told = repairs(member, AT("09:01"))["push-rejected"]
    assert "must be signed" in told
    assert f"touchstone resume {finding['id']} reanalyze" in told

    hook.unlink()
    member("resume", finding["id"][:6], decision, at=AT("09:05"), expect=0)
    member("run-due", at=AT("09:15"), expect=0)

    assert (repairs(member, AT("09:16")), len(member.pull_requests())) == ({}, pull_requests)
    assert (member.state / "kept-patches" / f"{finding['id']}.patch").exists()


def test_a_broken_gate_costs_no_audit(make_member):
    """The agent heeds its prompt, which lists the changes that it must not make again."""
    heedful = f'grep -q "Make add() add" && {{ {FINDS_NOTHING}; exit; }}\n{proposes(FIX)}'
    member = make_member(heedful, target={"app": gates("true", cwd="tset")})
    for day in range(3, 9):
        member("run-due", at=DAY(day), expect=3)
    assert member.audits() == 0
    assert list(repairs(member, DAY(8))) == ["gate-cannot-run"]

    member.configure(target={"app": gates("true")})("run-due", at=DAY(9), expect=0)

    assert member.only_pull_request().title == "Make add() add"
    assert repairs(member, DAY(9)) == {}
