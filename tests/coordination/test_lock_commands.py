"""`touchstone lock`, and a loop that takes a lock, through the installed command."""

import json
from datetime import datetime

import pytest

from tests.support.member import FIX, proposes
from tests.support.relay import broken_relay, working_relay

KEY = "5e" * 32
# Ahead of the relay's clock, so that it finds nothing expired.
NOON, LATER = "2053-01-08T12:00:00+00:00", "2053-01-08T12:30:00+00:00"
SECONDS = int(datetime.fromisoformat(NOON).timestamp())


@pytest.fixture
def relay():
    with working_relay() as running:
        yield running


@pytest.fixture
def member(make_member, relay):
    made = make_member(
        locks={"relays": [relay.url], "namespace": "shop"}, loop={"code": {"lock": {"agent": "audit-agent"}}}
    )
    made.env["TOUCHSTONE_NOSTR_KEY"] = KEY
    return made


def test_a_lock_is_taken_and_completed_in_torchs_format_with_nothing_private(member, relay):
    assert "is held by this host" in member("lock", "acquire", "code", at=NOON, expect=0).stdout
    (claim,) = relay.events()
    with working_relay() as other:
        other.put_as_torch("audit-agent", claim["created_at"])
        (torch,) = other.events()
    ours, theirs = json.loads(claim["content"]), json.loads(torch["content"])
    assert claim["tags"] == torch["tags"]
    assert {key for key in ours if ours[key] != theirs.get(key)} == {"platform", "holder", "nonce"}

    member("lock", "acquire", "--agent", "audit-agent", at=NOON, expect=3)
    member("lock", "complete", "code", at=LATER, expect=0)
    assert member("lock", "check", "code", "--json", at=LATER, expect=3).json()["lock"]["status"] == "completed"
    relay.put_as_torch("docs-agent", SECONDS)
    listing = member("lock", "list", at=LATER, expect=0).stdout
    assert "audit-agent  daily    2053-01-08  completed" in listing
    assert "Ignored: 1 " in listing
    member("setup", expect=0)


def test_a_loop_spends_nothing_on_a_slot_that_another_holds_and_completes_its_own(member, relay):
    relay.put_as_torch("audit-agent", SECONDS)
    member.configure(proposes(f'test -z "$TOUCHSTONE_NOSTR_KEY"; {FIX}; echo {{}} > torch-config.json'))
    member.configure(locks={"trust_anyone": True})
    member("run-due", at=NOON, expect=0)
    assert (member.last_run(), member.audits()) == (("no_change", "lock-held"), 0)
    assert member.pushed_nothing()

    member.configure(locks={"trust_anyone": False})
    member("run-due", at=LATER, expect=0)
    assert "torch-config.json is protected" in member.only_pull_request().body.replace("`", "")
    contents = [json.loads(event["content"]) for event in relay.events()]
    assert [each["status"] for each in contents if each["platform"] == "touchstone"] == ["completed"]


def test_without_a_relay_a_run_is_deferred_and_then_fails_and_never_spends(member):
    with broken_relay("refuses") as dead:
        member.configure(locks={"relays": [dead], "strict": False, "max_deferrals": 1})
        member("run", "code", expect=3)
        member("run", "code", expect=1)
        assert member.query("SELECT reason FROM runs ORDER BY id") == [("lock-deferred",), ("lock-unavailable",)]
        assert member.audits() == 0
        health = member("lock", "health", expect=1).output
        assert "0 of 1 work" in health
        assert KEY not in health


def test_only_a_lock_needs_its_key_and_the_library(member, tmp_path):
    del member.env["TOUCHSTONE_NOSTR_KEY"]
    assert "FAIL  locks: TOUCHSTONE_NOSTR_KEY is not set" in member("doctor", "--offline").stdout

    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['nostr_sdk'] = None\n")
    without_extra = {"PYTHONPATH": str(tmp_path)}
    assert ".[nostr]" in member("lock", "list", env=without_extra, expect=1).stderr
    member("run", "code", "--dry-run", env=without_extra, expect=0)
