import hashlib
import json
import re
from pathlib import Path

import pytest
import tomlkit

from tests.support.forges.flaky_proxy import FlakyProxy
from tests.support.forges.hosted import STRANGER
from tests.support.git import commit_files, git, write_files
from touchstone.config.gates import enabled_gates, targets_of
from touchstone.config.loader import load_file
from touchstone.ports.forge import NewPullRequest

FRAGMENT = ".touchstone/fleet.toml"
GENERATED = ".touchstone/generated.toml"
EXTENDS = 'extends = ".touchstone/fleet.toml"'
READS = f'generated = "{GENERATED}"'


def changed_files(repository, pull):
    repository.switch_to(pull.branch)
    names = git(repository.clone, "diff", "--name-only", f"origin/{repository.default_branch}...HEAD").split()
    return {name: (repository.clone / name).read_bytes() for name in names}


def test_a_member_is_proposed_once_and_is_current_when_merged(sync, forge_host, tmp_path):
    repository = forge_host.create(tmp_path / "api", {"README.md": "Hello\n"}, branch="trunk")
    repository.push({"README.md": "History that a shallow fetch leaves behind\n"})
    assert sync(repository, by="url", mode="--check", expect=3).stdout.startswith(f"{repository.slug}: absent\n")
    assert f"{repository.slug}: opened " in sync(repository, by="url").stdout
    [pull] = repository.pull_requests()
    files = changed_files(repository, pull)
    assert files.keys() == {FRAGMENT, GENERATED, "touchstone.toml"}
    assert pull.branch == "touchstone/fleet-" + hashlib.sha256(files[FRAGMENT]).hexdigest()[:12]
    assert "`builtin:code-audit` with `codex`" in pull.body

    branches = repository.branches()
    assert "already open" in sync(repository).stdout
    assert (repository.branches(), repository.pull_requests()) == (branches, [pull])

    repository.merge(pull.number)
    assert sync(repository).stdout == f"{repository.slug}: current\n"
    sync(repository, by="url", mode="--check", expect=0)
    assert len(repository.pull_requests()) == 1


def test_a_closed_proposal_returns_only_with_new_content(sync, forge_host, tmp_path):
    repository = forge_host.create(tmp_path / "api", {"README.md": "Hello\n"})
    sync(repository)
    repository.close(repository.pull_requests()[0].number)
    assert "declined" in sync(repository).stdout
    sync(repository, model="small")
    assert [pull.state for pull in repository.pull_requests()] == ["closed", "open"]


def test_unpushed_and_staged_work_stays_in_the_untouched_checkout(sync, repository):
    checkout = repository.checkout
    commit_files(checkout, {"unpushed.txt": "private", "touchstone.toml": "version = 2 # unpushed"})
    write_files(checkout, {"staged.txt": "private"})
    git(checkout, "add", "staged.txt")
    before = {path: path.read_bytes() for path in checkout.rglob("*") if path.is_file()}
    sync(repository)
    assert {path: path.read_bytes() for path in checkout.rglob("*") if path.is_file()} == before
    files = changed_files(repository, repository.pull_requests()[0])
    assert files.keys() == {FRAGMENT, GENERATED, "touchstone.toml"} and b"unpushed" not in files["touchstone.toml"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "\ufeff# Ours\r\nversion = 2 # two\r\n[engine] # big\r\n",
            f"\ufeff# Ours\r\nversion = 2 # two\r\n{READS}\r\n{EXTENDS}\r\n[engine] # big\r\n",
        ),
        ("version = 2", f"version = 2\n{READS}\n{EXTENDS}"),
    ],
)
def test_extends_is_added_and_every_other_byte_is_kept(sync, repository, before, after):
    repository.push({"touchstone.toml": before})
    sync(repository)
    assert changed_files(repository, repository.pull_requests()[0])["touchstone.toml"] == after.encode()


