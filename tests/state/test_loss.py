"""State is private, and is not lost to a damaged database, a rename or a restore."""

import json
import os
import re
import shutil
import stat
import subprocess
import zipfile
from pathlib import Path

import pytest

from tests.support.cli import BIN
from tests.support.forges.local_forge import refuse_changes
from tests.support.git import commit_files, git
from tests.support.member import proposes

TWO_LOOPS = {"docs": {"brief": "builtin:naming"}}


def open_to_others(folder):
    return sorted(entry.name for entry in folder.iterdir() if entry.stat().st_mode & 0o077)


def paused(member):
    return [loop["name"] for loop in member.status()["loops"] if loop["paused"]]


def follow_advice(refusal, program):
    subprocess.run(re.search(f"`({program} [^`]+)`", refusal.stderr)[1], shell=True, check=True)


def test_an_existing_folder_is_closed_to_other_users(make_member):
    member = make_member()
    member.state.mkdir()
    member.state.chmod(0o777)

    member("pause", expect=0)

    assert stat.S_IMODE(member.state.stat().st_mode) == 0o700


def test_a_folder_with_the_users_own_files_keeps_its_mode_and_all_of_ours_in_it_is_private(make_member):
    member = make_member(loop={"code": {"shadow": True}})
    member.state.mkdir()
    member.state.chmod(0o755)
    for name in ("notes.txt", "report.json"):
        (member.state / name).write_text("{}")
    (member.state / "notes.txt").chmod(0o644)

    member("run", "code", expect=0)
    assert (open_to_others(member.state), stat.S_IMODE(member.state.stat().st_mode)) == (["notes.txt"], 0o755)

    for name in ("mirror.git", "work", "state.sqlite"):
        (member.state / name).chmod(0o755)
    member("run-due", expect=0)
    assert open_to_others(member.state) == ["notes.txt"]


DAMAGE = {
    "emptied": lambda file: os.truncate(file, 0),
    "one byte left": lambda file: os.truncate(file, 1),
    "cut at a page": lambda file: os.truncate(file, 8192),
    "cut inside its last page": lambda file: os.truncate(file, file.stat().st_size - 7),
    "deleted": lambda file: file.unlink(),
}


@pytest.mark.parametrize("how", DAMAGE)
def test_a_lost_database_stops_all_work_and_starting_again_keeps_the_pause(make_member, how):
    member = make_member(loop=TWO_LOOPS)
    member("pause", "code", expect=0)
    database = member.state / "state.sqlite"
    DAMAGE[how](database)
    left = database.exists() and database.read_bytes()

    for command in ("run-due", "status", "unpause"):
        assert "touchstone restore --empty" in member(command, expect=1).stderr
    assert (database.exists() and database.read_bytes()) == left

    assert "code: paused until `touchstone unpause code`" in member("restore", "--empty", expect=0).stdout
    assert paused(member) == ["code"] and member.pushed_nothing()
    assert "damaged" not in member("status").output


def test_a_pause_that_is_newer_than_the_backup_outlives_a_lost_database(make_member, tmp_path):
    member = make_member(loop=TWO_LOOPS)
    member("setup", expect=0)
    member("backup", tmp_path / "saved", expect=0)
    member("pause", "docs", expect=0)

    (member.state / "state.sqlite").unlink()
    member("restore", tmp_path / "saved", expect=0)
    assert paused(member) == ["docs"]

    for name in ("state.sqlite", "report.json"):
        (member.state / name).unlink()
    member("restore", tmp_path / "saved", expect=0)
    assert paused(member) == ["code", "docs"]


def test_a_first_command_that_was_killed_before_it_wrote_leaves_no_damage(make_member):
    member = make_member()
    member.state.mkdir()
    (member.state / "state.sqlite").touch()

    member("pause", expect=0)

    assert paused(member) == ["code"]


def test_a_backup_whose_database_is_empty_is_refused(make_member, tmp_path):
    member = make_member()
    with zipfile.ZipFile(tmp_path / "saved", "w") as archive:
        archive.writestr("repository", member.repository.slug)
        archive.writestr("state.sqlite", b"")

    assert "not a whole backup" in member("restore", tmp_path / "saved", expect=1).stderr


def transferred(member):
    member.configure(forge={"slug": "other-owner/other-name"})


def moved(member):
    member.checkout = member.checkout.rename(member.checkout.with_name("it's moved"))


