"""What GitHub, GitLab and Gitea do alike, and a bare repository has no notion of."""

import pytest

from touchstone.core.errors import TouchstoneError
from touchstone.ports.forge import NewPullRequest
from touchstone.system import secrets
from touchstone.system.mirror import Mirror

BRANCH = "touchstone/fix"
NEW = NewPullRequest(BRANCH, "main", "Fix it", "Because.")


@pytest.fixture(params=["gitea", "github", "gitlab"])
def repository(request, tmp_path):
    return request.getfixturevalue(f"{request.param}_host").create(tmp_path / "app", {"README.md": "Hi.\n"})


def test_a_forks_branch_of_the_same_name_is_not_ours_even_once_the_fork_is_deleted(repository, connect_to):
    forge = connect_to(repository)
    theirs = repository.open_as_stranger(BRANCH, "Fix it", fork=True)
    repository.push({"a": "1"}, BRANCH)

    ours = forge.create_pull_request(NEW)
    assert ours.number != theirs and ours.ours
    assert forge.pull_requests_from(BRANCH) == [ours]

    repository.delete_fork()
    assert forge.pull_requests_from(BRANCH) == [ours]
    assert [pull for pull in forge.open_pull_requests() if pull.ours] == [ours]
    assert not forge.pull_request(theirs).ours


def test_a_renamed_repository_works_under_its_old_name(repository, connect_to, tmp_path):
    commit = repository.push({"a": "1"}, BRANCH)
    earlier = connect_to(repository)
    pull = earlier.create_pull_request(NEW)
    repository.rename()

    forge = connect_to(repository)
    assert forge.create_pull_request(NEW).number == pull.number
    forge.add_labels(pull.number, ["audit"])

    assert [(seen.number, seen.labels) for seen in repository.pull_requests()] == [(1, ("audit",))]
    assert [found.ours for found in earlier.open_pull_requests()] == [True]
    assert Mirror.create(tmp_path / "mirror.git").fetch_branch(forge.remote(), BRANCH) == commit


def test_a_wrong_token_or_slug_is_denied_with_the_fix(repository, connect_to, tmp_path):
    [variable] = repository.env
    with pytest.raises(TouchstoneError, match=r"check forge\.slug") as caught:
        connect_to(repository, slug="acme/absent").open_pull_requests()
    assert caught.value.code == "forge-denied"

    forge = connect_to(repository, {variable: "a-made-up-token"})
    with pytest.raises(TouchstoneError, match=f"{variable} is wrong or has expired") as caught:
        forge.open_pull_requests()
    assert caught.value.code == "forge-denied" and "a-made-up-token" not in str(caught.value)
    with pytest.raises(TouchstoneError, match="git was refused"):
        Mirror.create(tmp_path / "mirror.git").fetch_branch(forge.remote(), "main")


def test_the_remote_keeps_its_credential_out_of_the_address_and_the_logs(repository, connect_to):
    remote = connect_to(repository, url=repository.forge_settings["url"] + "/").remote()

    assert remote.url == repository.origin
    assert secrets.safe_to_show(remote.authorization) == "Basic <redacted>"