def fail_after_the_push(sync, repository):
    """The forge takes the branch, and then cannot record the proposal."""
    hook = Path(repository.origin, "hooks/post-receive")
    store = repository.proposals.parent
    write_files(hook.parent, {hook.name: f"#!/bin/sh\nrm -rf '{store}' && touch '{store}'\n"})
    hook.chmod(0o755)
    assert str(store) in sync(repository, expect=1).stderr
    hook.unlink()
    store.unlink()
    [branch] = repository.branches().keys() - {"main"}
    return branch


def test_a_failure_after_the_push_is_finished_by_the_next_sync(sync, repository):
    branch = fail_after_the_push(sync, repository)
    pushed = repository.branches()[branch]
    repository.push({"README.md": "The default branch moves on\n"})
    sync(repository)
    assert [(pull.branch, pull.head) for pull in repository.pull_requests()] == [(branch, pushed)]


def test_a_branch_with_a_persons_commit_is_neither_overwritten_nor_proposed(sync, repository):
    branch = fail_after_the_push(sync, repository)
    theirs = repository.push({"theirs.txt": "mine"}, branch)
    sync(repository)
    [pull] = repository.pull_requests()
    assert repository.branches()[branch] == theirs and "theirs.txt" not in changed_files(repository, pull)


def test_settings_that_were_merged_once_can_be_proposed_again(sync, repository):
    for number, model in enumerate(("large", "small", "large"), 1):
        assert "opened" in sync(repository, model=model).stdout
        repository.merge(number)
    assert sync(repository).stdout.endswith("current\n")


@pytest.mark.parametrize(
    ("own", "complaint"),
    [
        ("version = 2\ntimezon = 1", "touchstone.toml:2: unknown key"),
        ('version = 2\nextends = "a.toml"', "another file"),
    ],
)
def test_a_default_branch_that_would_not_load_fails_its_member_alone(sync, local_host, tmp_path, own, complaint):
    pair = (local_host.create(tmp_path / name, {"README.md": ""}) for name in ("api", "web"))
    broken, sound = sorted(pair, key=lambda each: each.slug)
    broken.push({"touchstone.toml": own})
    result = sync(broken, sound, expect=1)
    assert f"{broken.slug}: failed" in result.stdout and complaint in result.stderr
    assert (list(broken.branches()), len(sound.pull_requests())) == (["main"], 1)


def test_a_relative_origin_starts_at_the_checkout(sync, repository):
    git(repository.checkout, "remote", "set-url", "origin", "../api.git")
    sync(repository)
    assert len(repository.pull_requests()) == 1


def test_a_plain_folder_does_not_borrow_the_origin_of_the_repository_around_it(sync, repository):
    repository.checkout /= "folder"
    repository.checkout.mkdir()
    assert "no origin" in sync(repository, expect=1).stderr


def test_the_fleets_name_stays_text(sync, repository):
    sync(repository, name="@team\n# Fixes #1")
    body = repository.pull_requests()[0].body
    assert "team" in body and not any(active in body for active in ("@team", "\n# ", "#1"))


def test_a_member_that_cannot_be_checked_says_why(sync, gitea_host, tmp_path):
    repository = gitea_host.create(tmp_path / "api", {"README.md": ""})
    result = sync(repository, by="url", mode="--check", signed_in=False, expect=1)
    assert result.stdout == f"{repository.slug}: unchecked\n" and "GITEA_TOKEN" in result.stderr


def test_a_member_is_onboarded_with_the_targets_of_its_default_branch(sync, repository, touchstone):
    package = {"name": "web", "scripts": {"test": "node --test"}, "dependencies": {"react": "latest"}}
    repository.push({"package.json": json.dumps(package), "package-lock.json": "{}"})
    write_files(repository.checkout, {"go.mod": "module unpushed"})
    sync(repository)
    [pull] = repository.pull_requests()
    assert "Left out: `react`" in pull.body
    repository.switch_to(pull.branch)
    touchstone("profile", "refresh", "--check", cwd=repository.clone, expect=0)
    file = repository.clone / "touchstone.toml"
    assert "`npm run test`" in pull.body.partition("### Gates that will run")[2]
    [target] = targets_of(load_file(file).settings).values()
    assert "react" not in target.profiles and target.package_managers == ["npm"]
    assert [gate.argv for gate in target.validation if gate.enabled][1:] == [["npm", "run", "test"]]
    file.write_text(file.read_text() + re.search("```text\n(.*?)```", pull.body, re.DOTALL)[1])
    assert len(enabled_gates(targets_of(load_file(file).settings))) == 1