def renamed_in_another_clone(member):
    commit_files(member.checkout, {})
    git(member.checkout, "clone", "--quiet", ".", "../second")
    member.checkout = member.checkout.with_name("second")
    git(member.checkout, "remote", "set-url", "origin", member.repository.origin)
    transferred(member)


@pytest.mark.parametrize(
    ("slug", "rename"),
    [("acme/shop", transferred), ("acme/shop", renamed_in_another_clone), (None, moved), (None, transferred)],
)
def test_a_renamed_repository_is_refused_with_the_command_that_moves_its_state(make_member, slug, rename):
    member = make_member(state_dir=None, forge={"slug": slug})
    member("pause", expect=0)
    rename(member)

    member("status", expect=1)
    follow_advice(member("run-due", expect=1), "mv")

    member("run-due", expect=0)
    assert paused(member) == ["code"] and member.pushed_nothing()


def test_a_fork_may_start_its_own_state_and_an_unrelated_repository_is_not_asked(make_member, tmp_path):
    member = make_member(state_dir=None)
    member("pause", expect=0)

    transferred(member)
    follow_advice(member("status", expect=1), "mkdir")
    assert paused(member) == []

    git(member.checkout, "switch", "--quiet", "--orphan", "unrelated")
    commit_files(member.configure(forge={"slug": "acme/unrelated"}).checkout, {"other.txt": ""})
    assert paused(member) == []


def test_state_follows_a_change_of_letter_case(make_member):
    member = make_member(state_dir=None, forge={"slug": "Acme/Shop"})
    member("pause", expect=0)

    assert paused(member.configure(forge={"slug": "acme/SHOP"})) == ["code"]


def test_a_backup_and_an_export_follow_a_rename_and_hold_candidates_and_the_pause_file(make_member, tmp_path):
    member = make_member(forge={"slug": "acme/shop"})
    name = re.search(r"inspect (\w+)", member("run", "code", "--dry-run", expect=0).stdout)[1]
    member("context", "export", name, tmp_path / "exported", expect=0)
    (member.state / "PAUSED").touch()
    member("backup", tmp_path / "saved", expect=0)
    shutil.rmtree(member.state)
    transferred(member)

    for command in (["restore", tmp_path / "saved"], ["context", "import", tmp_path / "exported"]):
        assert "add --renamed-from acme/shop" in member(*command, expect=1).stderr
        member(*command, "--renamed-from", "acme/shop", expect=0)

    assert paused(member) == ["code"]
    member("unpause", expect=0)
    member("publish", name, expect=0)
    assert member.changed_files(member.only_pull_request()) == ["app.py"]


def test_a_backup_that_is_redirected_to_a_file_is_private(make_member, tmp_path):
    member = make_member()
    member("pause", expect=0)

    script = f"umask 022; {BIN}/touchstone backup - > {tmp_path}/saved"
    subprocess.run(["sh", "-c", script], cwd=member.checkout, env=member.touchstone.env, check=True)

    assert stat.S_IMODE((tmp_path / "saved").stat().st_mode) == 0o600


def test_a_publication_that_is_given_up_keeps_its_patch(make_member):
    member = make_member(loop={"code": {"schedule": None}})
    refuse_changes(member.repository)
    member("run", "code", at="2030-01-01T00:00Z")

    ended = member("run-due", at="2030-01-09T00:00Z")

    assert "+    return a + b" in Path(re.search(r"kept at (\S+)", ended.stdout)[1]).read_text()


def test_old_dry_runs_make_room_but_shadowed_and_imported_candidates_stay(make_member):
    member = make_member(loop={"code": {"shadow": True}})
    member("run", "code", expect=0)
    (shadowed,) = (member.state / "kept-candidates").iterdir()
    os.utime(shadowed, (0, 0))
    for number in range(1, 103):
        name, origin = f"{number:012x}", "imported" if number == 1 else "rehearsed"
        copy = shadowed.with_stem(name)
        copy.write_text(json.dumps({**json.loads(shadowed.read_text()), "id": name, "origin": origin}))
        os.utime(copy, (number, number))

    member.configure(proposes("echo More. >> README.md", title="Say more"))("run", "code", "--dry-run", expect=0)

    kept = {file.stem for file in shadowed.parent.iterdir()}
    assert shadowed.stem in kept
    assert [number for number in range(1, 103) if f"{number:012x}" not in kept] == [2, 3]
