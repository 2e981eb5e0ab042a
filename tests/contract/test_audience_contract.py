"""Who may read a repository, which decides where its search rules may go."""

import pytest

from touchstone.core.errors import TouchstoneError
from touchstone.ports.forge import read_only

FILES = {"README.md": "Hi.\n"}


def test_a_change_of_visibility_is_seen_at_once(forge_host, connect_to, tmp_path):
    repository = forge_host.create(tmp_path / "app", FILES)
    forge, server = read_only(connect_to(repository)), getattr(forge_host, "url", "local").removeprefix("http://")
    owner = f"{server.partition('/')[0]}/{repository.slug.rpartition('/')[0]}"
    for visibility in ("private", "public", "private"):
        repository.set_visibility(visibility)
        assert forge.audience() == (visibility, owner)


def test_gitea_is_only_as_public_as_the_owner_and_a_transfer_changes_the_owner(gitea_host, connect_to, tmp_path):
    organization = gitea_host.create_organization()
    repository = gitea_host.create(tmp_path / "app", FILES)
    forge = connect_to(repository)
    repository.slug = repository.api("POST", "/transfer", {"new_owner": organization})["full_name"]
    assert forge.audience() == ("private", f"{gitea_host.url.removeprefix('http://')}/{organization}")

    repository.set_visibility("public")
    for of_owner, expected in (("limited", "internal"), ("private", "internal"), ("public", "public")):
        gitea_host.api("PATCH", f"/orgs/{organization}", {"visibility": of_owner})
        assert forge.audience().visibility == expected


def test_github_is_internal_if_it_says_so_or_shows_visitors_nothing(github_host, connect_to, tmp_path):
    repository = github_host.create(tmp_path / "app", FILES)
    forge = connect_to(repository)
    repository.set_visibility("internal")
    assert forge.audience().visibility == "internal"

    repository.set_visibility("public")
    github_host.server.needs_sign_in = True
    assert forge.audience().visibility == "internal"


def test_a_bare_repository_is_private_unless_it_says_otherwise(local_host, connect_to, tmp_path):
    repository = local_host.create(tmp_path / "app", FILES)
    assert connect_to(repository).audience() == ("private", "local/acme")

    repository.set_visibility("open")
    with pytest.raises(TouchstoneError, match=r'touchstone\.visibility "open"; set it to one of public'):
        connect_to(repository).audience()