def test_a_stale_generated_layer_changes_no_proposal_and_opens_none(sync, repository):
    sync(repository)
    repository.push({"package.json": json.dumps({"name": "web", "scripts": {"test": "node --test"}})})

    assert ": already open " in sync(repository).stdout
    assert ": merged " in sync(repository, mode="--merge").stdout
    assert sync(repository).stdout.endswith("current\n")
    sync(repository, by="url", mode="--check")
    sync(repository, model="small")
    assert "`npm run test`" in repository.pull_requests()[1].body


def test_the_fleets_gate_policy_reaches_a_member_whose_own_file_has_the_last_word(sync, repository, touchstone):
    scripts = {"test": "node --test", "lint": "eslint ."}
    repository.push({"package.json": json.dumps({"name": "web", "scripts": scripts}), "package-lock.json": "{}"})
    sync(repository, mode="--check", expect=3)
    file = touchstone.home / "touchstone-project.toml"
    project = tomlkit.parse(file.read_text()).unwrap()
    project["defaults"]["gates"] = {"checks": False, "env": {"A": "fleet", "B": "fleet"}}
    project["member"][repository.slug]["overrides"]["gates"] = {"env": {"B": "member"}}
    file.write_text(tomlkit.dumps(project))
    touchstone("sync", "--pr", "--merge", expect=0)
    repository.switch_to("main")
    own = repository.clone / "touchstone.toml"

    def gates_with(lines):
        git(repository.clone, "checkout", "--quiet", "--", own)
        own.write_text(own.read_text() + lines)
        return {placed.gate.argv[-1]: placed.gate for placed in enabled_gates(targets_of(load_file(own).settings))[1:]}

    [(name, gate)] = gates_with("").items()
    assert (name, gate.env) == ("test", {"A": "fleet", "B": "member"})
    assert "Off: `npm run lint`" in repository.pull_requests()[0].body
    assert gates_with("[gates]\nchecks = true\n").keys() == {"lint", "test"}
    assert gates_with("[gates]\nenabled = false\n") == {}


def test_a_member_with_its_own_targets_gets_no_others(sync, repository):
    repository.push({"touchstone.toml": 'version = 2\n[target.mine]\npath = "."\n'})
    sync(repository)
    assert changed_files(repository, repository.pull_requests()[0]).keys() == {FRAGMENT, "touchstone.toml"}


def test_a_missing_generated_layer_alone_is_not_drift(sync, repository):
    sync(repository)
    fragment = changed_files(repository, repository.pull_requests()[0])[FRAGMENT]
    repository.push({FRAGMENT: fragment, "touchstone.toml": f"version = 2\n{EXTENDS}\n"})
    assert ": closed " in sync(repository).stdout
    assert sync(repository).stdout.endswith("current\n")


def test_a_large_workspace_fits_in_a_pull_request(sync, repository):
    members = {f"packages/p{n}/package.json": {"name": f"p{n}", "scripts": {"test": "x"}} for n in range(400)}
    files = {**members, "package.json": {"workspaces": ["packages/*"]}, "package-lock.json": {}}
    repository.push({path: json.dumps(data) for path, data in files.items()})
    sync(repository)
    body = repository.pull_requests()[0].body
    assert len(body) < 65_536 and "and 371 more" in body and "which `touchstone validate` lists" in body


