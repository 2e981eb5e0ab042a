import tomllib

import pytest

from tests.support.git import git, make_checkout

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
