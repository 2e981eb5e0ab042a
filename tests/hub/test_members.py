"""Real members that have joined a real hub by its address."""

import pytest

from tests.support.agents.scripted_model import ScriptedModel
from tests.support.forges.local_forge import LocalHost
from tests.support.hub import Recipient
from tests.support.member import APPROVES, FILES, Member, held, proposes, wait_until_held
from tests.support.waiting import wait_until

PRICES = {"prices": {"input": 1000, "output": 0, "cached": 0}}


@pytest.fixture
def members(touchstone, tmp_path):
    def make(name):
        repository = LocalHost().create(tmp_path / name, FILES)
        member = Member(touchstone, repository, tmp_path / f"{name}.state")
        return member.configure(proposes(), APPROVES, forge={"slug": repository.slug})

    return make("first"), make("second")


def start(hub, members, **budget):
    """The hub has heard from each member."""
    hub.start([member.repository.slug for member in members], **budget)
    for member in members:
        hub.join(member)("reconcile", expect=0)


def healths(hub, expect=0):
    return {each["member"]: each["health"] for each in hub.fleet("status", "--json", expect=expect).json()["members"]}


def test_a_full_queue_calls_no_engine_and_a_merge_hands_its_place_on(hub, members):
    first, second = members
    start(hub, members, max_open_pull_requests=1)

    first("run-due", expect=0)
    refused, skipped = second("run-due", expect=3), second("run-due", expect=0)

    assert "(fleet-queue-full)" in refused.stdout and "merge or close one" in skipped.stderr
    assert second.audits() == 0 and len(second.query("SELECT 1 FROM runs")) == 1
    assert "Open pull requests: 1 of 1. Running: 0 of 2. Waiting: 1." in hub.fleet("status").stdout
    (item,) = hub.fleet("inbox", "--json").json()["items"]
    assert hub.fleet("trace", item["finding"][:6], "--json").json() == first("trace", item["finding"], "--json").json()
    page = hub.request("/change", method="GET", params={"member": item["member"], "id": item["finding"]})
    assert "return a + b" in page.text

    first("restore", "--empty", expect=0)
    first("run-due")
    assert hub.use()["open_pull_requests"] == 1 and not hub.wants_awake(second.repository.slug)

    first.repository.merge(first.only_pull_request().number)
    first("run-due")
    assert [hub.wants_awake(member.repository.slug) for member in members] == [False, True]
    second("run-due", expect=0)

    assert second.only_pull_request().state == "open"
    total = hub.fleet("usage", "--json").json()["total"]
    assert (total["opened"], total["merged"]) == (2, 1)
    assert [row["calls"] for row in hub.fleet("usage", "--by", "brief", "--json").json()["by_brief"]] == [1, 1]


def test_a_killed_runs_turn_is_freed_by_its_next_wake_and_a_run_by_hand_waits_for_it(hub, members):
    first, second = members
    start(hub, members, max_parallel_runs=1)
    with first.configure(held(proposes())).start("run-due") as running:
        wait_until_held(first)
        running.kill()

    with second.start("run", "code") as waiting:
        wait_until(lambda: hub.use()["waiting"])
        assert second.audits() == 0
        first("reconcile", expect=0)
        assert waiting.wait() == 0, waiting.stderr.read()

    assert len(second.pull_requests()) == 1 and hub.use()["running"] == []


def test_without_its_hub_a_member_looks_after_its_pull_request_and_starts_nothing(hub, members):
    first, second = members
    start(hub, members)
    first("run-due", expect=0)
    first.repository.merge(first.only_pull_request().number)
    hub.kill()

    first("run-due", expect=0)
    for _ in range(3):
        second("run-due", expect=0)

    assert first.status()["findings"][0]["state"] == "merged" and second.audits() == 0
    assert [repair["reason"] for repair in second.status()["repairs"]] == ["hub-unavailable"]
    assert "(hub-needed)" in second("run", "code", expect=3).stdout
    assert "does not answer" in hub.fleet("status", expect=1).stderr
    hub.start()
    second("run-due", expect=0)
    assert (second.status()["health"], len(second.pull_requests())) == ("healthy", 1)


def test_a_member_that_is_away_is_paused_before_it_does_anything(hub, members):
    first, _ = members
    slug = first.repository.slug
    start(hub, members)

    assert "there is no loop" in hub.fleet("pause", "cod", "--member", slug, expect=1).stdout
    hub.fleet("pause", "--member", slug, "--reason", "a release")

    assert healths(hub)[slug] == "paused"
    assert "a release" in first("run-due", expect=0).stderr and first.audits() == 0
    first("unpause", expect=0)
    first("run-due", expect=0)
    assert first.audits() == 1


def test_a_wrong_token_or_an_address_that_would_expose_it_is_a_repair_at_once(hub, members):
    first, second = members
    start(hub, members)

    first("run-due", env={"TOUCHSTONE_HUB_TOKEN": second.env["TOUCHSTONE_HUB_TOKEN"]}, expect=0)
    checks = first("doctor", "--json", env={"TOUCHSTONE_HUB_URL": "http://hub.example.invalid"}).json()["checks"]

    (repair,) = first.status()["repairs"]
    assert repair["reason"] == "hub-denied" and "touchstone fleet token" in repair["next"] and first.audits() == 0
    assert "https://" in next(check["summary"] for check in checks if check["id"] == "hub")
    printed = hub.fleet("token", "--member", first.repository.slug).stdout
    assert dict(line.split("=") for line in printed.splitlines()).items() <= first.env.items()
    second.configure(loop={"code": {"shedule": "hourly"}})("run-due", expect=78)
    assert healths(hub, expect=1)[second.repository.slug] == "failing"


def test_the_fleets_budget_ends_a_call_and_a_refused_key_is_told_once(hub, members):
    first, second = members
    with (
        Recipient() as recipient,
        ScriptedModel([{"shell": "env", "usage": [1000, 0, 0], "repeat": True}], "key") as model,
    ):
        hub.env["TOUCHSTONE_NOTIFY"] = recipient.address
        first.use_model("codex", model, "another-key", budget=PRICES)
        second.use_model("codex", model, "key", budget=PRICES)
        start(hub, members, monthly_usd=2.5)

        first("run-due"), first("run-due")
        wait_until(recipient.alerts)
        second("run-due", expect=1)
        second("run", "code", expect=3)

    (alert,) = recipient.alerts()
    assert alert["message"].startswith(f"{first.repository.slug}: code: engine-auth")
    assert hub.use()["spent_usd"] == 3 and second.last_run() == ("blocked", "budget-spent")
    seen_by_agent = str(model.requests[-1]["body"])
    assert "PATH=" in seen_by_agent and "TOUCHSTONE_HUB" not in seen_by_agent
