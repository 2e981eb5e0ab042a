import json
import sqlite3
from argparse import Namespace
from contextlib import closing
from datetime import UTC, datetime

from tests.dashboard import fleets
from tests.support.agents.scripted_model import ScriptedModel
from tests.support.member import FINDING, FINDS_NOTHING, FIX, proposes
from touchstone.cli.views import answer_inbox
from touchstone.core.reporting.inbox import inbox
from touchstone.core.reporting.report import FindingSummary, MemberView, Report

APPROVE = {"final": {"verdict": "approve", "reason": "It adds."}}
NOTHING = {"final": {"status": "none", "summary": "Fine."}}


def test_usage_and_trace_follow_a_change_from_its_audit_to_its_merge(make_member):
    prices = {"prices": {"input": 1000, "cached": 0, "output": 0}}
    with ScriptedModel([{"shell": FIX}, {"final": FINDING}, APPROVE, NOTHING, NOTHING]) as model:
        member = make_member().use_model("codex", model, budget=prices)
        member("run", "code", expect=0)
        member.repository.merge(1)
        member("run", "code", expect=0)
        total = member("usage", "--json", expect=0).json()["total"]
        assert (total["tokens"], total["cost_per_merged_usd"], total["merge_rate"]) == (5000, 4.0, 1.0)

        member.configure(engine={"budget": None})("run", "code", expect=0)

    assert 4 < member("usage", "--json").json()["by_engine"][0]["cost_usd"] < 4.01
    # Earlier releases stored no cost for a model without `prices`.
    with closing(sqlite3.connect(member.state / "state.sqlite")) as connection, connection:
        connection.execute("UPDATE usage SET cost_usd = NULL WHERE cost_usd < 1")
    (member.state / "report.json").unlink()
    assert member("usage", "--json").json()["by_engine"][0]["cost_usd"] is None
    assert "$4.00 + unknown" in member("usage", expect=0).stdout
    finding = member.status()["findings"][0]["id"]
    story = member("trace", finding[:6], expect=0).stdout
    steps = ["add() subtracted", "It adds.", "git diff --check", "pull-request-opened", "state: merged"]
    assert sorted(steps, key=story.index) == steps
    assert "not a finding" in member("trace", "nope", expect=2).stderr


def test_the_report_on_disk_follows_runs_and_pauses(make_member):
    member = make_member(proposes(risk="high"))
    member("run", "code", expect=0)
    member.configure(FINDS_NOTHING)("pause", expect=0)

    report = Report.model_validate_json((member.state / "report.json").read_bytes())

    assert (report.loops[0].paused, report.runs[0].reason) == (True, "draft-opened")
    assert [item["kind"] for item in member("inbox", "--json", expect=0).json()["items"]] == ["decide"]


def test_the_inbox_leads_with_broken_members_then_what_is_ready_and_proven():
    def finding(name, state, risk="low", proof=None):
        found_at = datetime(2027, 1, 1, tzinfo=UTC)
        details = {"loop": "code", "draft": False, "url": None, "found_at": found_at}
        return FindingSummary(id=name, title=name, state=state, risk=risk, proof=proof, **details)

    findings = (
        finding("refused", "failed"),
        finding("risky", "awaiting_human", "high"),
        finding("unsure", "awaiting_human", "medium"),
        finding("ready", "awaiting_checks"),
        finding("proven", "awaiting_checks", proof="proven"),
    )
    report = Report(repository="a/a", written_at=datetime.now(UTC), loops=(), runs=(), findings=findings, tallies=())

    items = inbox([MemberView(name="a/a", health="healthy", report=report), MemberView(name="z/z", health="down")])

    assert [item.title for item in items] == ["down", "proven", "ready", "unsure", "risky", "refused"]


def test_the_inbox_counts_each_kind_and_gives_one_row_to_a_shared_cause(capsys):
    members = [fleets.refused_key(fleets.member(f"acme/m{n:03}"), f"key {n} was refused") for n in range(100)]
    stopped = "its container is stopped (exit 1); start it with `docker compose up -d acme-web`"
    members += [MemberView(name="acme/web", health="down", problems=[stopped])]
    members += [fleets.member("acme/api", findings=[fleets.finding(title="Two\nlines", proof="proven")])]

    answer_inbox(Namespace(json=False), members)

    assert capsys.readouterr().out.splitlines() == [
        "To repair: 101",
        "  100 members, acme/m000, acme/m001, acme/m002 and 97 more: engine-auth",
        "    For acme/m000: code: engine-auth: key 0 was refused",
        f"    Next, for acme/m000 and likewise the others: {members[0].repairs[0].next}",
        "    `touchstone fleet inbox --json` lists them all, and `--member OWNER/NAME` shows one.",
        "  acme/web: down: its container is stopped (exit 1)",
        "    Next: start it with `docker compose up -d acme-web`",
        "",
        "To merge: 1",
        "  acme/api: Two lines",
        "    3f9a1c07, low risk, proven, https://forge.example/pull/1",
        "",
        "101 to repair, 1 to merge, 0 to fix, 0 to decide, 0 not published.",
    ]
    answer_inbox(Namespace(json=True), members)
    items = json.loads(capsys.readouterr().out)["items"]
    assert (len(items), " ".join(items[0])) == (102, "kind member title finding risk proof url since next")
