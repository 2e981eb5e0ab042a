import re
import tomllib

import pytest

from tests.support.forges.hosted import MAINTAINER, unique_name
from tests.support.git import git, make_checkout, write_files
from touchstone.fleet.names import secret_file, service_name

PROJECT = "touchstone-project.toml"
BY_HAND = (
    '\ufeff# Ours\r\nversion = 1\r\nname = "ours" # the name\r\ndefaults.loop.code.brief = "builtin:naming"\r\n\r\n'
    '# Old\r\n[member."acme/old"]\r\nurl = "https://github.com/acme/old.git"\r\n'
    '[member."acme/old".overrides.engine]\r\nname = "claude"\r\n\r\n'
    '# Kept\r\n[member."acme/kept"]\r\nurl = "https://github.com/acme/kept.git"'
)


def checkout_of(folder, origin):
    git(make_checkout(folder, {"a.txt": "a"}), "remote", "set-url", "origin", origin)


def written(touchstone):
    return tomllib.loads((touchstone.home / PROJECT).read_text(encoding="utf-8-sig"))


def test_init_takes_each_checkout_in_a_folder_and_says_which_it_left_out(touchstone):
    checkout_of(touchstone.home / "code/api", "https://me:made-up-password@github.com/acme/api.git")
    checkout_of(touchstone.home / "code/copy", "git@github.com:acme/api.git")
    checkout_of(touchstone.home / "code/deeper/web", "git@github.com:acme/web.git")
    checkout_of(touchstone.home / "code/other", "https://git.example.invalid/acme/other.git")
    make_checkout(touchstone.home / "code/notes", {"a.txt": "a"})

    result = touchstone("fleet", "init", "code", expect=0)

    assert written(touchstone)["member"] == {
        "acme/api": {"path": "code/api"},
        "acme/web": {"path": "code/deeper/web"},
        "local/notes": {"path": "code/notes", "overrides": {"forge": {"provider": "local"}}},
    }
    assert "another checkout of acme/api" in result.stderr
    assert "--provider" in result.stderr
    touchstone("sync", "--compose", expect=0)
    assert "exists already" in touchstone("fleet", "init", "code", expect=2).stderr


@pytest.mark.parametrize("provider", ["gitea", "github"])
def test_init_takes_an_owners_repositories_from_the_forge(request, touchstone, tmp_path, provider):
    host = request.getfixturevalue(f"{provider}_host")
    repositories = [host.create(tmp_path / f"r{number}", {"a.txt": "a"}) for number in range(4)]
    forge = ("--provider", provider, "--forge-url", host.url)

    touchstone(
        "fleet", "init", "--organization", repositories[0].slug.split("/")[0], *forge, env=repositories[0].env, expect=0
    )

    project = written(touchstone)
    assert project["defaults"]["forge"] == {"provider": provider, "url": host.url}
    assert all(project["member"][each.slug] == {"url": each.origin} for each in repositories)


def test_add_and_remove_keep_every_other_byte(touchstone):
    file = touchstone.home / PROJECT
    file.write_bytes(BY_HAND.encode())

    touchstone("fleet", "add", "acme/new", "--loop", "code", expect=0)
    added = '\r\n\r\n[member."acme/new"]\r\nloops = ["code"]\r\nurl = "https://github.com/acme/new.git"\r\n'
    assert file.read_bytes().decode() == BY_HAND + added

    touchstone("fleet", "remove", "ACME/old", expect=0)
    gone = BY_HAND[BY_HAND.index('[member."acme/old"]') : BY_HAND.index("\r\n# Kept")]
    assert file.read_bytes().decode() == BY_HAND.replace(gone, "") + added


@pytest.mark.parametrize(
    ("args", "code", "cause"),
    [
        (("add", "acme/kept"), 2, "a member already"),
        (("add", "acme/new", "--loop", "cod"), 78, '"code"'),
        (("add", "no-such-folder"), 2, "neither a checkout"),
        (("remove", "acme/kep"), 2, 'did you mean "acme/kept"'),
    ],
)
def test_a_refused_edit_changes_nothing(touchstone, args, code, cause):
    (touchstone.home / PROJECT).write_bytes(BY_HAND.encode())

    assert cause in touchstone("fleet", *args, expect=code).stderr

    assert (touchstone.home / PROJECT).read_bytes() == BY_HAND.encode()


@pytest.mark.parametrize("provider", ["gitea", "github"])
def test_add_refuses_a_repository_that_the_forge_lacks(request, touchstone, tmp_path, provider):
    host = request.getfixturevalue(f"{provider}_host")
    real = host.create(tmp_path / "api", {"a.txt": "a"})
    (touchstone.home / PROJECT).write_bytes(BY_HAND.encode())
    checkout_of(tmp_path / "stale", f"{host.url}/{real.slug}-old.git")

    def add(name, env=real.env):
        return touchstone("fleet", "add", name, "--provider", provider, "--forge-url", host.url, env=env)

    for name in (f"{real.slug}x", f"{host.url}/nobody/api.git", tmp_path / "stale"):
        refusal = add(name)
        assert refusal.code == 2 and f"does not exist on {host.url}" in refusal.stderr
    assert (touchstone.home / PROJECT).read_bytes() == BY_HAND.encode()

    assert add(real.slug).stderr == ""
    assert "could not check that acme/unseen exists" in add("acme/unseen", env={}).stderr
    assert {real.slug, "acme/unseen"} < written(touchstone)["member"].keys()


