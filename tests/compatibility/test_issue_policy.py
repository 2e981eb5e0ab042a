"""`issue-policy` has a configuration, and the digest that a run on an issue saved for it in that release."""

import shutil
from pathlib import Path

import pytest

from touchstone.config.loader import load_file
from touchstone.config.loop import Loop
from touchstone.sources.issue_policy import is_unchanged, policy_of

FIRST = Path(__file__).parent / "5f2eeb4" / "issue-policy"
# What a later release is left with, once it has added a key: only the first of the two digests can still match.
BEFORE_A_NEW_KEY = "c3869a5c2453d4c9e714f1d2aae35aba46812cf9d2da43fa685d02293e5b14b5 " + "0" * 64
SAVED = ((FIRST / "policy.txt").read_text().strip(), BEFORE_A_NEW_KEY)


def loop_with(tmp_path, old="", new=""):
    config = shutil.copytree(FIRST, tmp_path, dirs_exist_ok=True) / "touchstone.toml"
    config.write_text(config.read_text().replace(old, new, 1))
    return Loop("code", load_file(config), config.name)


@pytest.mark.parametrize("saved", SAVED)
def test_an_upgrade_drops_no_paused_run_on_an_issue(tmp_path, saved):
    assert is_unchanged(saved, loop_with(tmp_path))
    assert is_unchanged(saved, loop_with(tmp_path, "daily@02:00", "hourly"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("max_open_drafts = 5", "max_open_drafts = 6"),
        ("max_open_drafts = 5", "max_open_drafts = 5\nexpect_proof = false"),
        ("enabled = true", "enabled = false"),
        ("enabled = true", 'enabled = true, env = { CI = "1" }'),
        ("version = 2", "version = 2\ngates.checks = false"),
    ],
)
def test_a_change_by_the_operator_is_still_seen_after_an_upgrade(tmp_path, old, new):
    before, after = policy_of(loop_with(tmp_path)), loop_with(tmp_path, old, new)

    assert not any(is_unchanged(saved, after) for saved in (*SAVED, before))


def test_writing_a_default_out_is_no_change(tmp_path):
    before = policy_of(loop_with(tmp_path))

    assert is_unchanged(before, loop_with(tmp_path, "max_open_drafts = 5", "max_open_drafts = 5\nproof_runs = 5"))
