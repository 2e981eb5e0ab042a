"""`touchstone storage` and `touchstone branches`"""

import shutil
import subprocess
import sys

from tests.support.git import git, write_files
from tests.support.member import held, proposes, release, wait_until_held

HOLDS_TOOLCHAINS = """
import sys, pathlib
from touchstone.toolchains import users
users.join(*map(pathlib.Path, sys.argv[1:]))
print(flush=True)
sys.stdin.read()
"""


def test_pruning_takes_only_what_can_be_made_again_and_never_during_a_run(make_member, tmp_path):
    member = make_member(held(proposes()))
    toolchains = member.touchstone.home / ".cache/touchstone/toolchains"
    write_files(toolchains, {"node-24/bin/node": "x" * 100_000})
    theirs = {"work/notes.txt": "mine", "toolchains/mine": "mine", "validated-by-me": "mine"}
    write_files(member.state, theirs)

    with member.start("run", "code") as run:
        wait_until_held(member)
        for command in (["storage", "--prune"], ["branches", "plan"], ["remove", "--yes"]):
            assert "wait for it to end" in member(*command, expect=3).stderr
        release(member)
        assert run.wait() == 0

    shown = {each["path"]: each for each in member("storage", "--json", expect=0).json()["entries"]}
    assert shown[str(toolchains)]["bytes"] >= 100_000 and shown[str(member.state / "mirror.git")]["prunable"]
    holder = [sys.executable, "-c", HOLDS_TOOLCHAINS, toolchains, tmp_path]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert "another repository's run is using it" in member("storage", "--prune", expect=0).stdout
    assert toolchains.exists() and not (member.state / "mirror.git").exists()
    member("storage", "--prune", expect=0)

    assert not toolchains.exists()
    assert {name: (member.state / name).read_text() for name in theirs} == theirs
    assert member.transcript() is not None and member.audits() == 1
    member("reconcile", expect=0)


def test_an_apply_deletes_only_what_its_plan_showed_and_nothing_of_a_persons(make_member):
    member = make_member(git={"branch_prefix": "fix/"})
    repository, clone = member.repository, member.repository.clone
    member("run", "code", expect=0)
    pull = member.only_pull_request()
    member.configure(git={"branch_prefix": None})
    assert "no plan" in member("branches", "apply", expect=3).stderr

    def plan():
        return {each["name"]: each["action"] for each in member("branches", "plan", "--json").json()["branches"]}

    def copy(branch, commit):
        git(clone, "push", "--quiet", "--force", "origin", f"{commit}:refs/heads/{branch}")

    # These are what a kill between the push and the pull request leaves.
    orphan, late, moved, amended, added = (f"{pull.branch}-{number}" for number in range(2, 7))
    repository.switch_to(pull.branch)
    for branch in (orphan, moved, added, "fix/mine", "touchstone/copy", f"touchstone/fix-{'0' * 12}"):
        copy(branch, pull.head)
    git(clone, "commit", "--quiet", "--amend", "--no-edit")
    copy(amended, "HEAD")
    for branch in (added, "touchstone/notes", f"touchstone/fleet-{'1' * 12}", "my-touchstone-lease"):
        repository.push({"mine.txt": branch}, branch)
    assert plan()[pull.branch] == "keep"
    repository.close(pull.number)
    plan()
    copy(pull.branch, pull.head)

    assert {name for name, action in plan().items() if action == "delete"} == {pull.branch, orphan, moved}
    copy(late, pull.head)
    repository.push({"mine.txt": "new"}, moved)
    before = repository.branches()
    assert "it has changed since the plan" in member("branches", "apply", expect=1).stdout
    assert repository.branches() == {name: tip for name, tip in before.items() if name not in (pull.branch, orphan)}

    # A person's plain merge of the default branch is a push too.
    repository.push({"other.txt": "1"})
    copy(pull.branch, pull.head)
    repository.switch_to(pull.branch)
    git(clone, "merge", "--quiet", "--no-edit", "origin/main")
    copy(pull.branch, "HEAD")
    before = repository.branches()
    assert pull.branch in member("remove", "--yes", expect=0).stdout.partition("Left for you")[2]
    assert repository.branches() == {name: tip for name, tip in before.items() if name != late}


def test_the_users_files_with_names_like_ours_are_never_deleted(make_member):
    member = make_member()
    mine = ("repository-maps/mine.txt", "mirror.git/HEAD", "work/copy-of-thesis/a.txt")
    write_files(member.state, dict.fromkeys(mine, "Mine"))

    member("storage", "--prune", expect=0)
    member("remove", "--host-only", "--yes", expect=0)

    assert [(member.state / name).read_text() for name in mine] == ["Mine"] * 3
    shutil.rmtree(member.state / "mirror.git")
    member("run", "code", expect=0)
    member("storage", "--prune", expect=0)
    assert (member.state / mine[2]).exists()