@pytest.mark.parametrize("forge", ['provider = "github"', 'provider = "gitea", url = "https://git.example.invalid"'])
def test_a_fleets_provider_is_not_applied_to_another_server(touchstone, forge):
    project = f'version = 1\nname = "ours"\ndefaults.forge = {{ {forge} }}\nmember."acme/old".path = "old"\n'
    (touchstone.home / PROJECT).write_text(project)
    address = "https://elsewhere.example.invalid/acme/new.git"

    assert "--provider" in touchstone("fleet", "add", address, expect=2).stderr

    touchstone("fleet", "add", address, "--provider", "gitea", "--forge-url", address.rsplit("/", 2)[0], expect=0)


def test_init_leaves_out_a_checkout_from_another_server_than_the_one_named(touchstone):
    checkout_of(touchstone.home / "code/api", "git@git.example.invalid:acme/api.git")
    checkout_of(touchstone.home / "code/library", "https://example.invalid/someone/library.git")

    touchstone("fleet", "init", "code", "--provider", "gitea", "--forge-url", "https://git.example.invalid", expect=0)

    assert list(written(touchstone)["member"]) == ["acme/api"]


@pytest.mark.parametrize("forge", ["", 'defaults.forge = { provider = "github", url = "https://github.com" }'])
def test_a_short_name_for_gitea_needs_giteas_address(touchstone, forge):
    project = f'version = 1\nname = "ours"\n{forge}\nmember."acme/old".path = "old"\n'
    (touchstone.home / PROJECT).write_text(project)

    assert "--forge-url" in touchstone("fleet", "add", "acme/new", "--provider", "gitea", expect=2).stderr

    assert (touchstone.home / PROJECT).read_text() == project


def test_init_again_adds_what_is_new_and_deletes_nothing(touchstone, gitea_host):
    owner, env = unique_name(), {"GITEA_TOKEN": gitea_host.tokens[MAINTAINER]}
    gitea_host.api("POST", "/orgs", {"username": owner})

    def create(*names):
        for name in names:
            gitea_host.api("POST", f"/orgs/{owner}/repos", {"name": name, "auto_init": True})

    def init(*options):
        return touchstone("fleet", "init", "--organization", owner, *options, env=env, expect=0)

    create("removed", "deleted-by-hand", "gone", "archived", "old")
    init("--provider", "gitea", "--forge-url", gitea_host.url)
    touchstone("fleet", "remove", f"{owner}/removed", expect=0)
    file = touchstone.home / PROJECT
    edited = re.sub(r".*deleted-by-hand.*\n", "", file.read_text()).replace('weekly@MON,03:00"', 'daily@01:00" # ours')
    edited += f'[member."{owner}/elsewhere"]\nurl = "https://git.example.invalid/{owner}/elsewhere.git"\n'
    edited += 'overrides.forge.url = "https://git.example.invalid"\n'
    file.write_text(edited)
    create("new")
    gitea_host.api("DELETE", f"/repos/{owner}/gone")
    for name, change in (("archived", {"archived": True}), ("old", {"name": "now"}), ("removed", {"name": "still"})):
        gitea_host.api("PATCH", f"/repos/{owner}/{name}", change)

    found = {each["member"].partition("/")[2]: each["status"] for each in init("--json").json()["members"]}

    assert found == {
        "new": "added",
        "still": "left out",
        "deleted-by-hand": "left out",
        "gone": "gone",
        "archived": "archived",
        "old": "renamed",
    }
    after = f'{edited}\n[member."{owner}/new"]\nurl = "{gitea_host.url}/{owner}/new.git"\n'
    assert file.read_text() == after
    assert f"{owner}/old: renamed to {owner}/now" in init().stdout and file.read_text() == after


def test_init_again_respects_a_project_that_has_no_record_of_its_members(touchstone, github_host, tmp_path):
    moved, commented, left, new = (github_host.create(tmp_path / name, {"a.txt": "a"}) for name in "abcd")
    project = f'version = 1\nname = "ours"\ndefaults.forge.url = "{github_host.url}"\n# [member."{commented.slug}"]\n'
    project += f'[member."{moved.slug}"]\nurl = "{moved.origin}"\n'
    write_files(touchstone.home, {PROJECT: project, secret_file(service_name(left.slug)): ""})
    former = moved.slug
    moved.rename()

    said = touchstone("fleet", "init", "--organization", "acme", env=new.env, expect=0).stdout

    assert written(touchstone)["member"].keys() == {former, new.slug}
    assert f"renamed to {moved.slug}" in said