def test_one_pull_request_follows_the_settings_and_our_closing_it_is_no_refusal(sync, forge_host, tmp_path):
    repository = forge_host.create(tmp_path / "api", {"README.md": "Hello\n"})
    sync(repository)
    repository.merge(1)
    sync(repository, model="small")
    assert ": updated " in sync(repository, model="tiny").stdout
    _, pull = repository.pull_requests()
    assert '```diff\n- engine.model = "large"\n+ engine.model = "tiny"\n```' in pull.body
    assert b"tiny" in changed_files(repository, pull)[FRAGMENT]

    assert ": closed " in sync(repository).stdout
    assert pull.branch not in repository.branches() and "no longer needed" in repository.comments(2)[0]
    assert ": opened " in sync(repository, model="tiny").stdout
    assert [pull.state for pull in repository.pull_requests()] == ["merged", "closed", "open"]


def test_a_refusal_is_of_what_the_pull_request_held_last(sync, repository):
    sync(repository)
    sync(repository, model="small")
    repository.close(1)
    assert ": declined " in sync(repository, model="small").stdout
    assert ": opened " in sync(repository).stdout


def test_a_proposal_is_rebuilt_when_the_default_branch_changes_the_same_file(sync, repository):
    sync(repository)
    repository.push({"touchstone.toml": "version = 2 # ours\n"})
    assert ": updated " in sync(repository).stdout
    repository.merge(1)
    assert "# ours" in (repository.clone / "touchstone.toml").read_text()


@pytest.mark.parametrize("amended", [False, True])
def test_a_persons_commit_on_an_open_proposal_is_neither_replaced_nor_closed(sync, repository, amended):
    sync(repository)
    repository.merge(1)
    sync(repository, model="small")
    branch = repository.pull_requests()[1].branch
    repository.push({"theirs.txt": "mine"}, branch)
    if amended:
        git(repository.clone, "reset", "--soft", "HEAD^")
        git(repository.clone, "commit", "--amend", "--no-edit")
        git(repository.clone, "push", "--force", "origin", f"HEAD:{branch}")
    before = repository.branches(), repository.pull_requests()
    assert ": already open " in sync(repository, model="small").stdout
    assert ": left open " in sync(repository).stdout
    assert (repository.branches(), repository.pull_requests()) == before

    for model in ("tiny", "least"):
        assert ": updated " in sync(repository, model=model).stdout
        files = changed_files(repository, repository.pull_requests()[1])
        assert files["theirs.txt"] == b"mine" and model.encode() in files[FRAGMENT]
        assert before[0][branch] in git(repository.clone, "rev-list", "HEAD")


def test_a_dry_run_says_what_would_happen_and_writes_nothing(sync, repository):
    def rehearse(model):
        before = repository.branches(), repository.pull_requests()
        said = sync(repository, model=model, options=["--dry-run"]).stdout
        assert (repository.branches(), repository.pull_requests()) == before
        return said

    assert rehearse("large").startswith(f'{repository.slug}: would open\n  + engine.model = "large"\n')
    sync(repository)
    repository.merge(1)
    sync(repository, model="small")
    assert ": would update " in rehearse("tiny") and ": would close " in rehearse("large")


def test_a_checkout_that_is_behind_is_told_to_pull(sync, repository):
    first = sync(repository, mode="--check", expect=3).stdout.splitlines()[0]
    assert first.startswith(f"{repository.slug}: absent (") and "git pull" in first


def test_syncs_that_run_at_once_leave_one_proposal_and_all_succeed(sync, gitea_host, touchstone, tmp_path):
    repositories = [gitea_host.create(tmp_path / name, {"README.md": "Hello\n"}) for name in ("api", "web")]
    sync(*repositories, mode="--check", expect=3)

    children = [touchstone.start("sync", "--pr", env=repositories[0].env) for _ in range(3)]
    said = [child.communicate() for child in children]

    assert [child.returncode for child in children] == [0, 0, 0], said
    for repository in repositories:
        [pull] = [pull for pull in repository.pull_requests() if pull.state == "open"]
        assert repository.branches().keys() == {"main", pull.branch}
        assert all(f"{repository.slug}/pulls/" in stdout for stdout, _ in said)


