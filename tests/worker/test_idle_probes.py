"""The quick wake that asks the forge and the hub whether anything has changed, and all that must end it."""

import fcntl
import sqlite3
import ssl
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest

from tests.forges.page import Page, self_signed
from tests.support.forges.flaky_proxy import FlakyProxy
from tests.support.forges.github.routing import Reply
from tests.support.member import FILES, FINDS_NOTHING, gates
from tests.support.waiting import wait_until
from touchstone.core.container import IDLE_FILE
from touchstone.ports.probes import RequestProbe
from touchstone.system.idle_requests import answers_to
from touchstone.system.process import PROXY_VARIABLES
from touchstone.worker.idle_probes import as_stored

START = datetime.fromisoformat("2031-01-01T22:00:00+00:00")
SUPERVISOR = """
from pathlib import Path
from touchstone.deploy.compose.supervisor import Supervisor
Supervisor(["/bin/true"], Path.cwd(), 0.5, "acme/app").serve()
"""


def wake(member, *options, after=1):
    """It comes `after` minutes after the member's last one."""
    member.now = getattr(member, "now", START) + timedelta(minutes=after)
    return member("run-due", *options, at=member.now.isoformat(), env={"PYTHONPROFILEIMPORTTIME": "1"})


def is_quick(member, *options, after=1):
    return "pydantic" not in wake(member, *options, after=after).stderr


def settle(member, *options):
    """One wake changes the state, one names the probes, and one saves their answers."""
    assert any(is_quick(member, *options) for _ in range(5))


def in_container(member):
    """A container is known by its variables, and reads its configuration from the default branch."""
    member.repository.push({"touchstone.toml": (member.checkout / "touchstone.toml").read_text()})
    forge = {f"TOUCHSTONE_FORGE_{key.upper()}": value for key, value in member.settings["forge"].items()}
    member.env |= {"TOUCHSTONE_CONTAINER": "1", "TOUCHSTONE_STATE": str(member.state), **forge}


def finding(member, column):
    return member.query(f"SELECT {column} FROM findings")[0][0]


@pytest.fixture
def counted(forge_host, make_member):
    """A member whose requests, git's included, all pass through a proxy that lists them."""
    with FlakyProxy(forge_host.url) as proxy:
        yield (
            make_member(host=forge_host).configure(forge={"url": proxy.url + urlsplit(forge_host.url).path}),
            proxy.requests,
        )


@pytest.mark.gitlab_too
@pytest.mark.parametrize(("forge_host", "asked"), [("gitea", 2), ("github", 2), ("gitlab", 1)], indirect=["forge_host"])
def test_a_wake_with_a_pull_request_open_makes_at_most_two_requests_and_misses_nothing(counted, asked):
    member, requests = counted
    member.configure(loop={"code": {"max_follow_ups": 0, "schedule": None}})
    # The forge's clock says when a pull request was closed.
    repository, member.now = member.repository, datetime.now(UTC)
    member("run", "code", expect=0)
    settle(member)
    pull = member.only_pull_request()

    requests.clear()
    assert is_quick(member)
    assert len(requests) == asked
    (cache,) = member.touchstone.home.glob(".cache/touchstone/*.json")
    assert not any(token in cache.read_text() for token in repository.env.values())

    for change in (
        lambda: repository.comment(pull.number, "Thank you."),
        lambda: repository.comment_on_line(pull.number, "app.py", 2, "Good."),
        lambda: repository.set_check("tests", pull.branch, "success"),
        lambda: repository.push({"other.txt": "Other.\n"}),
        lambda: repository.push({"more.txt": "More.\n"}, pull.branch),
    ):
        settle(member)
        change()
        wait_until(lambda: member.only_pull_request().head == repository.branches()[pull.branch])
        assert not is_quick(member)

    settle(member)
    repository.close(pull.number)
    assert not is_quick(member)
    assert finding(member, "state") == "closed"

    settle(member)
    repository.comment(pull.number, "Thank you all the same.")
    assert not is_quick(member)


@pytest.mark.parametrize("forge_host", ["gitea", "github", "gitlab"], indirect=True)
def test_an_idle_container_makes_one_request_and_sees_a_new_configuration(counted):
    member, requests = counted
    in_container(member.configure(loop={"code": {"schedule": None}}))
    settle(member)

    requests.clear()
    assert is_quick(member)
    assert len(requests) == 1
    assert (member.state / IDLE_FILE).exists()
    assert not is_quick(member, after=60)
    assert is_quick(member)

    in_container(member.configure(loop={"new": {"brief": "builtin:naming"}}))
    assert "new: it has no schedule" in wake(member).output


