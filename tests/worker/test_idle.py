"""The quick answer to a wake with nothing to do, and all that must end it."""

import os

import pytest

from tests.support.member import FINDS_NOTHING, proposes

FIRST, LATER, TOMORROW = (f"2031-01-{day}:00:00+00:00" for day in ("01T23", "02T01", "02T02"))


def wake(member, at=LATER, *options, **env):
    """Its log, and whether it was the quick kind."""
    done = member("run-due", *options, at=at, env={"PYTHONPROFILEIMPORTTIME": "1", **env})
    log = [line for line in done.output.splitlines() if not line.startswith("import time")]
    return "\n".join(log), "pydantic" not in done.stderr


@pytest.fixture
def resting(make_member):
    member = make_member(FINDS_NOTHING, files={"brief.md": "Look.\n"}, loop={"code": {"brief": "brief.md"}})
    wake(member, FIRST)
    wake(member, FIRST)
    return member


def test_a_wake_with_nothing_due_loads_next_to_nothing_until_the_next_slot(resting):
    log, quick = wake(resting)
    assert quick
    assert "code: not due; the next run is due at 2031-01-02 02:00 UTC" in log

    log, quick = wake(resting, TOMORROW)
    assert not quick
    assert "no_change" in log


def test_a_change_that_keeps_the_size_and_the_time_of_the_configuration_is_seen(resting):
    file = resting.checkout / "touchstone.toml"
    before = file.stat()
    file.write_text(file.read_text().replace("02:00", "00:30"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    assert "no_change" in wake(resting)[0]


def test_whatever_else_the_wake_looked_at_ends_the_rest(resting):
    assert "unknown" in wake(resting, TOUCHSTONE_TARGET="unknown")[0]

    (resting.state / "PAUSED").touch()
    assert "paused by the file" in wake(resting)[0]

    (resting.checkout / "brief.md").unlink()
    assert "brief.md" in wake(resting)[0]


def test_a_change_of_state_ends_the_rest(resting):
    resting("pause", "code", expect=0)

    assert "paused" in wake(resting)[0]


def test_a_pull_request_that_is_closed_on_the_local_forge_ends_the_rest(make_member):
    member = make_member(proposes())
    assert [wake(member, f"2031-01-01T23:0{minute}:00+00:00")[1] for minute in range(5)][-1]
    member.repository.close(member.only_pull_request().number)

    wake(member, "2031-01-01T23:10:00+00:00")

    assert member.query("SELECT state FROM findings") == [("closed",)]


def test_a_retry_is_not_slept_through(make_member):
    member = make_member("exit 1")
    wake(member, FIRST)
    wake(member, FIRST)

    assert wake(member, "2031-01-01T23:02:00+00:00")[1]
    wake(member, "2031-01-01T23:06:00+00:00")
    assert member.audits() == 2


def test_a_secrets_file_with_an_apps_variables_leaves_the_wake_quick_until_it_changes(resting, tmp_path):
    secrets = tmp_path / "secrets.env"
    secrets.touch(mode=0o600)
    secrets.write_text("TOUCHSTONE_APP_ID=7\n")

    assert [wake(resting, at, "--secrets", secrets)[1] for at in (FIRST, LATER)] == [False, True]
    secrets.write_text("TOUCHSTONE_APP_ID=8\n")
    assert not wake(resting, LATER, "--secrets", secrets)[1]
