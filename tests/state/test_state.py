import os
import shutil
import sqlite3
import subprocess
from argparse import Namespace
from contextlib import closing

import pytest

from tests.support.member import FINDS_NOTHING, gates, held, proposes, release, wait_until_held
from touchstone.cli.repository import backup as backup_command
from touchstone.core.errors import UsageError

KEY = {"TOUCHSTONE_STATE_KEY": "a made-up key of some length"}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def alter(member, statement):
    with closing(sqlite3.connect(member.state / "state.sqlite")) as connection, connection:
        connection.execute(statement)


@pytest.fixture
def member(make_member):
    member = make_member()
    member("run", "code", expect=0)
    return member


@pytest.mark.parametrize("options", [(), ("--encrypt",)])
def test_a_backup_brings_back_findings_runs_pauses_and_kept_patches(make_member, tmp_path, options):
    member = make_member(target={"app": gates("false")})
    member("run", "code", expect=3)
    member("pause", expect=0)
    before, patches = member.status(), contents(member.state / "kept-patches")
    member("backup", tmp_path / "saved", *options, env=KEY, expect=0)
    shutil.rmtree(member.state)

    member("restore", tmp_path / "saved", env=KEY, expect=0)

    assert (member.status(), contents(member.state / "kept-patches")) == (before, patches)
    assert (b"state.sqlite" in (tmp_path / "saved").read_bytes()) != bool(options)
    assert (tmp_path / "saved").stat().st_mode & 0o777 == 0o600


def test_a_backup_can_be_made_during_a_run_and_a_restore_waits_for_its_end(make_member, tmp_path):
    member = make_member(held(proposes()))
    with member.start("run-due") as runner:
        wait_until_held(member)
        member("backup", tmp_path / "saved", expect=0)
        member("restore", tmp_path / "saved", expect=3)
        release(member)
        assert runner.wait() == 0

    member("pause", expect=0)
    member("restore", tmp_path / "saved", expect=0)
    assert member.status()["loops"][0]["paused"]
    member("unpause", expect=0)
    member("run-due", expect=0)

    assert (member.last_run(), len(member.pull_requests())) == (("no_change", "already-ran"), 1)


def test_a_bad_backup_is_refused_and_changes_nothing(member, tmp_path):
    member("backup", tmp_path / "sealed", "--encrypt", env=KEY, expect=0)
    member("backup", tmp_path / "plain", expect=0)
    sealed = (tmp_path / "sealed").read_bytes()
    (tmp_path / "tampered").write_bytes(sealed[:-1] + bytes([sealed[-1] ^ 1]))
    (tmp_path / "cut").write_bytes((tmp_path / "plain").read_bytes()[:-40])
    before = contents(member.state)

    for name, env, cause in [
        ("sealed", {}, "set TOUCHSTONE_STATE_KEY"),
        ("sealed", {"TOUCHSTONE_STATE_KEY": "another key altogether"}, "cannot be decrypted"),
        ("tampered", KEY, "cannot be decrypted"),
        ("cut", {}, "not a whole backup"),
    ]:
        assert cause in member("restore", tmp_path / name, env=env, expect=1).stderr
    member.configure(forge={"slug": "acme/other"})
    assert "not of acme/other" in member("restore", tmp_path / "plain", expect=1).stderr

    assert contents(member.state) == before


def test_a_backup_never_overwrites_a_file(member):
    assert "exists already" in member("backup", "README.md", expect=2).stderr


def test_a_backup_into_a_read_only_folder_says_how_to_get_one_out_of_a_container(tmp_path, monkeypatch):
    # No mode keeps root out of a folder.
    monkeypatch.setattr("os.access", lambda *_: False)

    with pytest.raises(UsageError, match="backup - > FILE"):
        backup_command.execute_backup(Namespace(file=str(tmp_path / "saved"), json=False))


def test_state_from_a_newer_version_is_refused_untouched(member):
    alter(member, "PRAGMA user_version = 999")
    (member.state / "work/copy-0a1b2c3d").mkdir()
    before = contents(member.state)

    for command in (["run-due"], ["run", "code"], ["pause"]):
        assert "newer Touchstone" in member(*command, expect=1).stderr

    assert member("status", "--json", expect=1).json()["problems"][0]["code"] == "state-too-new"
    assert contents(member.state) == before


def test_a_damaged_database_is_named_and_kept_even_by_a_restore(member, tmp_path):
    member("backup", tmp_path / "saved", expect=0)
    database = member.state / "state.sqlite"
    damaged = database.read_bytes()[:4096] + b"\xff" * (database.stat().st_size - 4096)
    database.write_bytes(damaged)

    for command in (["run-due"], ["backup", tmp_path / "later"]):
        assert "the database is damaged" in member(*command, expect=1).stderr
    assert database.read_bytes() == damaged

    member("restore", tmp_path / "saved", expect=0)
    assert len(member.status()["findings"]) == 1
    assert next(member.state.glob("replaced-*/state.sqlite")).read_bytes() == damaged


def test_the_ledger_is_append_only(member):
    for statement in ("DELETE FROM events", "UPDATE events SET kind = 'other'"):
        with pytest.raises(sqlite3.IntegrityError, match="append-only"):
            alter(member, statement)


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "state"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    yield folder
    subprocess.run(["umount", folder], check=True)


@pytest.mark.parametrize("room", [0, 64 * 1024])
def test_a_full_disk_is_named_and_loses_nothing(small_disk, make_member, room):
    member = make_member(proposes(risk="high"))
    member("run", "code", expect=0)
    findings = member.status()["findings"]
    member.repository.push({"large.bin": os.urandom(300_000)})
    disk = os.statvfs(small_disk)
    (small_disk / "filler").write_bytes(bytes(disk.f_bavail * disk.f_frsize - room))

    refused = member.configure(FINDS_NOTHING)("run-due", expect=1)

    assert "is full" in refused.output
    (small_disk / "filler").unlink()
    member("run-due", at="2099-01-01T00:00Z", expect=0)
    assert (member.status()["findings"], member.last_run()) == (findings, ("no_change", "nothing-found"))
