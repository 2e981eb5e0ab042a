"""The lock protocol, against relays on loopback."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from threading import Barrier

import nostr_sdk as sdk
import pytest

from tests.support.relay import broken_relay, working_relay
from touchstone.config.loader import load_file
from touchstone.config.locks import LockSettings, LoopLock
from touchstone.coordination.nostr.locks import Locks
from touchstone.coordination.nostr.loop_lock import NostrLock
from touchstone.coordination.nostr.relays import Key
from touchstone.coordination.nostr.settings import lock_settings
from touchstone.core.errors import TouchstoneError
from touchstone.ports.coordination import RanElsewhere, Taken

DOCS = LoopLock(agent="docs-agent")


@pytest.fixture
def relay():
    with working_relay() as running:
        yield running


@pytest.fixture(autouse=True)
def move_clock(monkeypatch):
    """Noon on a Wednesday, far from midnight, and ahead of the relay so that it finds nothing expired."""
    real, offset = time.time, [datetime(2053, 1, 8, 12, tzinfo=UTC).timestamp() - time.time()]
    monkeypatch.setattr(time, "time", lambda: real() + sum(offset))
    return offset.append


def host(*relays, key=1, holder="a", **settings):
    return Locks(LockSettings(relays=list(relays), namespace="shop", **settings), Key(f"{key:064x}"), holder)


@pytest.mark.parametrize("keys", [range(1, 21), [1] * 20], ids=["a key each", "one key"])
def test_twenty_racing_claimants_agree_on_one_winner(relay, keys):
    authors = [Key(f"{key:064x}").shown for key in keys]
    hosts = [host(relay.url, key=key, holder=str(n), authors=authors) for n, key in enumerate(keys)]
    start = Barrier(len(hosts))

    def claim(locks):
        start.wait()
        try:
            return locks.acquire(DOCS).id
        except Taken:
            return None

    with ThreadPoolExecutor(len(hosts)) as pool:
        (winner,) = filter(None, pool.map(claim, hosts))
        assert set(pool.map(lambda locks: locks.check(DOCS).id, hosts)) == {winner}
    assert [e["id"] for e in relay.events() if json.loads(e["content"])["status"] == "started"] == [winner]


def test_only_listed_authors_count_unless_anyone_is_trusted(relay):
    friend, now = sdk.Keys.generate(), int(time.time())
    relay.put_as_torch("docs-agent", now)
    relay.put_as_torch("perf-agent", now, keys=friend)
    for content in ("not JSON", "[]", '{"agent": "\\u001b[2J"}'):
        relay.put([["d", "x"], ["t", "shop-lock-daily-2053-01-08"]], content, now)
    careful = host(relay.url, authors=[friend.public_key().to_bech32()])

    counted, ignored = careful.survey(["daily"])
    assert ([lock.agent for lock in counted], ignored, careful.check(DOCS)) == (["perf-agent"], 1, None)
    with pytest.raises(Taken, match=r"held by key \w+ \(codex\) until 2053-01-08T14:00"):
        host(relay.url, trust_anyone=True).acquire(DOCS)


def test_a_claim_expires_and_completed_work_lasts_for_its_day_or_week(relay, move_clock):
    locks, weekly, now = host(relay.url, trust_anyone=True), LoopLock(agent="fuzz", cadence="weekly"), int(time.time())
    relay.put_as_torch("docs-agent", now)
    relay.put_as_torch("fuzz", now, cadence="weekly", status="completed")
    move_clock(7201)
    assert locks.check(DOCS) is None
    relay.put_as_torch("docs-agent", now, status="completed")
    with pytest.raises(RanElsewhere):
        locks.acquire(DOCS)

    move_clock(4 * 86_400)
    assert (locks.check(DOCS), locks.check(weekly).status) == (None, "completed")
    move_clock(86_400)
    assert locks.check(weekly) is None


@pytest.mark.parametrize("fault", ["refuses", "silent", "hangs up"])
def test_a_dead_relay_is_never_taken_for_an_empty_one(fault):
    with broken_relay(fault) as dead:
        locks = host(dead, query_timeout_ms=200, publish_timeout_ms=200)
        with pytest.raises(TouchstoneError, match=f"0 of 1 relays answered, and the quorum is 1 .{dead}: "):
            locks.check(DOCS)
        assert locks.health(write=True)[0].problem


def test_a_fallback_makes_up_the_quorum_and_a_run_renews_and_releases_its_lock(relay, move_clock):
    class Facts:
        def drop_fact(self, name):
            pass

    with broken_relay("refuses") as dead, working_relay() as spare:
        with pytest.raises(TouchstoneError, match="1 of 2 relays answered, and the quorum is 2"):
            host(relay.url, dead, quorum=2).acquire(DOCS)
        assert relay.events() == []
        run = NostrLock(lambda: host(relay.url, dead, fallback_relays=[spare.url], quorum=2), "docs", DOCS, Facts())
        run.take()
        other = host(dead, holder="b", fallback_relays=[spare.url])
        assert other.check(DOCS).ours is False

        move_clock(7000)
        run.keep(2700)
        move_clock(2700)
        assert other.check(DOCS)
        run.end(done=False)
        assert other.check(DOCS) is None


def settings_with(folder, torch, own=""):
    (folder / "torch-config.json").write_bytes(torch if isinstance(torch, bytes) else json.dumps(torch).encode())
    text = f'version = 2\n[forge]\nprovider = "local"\n[locks]\ntorch_config = "torch-config.json"\n{own}'
    (folder / "touchstone.toml").write_text(text)
    return lock_settings(load_file(folder / "touchstone.toml"))


def test_torchs_file_fills_in_what_is_unset_but_names_no_relay_without_leave(tmp_path):
    lock = {"relays": ["ws://127.0.0.1:1"], "relayFallbacks": ["ws://127.0.0.1:2"], "ttlSeconds": 60}
    torch = {"nostrLock": {**lock, "queryTimeoutMs": 500}, "scheduler": {"strict_lock": False, "max_deferrals": 5}}
    as_on_windows = ("\ufeff" + json.dumps(torch, indent=2) + "\n\n").replace("\n", "\r\n").encode()

    own = settings_with(tmp_path, as_on_windows, 'relays = ["ws://127.0.0.1:3", "ws://127.0.0.1:3/"]\nttl_seconds = 90')
    assert (own.relays, own.fallback_relays, own.ttl_seconds) == (["ws://127.0.0.1:3"], [], 90)
    assert (own.namespace, own.query_timeout_ms, own.strict, own.max_deferrals) == ("torch", 500, False, 5)
    allowed = settings_with(tmp_path, torch, "torch_relays = true")
    assert (allowed.relays, allowed.fallback_relays) == (lock["relays"], lock["relayFallbacks"])


@pytest.mark.parametrize(
    ("torch", "own", "complaint"),
    [
        ({"nostrLock": {"relays": ["ws://127.0.0.1:1"]}}, "", "no relay is named.*locks.torch_relays = true"),
        ({}, "torch_relays = true", "no relay is named, and there is no default"),
        ({"nostrLock": {"relays": ["file:///x"]}}, "torch_relays = true", "json: nostrLock.relays: write a relay's"),
        ({"nostrLock": {"minSuccessfulRelayPublishes": 2}}, 'relays = ["ws://127.0.0.1:1"]', "the quorum is 2"),
        (b'{\n"nostrLock": }', "", "torch-config.json:2: this is not JSON"),
    ],
)
def test_unusable_settings_are_refused_with_their_place(tmp_path, torch, own, complaint):
    with pytest.raises(TouchstoneError, match=complaint):
        settings_with(tmp_path, torch, own)
