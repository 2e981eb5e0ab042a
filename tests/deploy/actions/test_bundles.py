"""What a job refuses to take from another."""

import shutil

import pytest

from tests.support.git import commit_files
from touchstone.core.errors import TouchstoneError
from touchstone.deploy.actions.bundle import Bundle, Manifest
from touchstone.deploy.actions.job import ActionsJob

KEY = "a made-up key of some length"


@pytest.fixture
def prepared(make_member, tmp_path, monkeypatch):
    """A member, with the bundle of run 7's prepare job waiting for the next job."""
    member = make_member()
    member.env |= {"GITHUB_REPOSITORY": member.repository.slug, "GITHUB_RUN_ID": "7", "TOUCHSTONE_STATE_KEY": KEY}
    for name, value in {**member.env, "TOUCHSTONE_HOSTED_FOLDER": str(tmp_path / "first")}.items():
        monkeypatch.setenv(name, value)
    member("pause", env={"TOUCHSTONE_STATE": str(tmp_path / "first/state")}, expect=0)
    ActionsJob.open("prepare", member.checkout / "touchstone.toml").write_bundle(Bundle(Manifest(), b""))
    shutil.copytree(tmp_path / "first/out", tmp_path / "next/in")
    member.env["TOUCHSTONE_HOSTED_FOLDER"] = str(tmp_path / "next")
    return member, tmp_path / "next/in/prepare.sealed"


def tamper(member, file):
    content = file.read_bytes()
    file.write_bytes(content[:100] + bytes([content[100] ^ 1]) + content[101:])


SPOILERS = {
    "tampered": tamper,
    "from another job": lambda member, file: file.rename(file.with_name("verify.sealed")),
    "from another run": lambda member, file: member.env.update(GITHUB_RUN_ID="8"),
    "from an earlier attempt": lambda member, file: member.env.update(GITHUB_RUN_ATTEMPT="2"),
    "from another commit": lambda member, file: commit_files(member.checkout, {"later.txt": ""}),
    "from another configuration": lambda member, file: member.configure(timezone="Asia/Tokyo"),
    "under another key": lambda member, file: member.env.update(TOUCHSTONE_STATE_KEY=KEY.upper()),
    "absent": lambda member, file: file.unlink(),
}


def test_a_sound_bundle_becomes_the_next_runs_state_and_shows_nothing(prepared):
    member, file = prepared

    member("hosted", "snapshot", expect=0)

    assert b"state.zip" not in file.read_bytes() + (file.parents[1] / "out/state.sealed").read_bytes()


@pytest.mark.parametrize("how", SPOILERS)
def test_any_other_is_refused_and_nothing_is_written(prepared, how):
    member, file = prepared
    SPOILERS[how](member, file)

    assert "is refused" in member("hosted", "snapshot", expect=1).stderr

    assert not (file.parents[1] / "out").exists()


@pytest.mark.parametrize("path", ["../outside", "/outside", "a/../../outside"])
def test_a_path_that_leads_outside_is_refused_even_under_the_right_key(monkeypatch, path):
    monkeypatch.setenv("TOUCHSTONE_STATE_KEY", KEY)

    with pytest.raises(TouchstoneError, match="leads outside"):
        Bundle.opened(Bundle(Manifest(), b"", rules={path: b""}).sealed("here"), "here", "bundle")


def test_a_job_refuses_a_secret_that_is_not_its_own_and_an_unattested_environment(prepared):
    member, _ = prepared

    assert "must not be given TOUCHSTONE_STATE_KEY" in member("hosted", "install", expect=1).stderr
    assert "must not be given GH_TOKEN" in member("hosted", "analysis", env={"GH_TOKEN": "made-up"}, expect=1).stderr
    assert "did not attest" in member("hosted", "analysis", expect=1).stderr


def test_a_failed_install_is_left_for_the_stage_to_record(prepared):
    member, file = prepared
    member.configure(target={"app": {"path": "absent"}})

    member("hosted", "install", env={"TOUCHSTONE_STATE_KEY": ""}, expect=0)

    assert "target-missing" in (file.parents[1] / "install-failed.json").read_text()
