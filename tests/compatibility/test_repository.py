"""Today's command goes on from a release's state folder, backups, exports, lease and pull requests."""

import hashlib
import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.dashboard.test_changes import changes_of
from tests.support.git import git

LEASE = "refs/touchstone/lease"


def assert_holds(today, released, place="$"):
    """Today's answer may have more keys."""
    if isinstance(released, dict):
        for key, value in released.items():
            assert_holds(today[key], value, f"{place}.{key}")
    elif isinstance(released, list):
        assert len(today) == len(released), place
        for index, value in enumerate(released):
            assert_holds(today[index], value, f"{place}[{index}]")
    else:
        assert today == released, place


def assert_shows_the_released_state(member, release):
    status, released = member("status", "--json").json(), release.json("status.json")
    assert_holds(status, {key: released[key] for key in ("findings", "last_runs", "loops")})
    assert_holds(member("usage", "--json", expect=0).json(), release.json("usage.json"))


def rows_of(file):
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as connection:
        connection.row_factory = sqlite3.Row
        tables = [row["name"] for row in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {table: [dict(row) for row in connection.execute(f"SELECT * FROM {table}")] for table in tables}


def pull_of(member, loop):
    (pull,) = (pull for pull in member.pull_requests() if pull.title == f"Complete {loop}.py")
    return pull


def added_lines(member, loop):
    git(member.repository.clone, "fetch", "--quiet", "origin")
    return git(member.repository.clone, "show", f"origin/{pull_of(member, loop).branch}:{loop}.py").splitlines()[1:]


def audits(member, loop):
    return len(member.query(f"SELECT 1 FROM usage WHERE phase = 'audit' AND loop = '{loop}'"))


def test_the_database_is_migrated_with_every_row_and_shows_the_same(member, release):
    (member.state / "report.json").unlink()

    assert_shows_the_released_state(member, release)

    assert member.query("PRAGMA user_version")[0][0] >= 2
    assert_holds(rows_of(member.state / "state.sqlite"), rows_of(release.folder / "state/state.sqlite"))
    assert "a release is being made" in member("run", "frozen", expect=3).output
    assert "The flag is not wanted." in member("trace", release.id_of("declined"), expect=0).stdout


def test_a_wake_finishes_the_pending_publication_and_the_requested_revision(member):
    member("run-due", expect=0)

    assert (added_lines(member, "unfinished"), audits(member, "unfinished")) == (["unfinished_1 = True"], 1)
    assert "touchstone:unfinished" in pull_of(member, "unfinished").labels
    assert added_lines(member, "revised") == ["revised_1 = True", "revised_2 = True", "revised_3 = True"]
    assert audits(member, "draft") == 1


def test_a_run_that_was_cut_off_between_phases_goes_on_without_a_second_audit(member):
    member("run", "cut", expect=0)

    assert (added_lines(member, "cut"), audits(member, "cut"), pull_of(member, "cut").draft) == (
        ["cut_1 = True"],
        1,
        False,
    )


def test_a_run_that_waits_for_approval_goes_on_in_its_own_pipeline_file(member, release):
    member("resume", release.id_of("waiting"), "approve", expect=0)

    assert (added_lines(member, "waiting"), audits(member, "waiting")) == (["waiting_1 = True"], 1)


@pytest.mark.parametrize("loop", ["shadow", "rehearsed"])
def test_a_kept_candidate_is_read_and_published(member, release, loop):
    name = release.id_of(loop) if loop == "shadow" else release.json("rehearsed.json")["id"]

    seen = member("inspect", name, "--json", expect=0).json()
    member("publish", name, expect=0)

    assert (seen["review"]["verdict"], [gate["outcome"] for gate in seen["gates"]]) == ("approve", ["passed"] * 2)
    assert added_lines(member, loop) == [f"{loop}_1 = True"] and not pull_of(member, loop).draft


@pytest.mark.parametrize("name", ["backup.zip", "backup.sealed"])
def test_a_backup_is_restored_with_its_patches(stateless, release, name):
    stateless("restore", release.folder / name, env=release.key, expect=0)

    assert_shows_the_released_state(stateless, release)
    restored, released = (
        {file.name: file.read_bytes() for file in (state / "kept-patches").iterdir()}
        for state in (stateless.state, release.folder / "state")
    )
    assert restored == released


def test_a_shadowed_finding_from_a_backup_without_candidates_is_rehearsed_again(stateless, release):
    stateless("restore", release.folder / "backup.zip", expect=0)

    stateless("run", "shadow", expect=0)

    assert "+shadow_1 = True" in stateless("inspect", release.id_of("shadow"), expect=0).stdout


@pytest.mark.parametrize(("loop", "then"), [("rehearsed", ["publish"]), ("waiting", ["resume", "approve"])])
def test_an_export_is_imported_and_published(stateless, release, loop, then):
    git(stateless.repository.origin, "update-ref", "-d", LEASE)

    name = stateless("context", "import", release.folder / f"{loop}.json", "--json", expect=0).json()["id"]
    stateless(then[0], name, *then[1:], expect=0)

    assert (added_lines(stateless, loop), audits(stateless, loop)) == ([f"{loop}_1 = True"], 0)


def test_the_lease_keeps_another_host_out_and_lists_the_finished_slot(stateless):
    assert stateless("run", "cut", "--json", expect=3).json()["runs"][0]["reason"] == "lease-held"

    stateless("run-due", "--loop", "draft", expect=0)

    assert stateless.query("SELECT reason FROM runs WHERE loop = 'draft'") == [("already-ran",)]
    assert "draft" in json.loads(git(stateless.repository.origin, "log", "-1", "--format=%B", LEASE))["finished"]


def test_the_markers_in_pull_requests_give_back_the_findings_and_stop_a_repeat(stateless, release):
    git(stateless.repository.origin, "update-ref", "-d", LEASE)
    pulls = len(stateless.pull_requests())

    stateless("run", "declined", expect=0)

    assert (stateless.last_run(), len(stateless.pull_requests())) == (("no_change", "already-proposed"), pulls)
    keys = ("loop", "state", "number", "risk", "branch", "head", "follow_ups")
    today = {finding["id"]: finding for finding in stateless("status", "--json").json()["findings"]}
    released = [finding for finding in release.json("status.json")["findings"] if finding["number"]]
    assert len(released) == 4
    assert_holds(today, {finding["id"]: {key: finding[key] for key in keys} for finding in released})


def move_to_the_default_folder(member):
    file = member.checkout / "touchstone.toml"
    file.write_text(file.read_text().replace('state_dir = "../state"', ""))
    parent = member.touchstone.home / ".local/state/touchstone"
    parent.mkdir(parents=True)
    return shutil.move(member.state, parent / f"app-{hashlib.sha256(b'acme/app').hexdigest()[:10]}")


def test_the_default_folder_keeps_its_name(member, release):
    move_to_the_default_folder(member)

    assert_shows_the_released_state(member, release)


def test_a_rename_before_the_first_command_of_this_version_is_noticed(member):
    folder, file = move_to_the_default_folder(member), member.checkout / "touchstone.toml"
    git(folder, "clone", "--quiet", "--bare", member.repository.origin, "mirror.git")
    file.write_text(file.read_text().replace("acme/app", "acme/renamed"))

    assert f"`mv {folder} " in member("run-due", expect=1).stderr


def test_a_database_that_is_emptied_before_the_first_command_of_this_version_is_damaged(member):
    os.truncate(member.state / "state.sqlite", 0)

    assert "the database is damaged" in member("run-due", expect=1).stderr
    assert "frozen: paused" in member("restore", "--empty", expect=0).stdout


def test_each_change_has_a_page_with_what_is_known(member):
    git(member.state, "clone", "--quiet", "--bare", member.repository.origin, "mirror.git")

    changes = {change.loop: change for change in changes_of(member)}

    with_diffs = {loop for loop, change in changes.items() if f"+{loop}_1 = True" in change.diff}
    assert with_diffs == {"draft", "revised", "refused", "shadow", "rehearsed", "waiting", "unfinished"}
    merged = changes["code"]
    assert (merged.summary, merged.review.reason) == ("add() subtracted its arguments.", "Read it.")
    assert (merged.tokens, changes["declined"].rejection) == (3750, "The flag is not wanted.")
    assert changes["refused"].stopped_by.startswith("safety-gate")