@pytest.fixture
def open_twin(connect_to):
    """Opens what a second sync would have, had its project file differed."""

    def opened(repository):
        [first], branch = repository.pull_requests(), "touchstone/fleet-0123456789ab"
        repository.switch_to(first.branch)
        git(repository.clone, "push", "--quiet", "origin", f"HEAD:refs/heads/{branch}")
        connect_to(repository).create_pull_request(NewPullRequest(branch, "main", first.title, first.body))
        return branch

    return opened


def test_a_duplicate_is_closed_and_that_is_no_refusal(sync, open_twin, forge_host, tmp_path):
    repository = forge_host.create(tmp_path / "api", {"README.md": "Hello\n"})
    sync(repository)
    twin = open_twin(repository)

    assert "would close the duplicate" in sync(repository, options=["--dry-run"]).stdout
    assert "closed the duplicate" in sync(repository).stdout
    assert [pull.state for pull in repository.pull_requests()] == ["open", "closed"]
    assert twin not in repository.branches()

    repository.merge(1)
    repository.push({FRAGMENT: "# Emptied by hand\n"})
    assert ": opened " in sync(repository).stdout


def test_a_duplicate_does_not_hide_that_the_proposal_was_declined(sync, open_twin, repository):
    sync(repository)
    open_twin(repository)
    sync(repository)

    repository.close(1)

    assert ": declined " in sync(repository).stdout


def test_of_two_proposals_the_one_with_a_persons_commit_is_kept(sync, open_twin, repository):
    sync(repository)
    twin = open_twin(repository)
    theirs = repository.push({"theirs.txt": "mine"}, twin)

    sync(repository)

    assert [pull.state for pull in repository.pull_requests()] == ["closed", "open"]
    assert repository.branches()[twin] == theirs


@pytest.mark.parametrize(("by", "mode"), [("url", "--compose"), ("path", "--kubernetes")])
def test_rendering_gives_the_step_that_a_members_settings_still_need(sync, gitea_host, tmp_path, by, mode):
    repository = gitea_host.create(tmp_path / "api", {"README.md": "Hello\n"})

    def advice(**options):
        return sync(repository, by=by, mode=mode, options=[tmp_path / "out.yaml"], **options).stdout

    assert f"Propose the settings of {repository.slug} " in advice()
    assert list(repository.branches()) == ["main"]
    sync(repository)
    waiting = advice()
    assert f"{repository.slug}/pulls/1" in waiting and "--pr" not in waiting
    repository.merge(1)
    merged = advice()
    assert "Every member has" in merged and "--pr" not in merged
    assert ("were not checked" if by == "url" else "git pull") in advice(signed_in=False)


def test_a_new_account_takes_over_a_proposal_and_respects_its_refusal(sync, gitea_host, tmp_path):
    repository = gitea_host.create(tmp_path / "api", {"README.md": "Hello\n"})
    sync(repository)

    repository.env = {"GITEA_TOKEN": gitea_host.tokens[STRANGER]}
    assert ": updated " in sync(repository, model="small").stdout
    repository.close(1)

    assert ": declined " in sync(repository, model="small").stdout
    assert len(repository.pull_requests()) == 1


def test_a_copy_of_a_proposal_in_a_fork_is_left_alone(sync, gitea_host, tmp_path):
    repository = gitea_host.create(tmp_path / "api", {"README.md": "Hello\n"})
    sync(repository)
    [ours] = repository.pull_requests()
    repository.open_as_stranger("touchstone/fleet-0123456789ab", ours.title, ours.body, fork=True)

    assert "duplicate" not in sync(repository).stdout
    assert [pull.state for pull in repository.pull_requests()] == ["open", "open"]


@pytest.mark.parametrize("mode", ["--check", "--pr", "--compose"])
def test_the_token_for_github_is_not_sent_to_a_server_of_unknown_kind(touchstone, github_host, mode):
    with FlakyProxy(github_host.url) as server:
        project = f'version = 1\nname = "acme"\nmember."acme/api".url = "{server.url}/acme/api.git"'
        write_files(touchstone.home, {"touchstone-project.toml": project})

        result = touchstone("sync", mode, env={"GH_TOKEN": "made-up-token"})

    assert server.requests == [] and f"no token was sent to {server.url}" in result.output
