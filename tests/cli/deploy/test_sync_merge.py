"""`sync --merge`. The stand-in for GitHub merges as it would for an administrator, whatever the rules say."""

import pytest

from tests.support.forges.hosted import BOT, MAINTAINER
from tests.support.git import git

OWN, FRAGMENT = "touchstone.toml", ".touchstone/fleet.toml"


@pytest.fixture(params=["gitea", "github"])
def hosted(request, tmp_path):
    return request.getfixturevalue(f"{request.param}_host").create(tmp_path / "api", {"README.md": "Hello\n"})


def on(repository, branch, path):
    repository.switch_to(branch)
    return (repository.clone / path).read_text()


def add_to(repository, path, lines):
    branch = repository.pull_requests()[-1].branch
    return repository.push({path: on(repository, branch, path) + lines}, branch)


def test_one_command_proposes_and_merges(sync, forge_host, tmp_path):
    repository = forge_host.create(tmp_path / "api", {"README.md": "Hello\n"}, branch="trunk")

    done = sync(repository, by="url", options=["--merge", "--json"])

    assert [member["status"] for member in done.json()["members"]] == ["merged"]
    assert f"[1/1] {repository.slug}: opened" in done.stderr
    assert [pull.state for pull in repository.pull_requests()] == ["merged"]
    assert list(repository.branches()) == ["trunk"]
    again = sync(repository, by="url", mode="--merge")
    assert again.stdout == f"{repository.slug}: current\n" and "touchstone sync --compose" in again.stderr


def test_checks_and_objections_block_until_they_are_gone(sync, hosted):
    sync(hosted)
    [pull] = hosted.pull_requests()
    hosted.set_check("lint", pull.branch, "failure")
    hosted.set_check("slow", pull.branch, "pending")
    hosted.set_check("idle", pull.branch, "pending", "Waiting to run")
    hosted.request_changes(pull.number, "Not weekly.")

    said = sync(hosted, mode="--merge", expect=3).stdout

    for blocker in ('"lint" is failing', '"slow" is still running', f"{MAINTAINER} has asked for changes"):
        assert blocker in said
    assert ('"idle" is still' in said) == (hosted.server.provider != "gitea")
    assert hosted.pull_requests()[0].state == "open"
    for name in ("lint", "slow", *(["idle"] if hosted.server.provider != "gitea" else [])):
        hosted.set_check(name, pull.branch, "success")
    hosted.dismiss_reviews(pull.number)
    assert ": merged " in sync(hosted, mode="--merge").stdout


def test_an_administrator_is_held_to_giteas_rules(sync, gitea_host, tmp_path):
    repository = gitea_host.create(tmp_path / "api", {"README.md": "Hello\n"})
    repository.api("PUT", f"/collaborators/{BOT}", {"permission": "admin"})
    rule = {"rule_name": "main", "enable_push": True, "required_approvals": 1, "block_on_outdated_branch": True}
    repository.api("POST", "/branch_protections", rule)

    assert "approvals" in sync(repository, options=["--merge"], expect=3).stdout

    repository.api("POST", "/pulls/1/reviews", {"event": "APPROVED"})
    assert ": merged " in sync(repository, mode="--merge").stdout


def test_an_administrator_is_held_to_githubs_rules(sync, github_host, tmp_path):
    repository = github_host.create(tmp_path / "api", {"README.md": "Hello\n"})
    sync(repository)
    pull = repository.state.numbered(1)
    pull.review_decision = "REVIEW_REQUIRED"
    assert "needs an approving review" in sync(repository, mode="--merge", expect=3).stdout

    pull.review_decision, pull.mergeable_state = None, "behind"
    theirs, moved = add_to(repository, OWN, "# ours\n"), repository.push({"README.md": "Later\n"})
    assert "brought up to date" in sync(repository, mode="--merge", expect=3).stdout
    repository.switch_to(pull.branch)
    assert {theirs, moved} <= set(git(repository.clone, "rev-list", "HEAD").split())
    assert repository.pull_requests()[0].state == "open"


def test_only_what_a_sync_would_propose_now_is_merged(sync, repository):
    assert "has no pull request" in sync(repository, mode="--merge", expect=3).stdout
    sync(repository)
    assert "sync --pr --merge" in sync(repository, mode="--merge", model="small", expect=3).stdout
    assert ": would merge " in sync(repository, mode="--merge", options=["--dry-run"]).stdout
    assert repository.pull_requests()[0].state == "open"
    repository.close(1)
    assert ": declined " in sync(repository, mode="--merge").stdout


def test_a_maintainers_commit_survives_new_settings_and_the_merge(sync, gitea_host, tmp_path):
    hosted = gitea_host.create(tmp_path / "api", {"README.md": "Hello\n"})
    sync(hosted)
    theirs = add_to(hosted, OWN, "[gates]\nchecks = false\n")
    hosted.push({"README.md": "Later\n"})

    assert ": updated " in sync(hosted, model="small").stdout
    assert f"with maintainers' changes to {OWN}" in sync(hosted, mode="--merge", model="small").stdout

    assert "checks = false" in on(hosted, "main", OWN) and "small" in on(hosted, "main", FRAGMENT)
    assert theirs in git(hosted.clone, "rev-list", "HEAD")


@pytest.mark.parametrize(
    ("path", "lines", "blocker"),
    [(OWN, "[[[\n", "do not load"), (FRAGMENT, "# mine\n", "what sync wrote")],
)
def test_a_commit_that_spoils_the_settings_blocks_the_merge_and_stays(sync, repository, path, lines, blocker):
    sync(repository)
    theirs = add_to(repository, path, lines)

    assert blocker in sync(repository, options=["--merge"], expect=3).stdout

    assert [(pull.state, pull.head) for pull in repository.pull_requests()] == [("open", theirs)]


def test_an_edit_of_the_fragment_gives_way_to_new_settings_with_a_comment(sync, repository):
    sync(repository)
    theirs = add_to(repository, FRAGMENT, "# mine\n")

    assert "is replaced" in sync(repository, model="small", options=["--merge"]).stdout

    assert "small" in on(repository, "main", FRAGMENT) and theirs in git(repository.clone, "rev-list", "HEAD")
    assert "still in this branch's history" in repository.comments(1)[0]


def test_a_conflict_is_resolved_only_in_files_that_no_person_changed(sync, repository):
    sync(repository)
    branch = repository.pull_requests()[0].branch
    repository.push({"README.md": "Theirs\n"}, branch)
    repository.push({OWN: "version = 2 # ours\n", "README.md": "Other\n"})
    assert "conflicts with main in README.md" in sync(repository, options=["--merge"], expect=3).stdout

    repository.push({"README.md": "Theirs\n"})
    sync(repository, options=["--merge"])

    assert "# ours" in on(repository, "main", OWN)
    sync(repository, by="url", mode="--check")
