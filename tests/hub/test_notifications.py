"""What people are told, through Apprise and a real server."""

from datetime import UTC, datetime

import pytest

from tests.support.hub import Recipient
from touchstone.core.autonomy.levels import Standing
from touchstone.core.hub.messages import Status
from touchstone.core.reporting.report import FindingSummary, LoopSummary, Report, Setback
from touchstone.hub.notifications import Notifications
from touchstone.notifiers.apprise import addresses_in


@pytest.fixture
def recipient():
    with Recipient() as server:
        yield server


def tick(core, seconds):
    core.now += seconds
    Notifications(core.database, core.settings).tick(core.now)


def report(core, member, cause=None, detail="it was refused", findings=(), loops=()):
    now = datetime.fromtimestamp(core.now, UTC)
    setbacks = {"wake": Setback(cause=cause, detail=detail, since=now)} if cause else {}
    whole = Report(repository=member, written_at=now, loops=loops, runs=(), findings=findings, tallies=())
    core.check_in(member, platform="compose")
    core.records.receive(member, Status(report=whole, setbacks=setbacks), core.now)


def test_a_cause_is_told_once_for_all_its_members_and_again_only_if_it_returns(make_core, recipient):
    core = make_core(range(100), addresses=[recipient.address])
    for _ in range(3):
        for number, member in enumerate(core.settings.members):
            report(core, member, "engine-auth", f"key {number} was refused")
            tick(core, 8)

    first, second = recipient.messages
    assert first["title"] == "Touchstone, acme: acme/0 needs you" and "fleet secret set NAME" in first["message"]
    assert second["title"] == "Touchstone, acme: 99 members need you" and second["message"].count("engine-auth") == 1
    report(core, "acme/7")
    report(core, "acme/7", "engine-auth")
    tick(core, 900)
    assert len(recipient.messages) == 3


def test_silence_is_told_unless_the_member_is_working(make_core, recipient):
    core = make_core("ab", addresses=[recipient.address])
    core.ask("acme/b", seconds=5 * 3600)

    tick(core, 2 * 3600)
    assert recipient.messages == []
    tick(core, 3600), tick(core, 3600)

    (message,) = recipient.messages
    assert message["message"].startswith("acme/a: the hub has not heard from it since 2031-03-03 01:00 UTC")


def test_a_message_waits_for_a_service_that_is_down_and_is_not_repeated_to_the_others(make_core, recipient, caplog):
    with Recipient() as broken:
        core, broken.status = make_core("a", addresses=[recipient.address, broken.address]), 500
        report(core, "acme/a", "forge-denied")
        for _ in range(3):
            tick(core, 61)
        (repair,) = core.records.own_repairs(core.now)
        broken.status = 200
        tick(core, 61)

    assert repair.problem.endswith("address 2 (json)") and "a-secret-path" not in caplog.text
    assert [sum("forge-denied" in m["message"] for m in each.messages) for each in (recipient, broken)] == [1, 1]


def test_the_digest_comes_once_a_day_if_something_waits_and_its_words_stay_text(make_core, recipient):
    core = make_core("a", addresses=[recipient.address])
    facts = {"id": "1", "loop": "code", "state": "awaiting_checks", "risk": "low", "draft": False, "proof": "proven"}
    title, url = "Tell @everyone <!channel> [this](https://evil.example)", "https://git.example/acme/a/pulls/1"
    waiting = [FindingSummary(**facts, title=title, url=url, found_at=datetime.now(UTC))]

    for hour in range(48):
        report(core, "acme/a", findings=waiting if hour < 20 else ())
        tick(core, 3600)

    (digest,) = recipient.messages
    assert digest["title"] == "Touchstone, acme: 1 to merge" and url in digest["message"]
    assert not any(markup in digest["message"] for markup in ("@everyone", "<!", "](", "https://evil"))


def test_addresses_may_be_apart_by_spaces_or_commas():
    typed = " mailto://host?to=a@example.org,b@example.org, ntfy://host/topic\r\n json://host,"

    assert addresses_in(typed) == ["mailto://host?to=a@example.org,b@example.org", "ntfy://host/topic", "json://host"]


def test_a_member_that_can_only_report_its_failure_is_told_of_once(make_core, recipient):
    core = make_core("a", addresses=[recipient.address])
    damaged = Setback(cause="state-damaged", detail="it is cut short", since=datetime.now(UTC))

    for _ in range(5):
        core.records.receive("acme/a", Status(report=None, setbacks={"wake": damaged}), core.now)
        tick(core, 3600)

    (message,) = recipient.messages
    assert "state-damaged" in message["message"]


def test_a_new_level_is_told_once_with_its_evidence_and_next_step(make_core, recipient):
    core = make_core("a", addresses=[recipient.address])
    for level in ("merge", "merge", "ready", "ready"):
        facts = {"accepted": 20, "declined": 1, "next_level": "merge", "acceptances_needed": 20}
        now = Standing(level=level, ceiling="merge", why="#7 was reverted <!channel>", **facts)
        loop = LoopSummary(name="code", next_due=None, paused=False, failing=False, last_run=None, autonomy=now)
        report(core, "acme/a", loops=[loop])
        tick(core, 61)

    (message,) = recipient.messages
    assert message["title"] == "Touchstone, acme: a loop is now at ready"
    for words in ("acme/a, code: from merge to ready", "was reverted", "20 accepted, 1 declined", "80%: 20 more"):
        assert words in message["message"]
    assert "<" not in message["message"]
