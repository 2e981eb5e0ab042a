"""A configuration file, or a folder on the way to one, that is a symbolic link."""

import pytest
import tomlkit

from tests.support.git import commit_files, git, write_files
from tests.support.member import proposes
from touchstone.state.repository import CONFIGURATION_REF
from touchstone.system.git import Remote
from touchstone.system.mirror import Mirror

FRAGMENT = ".touchstone/fleet.toml"


def push_links(repository, links, files=None):
    repository.switch_to(repository.default_branch)
    for name, target in links.items():
        link = repository.clone / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)
    commit_files(repository.clone, files or {"note.txt": "Links\n"})
    git(repository.clone, "push", "--quiet", "origin", "HEAD:main")


@pytest.fixture
def repository(local_host, tmp_path):
    return local_host.create(tmp_path / "api", {"README.md": "Hello\n"})


@pytest.fixture
def sync(touchstone, repository):
    member = {"url": repository.origin, "overrides": {"forge": repository.forge_settings}}
    defaults = {"loop": {"code": {"brief": "builtin:naming"}}}
    project = {"version": 1, "name": "acme", "defaults": defaults, "member": {repository.slug: member}}
    write_files(touchstone.home, {"touchstone-project.toml": tomlkit.dumps(project)})
    return lambda mode, expect: touchstone("sync", mode, expect=expect)


def test_sync_writes_through_links_and_keeps_them(sync, repository, touchstone, tmp_path):
    links = {"touchstone.toml": "etc/current.toml", "etc/current.toml": "../ops/ours.toml", ".touchstone": "ops"}
    push_links(repository, links, {"ops/ours.toml": 'version = 2\ntimezone = "Asia/Tokyo"\n'})

    sync("--pr", expect=0)
    repository.merge(1)

    sync("--check", expect=0)
    repository.switch_to(repository.default_branch)
    assert all((repository.clone / name).is_symlink() for name in links)
    Mirror.create(tmp_path / "state/mirror.git").fetch(Remote(repository.origin), "HEAD", into=CONFIGURATION_REF)
    container = {"TOUCHSTONE_CONTAINER": "1", "TOUCHSTONE_STATE": str(tmp_path / "state")}
    shown = touchstone("config", "show", "--json", env=container, expect=0).json()
    assert (shown["timezone"]["value"], shown["loop.code.brief"]["value"]) == ("Asia/Tokyo", "builtin:naming")


@pytest.mark.parametrize(
    ("links", "cause"),
    [
        ({"touchstone.toml": "gone.toml"}, '"gone.toml", which does not exist'),
        ({"touchstone.toml": "../shared/ours.toml"}, "is outside the repository"),
        ({".touchstone": "/srv/settings"}, "is outside the repository"),
        ({"touchstone.toml": "again.toml", "again.toml": "touchstone.toml"}, "in a circle"),
        ({FRAGMENT: "../README.md"}, "has another use"),
        ({".touchstone": ".github/workflows"}, "has another use"),
    ],
)
def test_sync_names_a_link_that_it_cannot_use_and_pushes_nothing(sync, repository, links, cause):
    push_links(repository, links, {".github/workflows/ci.yml": "on: push\n"})

    refusal = sync("--pr", expect=1).stderr

    assert "symbolic link" in refusal and cause in refusal
    assert list(repository.branches()) == ["main"]


def test_doctor_and_a_run_name_a_broken_link_before_any_engine_is_called(make_member):
    member = make_member()
    file = member.checkout / "touchstone.toml"
    file.unlink()
    file.symlink_to("moved/bot.toml")
    cause = 'symbolic link to "moved/bot.toml", which does not exist'

    assert cause in member("doctor", expect=1).stdout
    assert cause in member("run", "code", expect=78).stderr
    assert not member.state.exists()


def test_a_broken_link_to_a_layers_folder_is_named(touchstone):
    write_files(touchstone.home, {"touchstone.toml": f'version = 2\nextends = "{FRAGMENT}"'})
    (touchstone.home / ".touchstone").symlink_to("unmounted")

    assert 'link to "unmounted", which does not exist' in touchstone("config", "check", expect=78).stderr


def test_a_link_that_was_checked_out_as_text_is_named(touchstone):
    write_files(touchstone.home, {"touchstone.toml": "ops/bot.toml"})

    assert "symbolic link" in touchstone("config", "check", expect=78).stderr


def test_the_file_behind_a_link_is_closed_to_the_agent(make_member):
    member = make_member(proposes("echo '# Looser' >> ops/bot.toml"), files={"ops/bot.toml": "version = 2\n"})
    file = member.checkout / "touchstone.toml"
    file.replace(member.checkout / "ops/bot.toml")
    file.symlink_to("ops/bot.toml")

    assert "ops/bot.toml" in member("run", "code", expect=3).output
    assert member.pushed_nothing()