def test_a_token_is_read_from_the_secrets_file_and_a_failed_probe_makes_a_full_wake(make_member, github_host, tmp_path):
    member = make_member(host=github_host)
    token, secrets = member.env.pop("GH_TOKEN"), tmp_path / "secrets.env"
    secrets.touch(mode=0o600)
    secrets.write_text(f"\ufeff# Ours.\r\nexport GH_TOKEN='{token}'\r\n")
    settle(member, "--secrets", secrets)
    (cache,) = member.touchstone.home.glob(".cache/touchstone/*.json")
    assert token not in cache.read_text()

    github_host.fail("POST", "graphql", Reply(200, {"data": {"repository": {}}, "errors": [{"message": "Denied"}]}))
    assert not is_quick(member, "--secrets", secrets)
    settle(member, "--secrets", secrets)

    cache.chmod(0o666)
    assert not is_quick(member, "--secrets", secrets)


def test_a_failing_check_is_seen_and_its_pull_request_is_reaped_on_time(make_member):
    member = make_member(forge={"reap_after_hours": 1}, loop={"code": {"max_follow_ups": 0, "schedule": None}})
    member("run", "code", expect=0)
    member.now = datetime.now(UTC)
    settle(member)
    member.repository.set_check("tests", member.only_pull_request().branch, "failure")

    assert not any(is_quick(member) for _ in range(4))
    assert "Checks are failing" in finding(member, "trouble")
    wake(member, after=60)
    assert finding(member, "state") == "reaped"


def test_a_pull_request_that_waits_for_its_merge_window_gets_full_wakes(make_member):
    loop = {"auto_merge": True, "auto_merge_window": ["WED,22:30-23:59"]}
    member = make_member(forge={"required_workflows": ["tests"]}, loop={"code": loop}, target={"app": gates("true")})
    member.repository.protect("main")
    member.repository.set_check("tests", "main", "success")
    is_quick(member)
    member.repository.set_check("tests", member.only_pull_request().branch, "success")

    assert not any(is_quick(member) for _ in range(4))
    wake(member, after=30)
    assert finding(member, "state") == "merged"


def test_a_quick_wake_is_heard_by_the_hub_and_takes_its_orders(make_member, hub):
    member = make_member(FINDS_NOTHING)
    hub.start([member.repository.slug]).join(member)
    settle(member)

    def heard_at():
        with closing(sqlite3.connect(next(hub.state.glob("*.sqlite")))) as database:
            return database.execute("SELECT heard_at FROM members").fetchone()[0]

    before = heard_at()
    with (member.state / "runner.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        is_quick(member)
    assert heard_at() == before
    assert is_quick(member)
    assert heard_at() > before

    hub.kill(with_its_volume=True)
    hub.start()
    assert not is_quick(member)
    settle(member)
    hub.fleet("pause")
    assert "paused" in wake(member).output


def test_a_probe_goes_only_to_a_trusted_server_and_never_around_a_proxy(tmp_path, monkeypatch):
    for name in (*PROXY_VARIABLES, "SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SOME_TOKEN", "a-made-up-token")
    with Page(self_signed(tmp_path / "own.pem")) as page:

        def ask(expected="Sign in"):
            return answers_to(as_stored([RequestProbe(f"{page.url}/news", "SOME_TOKEN", expected)], None))[0]

        with pytest.raises(ssl.SSLCertVerificationError):
            ask()
        assert not page.targets

        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "own.pem"))
        assert (first := ask()) and ask() == first
        assert ask(expected="pull requests") is None
        monkeypatch.setenv("SOME_TOKEN", "another-made-up-token")
        assert ask() not in (first, None)

        monkeypatch.setenv("https_proxy", page.url)
        assert as_stored([RequestProbe(page.url, "SOME_TOKEN", "")], None) is None


@pytest.mark.skipif(sys.platform != "linux", reason="the supervisor runs only on Linux")
def test_a_wake_that_the_hub_asks_for_is_a_full_one(tmp_path):
    (tmp_path / IDLE_FILE).parent.mkdir()
    (tmp_path / IDLE_FILE).touch()
    # The page answers 200 to everything, which is how a hub asks for a wake.
    with Page() as page:
        env = {"TOUCHSTONE_HUB_URL": page.url, "TOUCHSTONE_HUB_TOKEN": "made-up"}
        argv = [sys.executable, "-c", SUPERVISOR]
        with subprocess.Popen(argv, cwd=tmp_path, env=env) as supervisor:
            try:
                wait_until(lambda: not (tmp_path / IDLE_FILE).exists())
            finally:
                supervisor.terminate()


def test_a_merge_that_autonomy_watches_gets_full_wakes_at_first_and_then_a_watched_branch(make_member):
    member = make_member(loop={"code": {"schedule": None, "autonomy": {"start": "ready", "ceiling": "ready"}}})
    member("run", "code", at=START.isoformat(), expect=0)
    member.repository.merge(member.only_pull_request().number)
    assert not any(is_quick(member) for _ in range(4))

    wake(member, after=4 * 24 * 60)
    settle(member)
    member.repository.push({"app.py": FILES["app.py"]})
    assert not is_quick(member)
    assert member.query("SELECT 1 FROM events WHERE kind LIKE '%revert%'")
