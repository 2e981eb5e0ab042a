"""What `doctor` and `setup` may expect of every forge."""

import pytest

from tests.support.forges.hosted import BOT
from touchstone.core.errors import TouchstoneError
from touchstone.ports.forge import NewPullRequest

FILES = {"README.md": "Hi.\n"}


def refusal(step):
    with pytest.raises(TouchstoneError) as caught:
        step()
    assert caught.value.code == "forge-denied"
    return str(caught.value)


def test_the_account_is_named_and_may_push_and_asking_changes_nothing(forge_host, connect_to, tmp_path):
    repository = forge_host.create(tmp_path / "app", FILES)
    forge, before = connect_to(repository), repository.branches()
    assert forge.account() == BOT
    forge.check_can_push()
    assert repository.branches() == before


def test_labels_are_made_once_and_are_found_beyond_the_first_page(forge_host, connect_to, tmp_path):
    repository = forge_host.create(tmp_path / "app", FILES)
    forge = connect_to(repository)
    names = ["touchstone:code", "a/b c", "one", "two", "zebra?"]
    assert forge.missing_labels(names) == ([] if forge_host.provider == "local" else names)
    for name in [*names, *names[-2:]]:
        forge.create_label(name)
    assert forge.missing_labels(names) == []
    if forge_host.provider == "gitea":
        assert sorted(label["name"] for label in repository.listing("/labels?")) == sorted(names)

    repository.push({"a": "1"}, "touchstone/fix")
    number = forge.create_pull_request(NewPullRequest("touchstone/fix", "main", "Fix it", "Because.")).number
    forge.add_labels(number, names[-1:])
    assert repository.pull_requests()[0].labels == ("zebra?",)


@pytest.mark.parametrize("provider", ["gitea", "github", "gitlab"])
def test_a_wrong_token_or_repository_has_no_account(provider, request, connect_to, tmp_path):
    repository = request.getfixturevalue(f"{provider}_host").create(tmp_path / "app", FILES)
    (variable,) = repository.env
    assert variable in refusal(connect_to(repository, {variable: "0" * 40}).account)
    assert "forge.slug" in refusal(connect_to(repository, slug="acme/absent").account)


def test_a_gitea_token_that_only_reads_cannot_push_though_its_account_can(gitea_host, connect_to, tmp_path):
    repository = gitea_host.create(tmp_path / "app", FILES)
    forge = connect_to(repository, {"GITEA_TOKEN": gitea_host.mint_token(BOT, ["read:repository", "read:user"])})
    assert forge.account() == BOT
    assert "write:repository" in refusal(forge.check_can_push)


def test_a_github_token_that_only_reads_cannot_push(github_host, connect_to, tmp_path):
    repository = github_host.create(tmp_path / "app", FILES)
    app, variables = repository.install_app()
    forge = connect_to(repository, variables)
    forge.check_can_push()
    ((token, grant),) = app.grants.items()
    grant.permissions["contents"] = "read"
    reader = connect_to(repository, {**dict.fromkeys(variables, ""), "GH_TOKEN": token})
    assert "write access to Contents" in refusal(reader.check_can_push)


def test_a_bare_repository_that_cannot_be_written_cannot_be_pushed_to(local_host, connect_to, tmp_path):
    repository = local_host.create(tmp_path / "app", FILES)
    forge = connect_to(repository)
    # Root may write anywhere, but not in a folder that is gone.
    (tmp_path / "app.git/objects").rename(tmp_path / "objects")
    assert "objects cannot be written" in refusal(forge.check_can_push)


@pytest.mark.parametrize("provider", ["gitea", "github", "gitlab"])
def test_only_the_labels_that_we_made_are_ours_to_delete(provider, request, connect_to, tmp_path):
    repository = request.getfixturevalue(f"{provider}_host").create(tmp_path / "app", FILES)
    forge = connect_to(repository)
    forge.create_label("a/b c")
    number = repository.open_as_stranger("theirs", "Theirs", "Their words.", ["touchstone:theirs"])
    forge.create_label("touchstone:theirs")
    forge.add_labels(number, ["used"])
    repository.close(number)

    assert sorted(forge.own_labels()) == ["a/b c", "used"]
    assert [list(forge.labelled_texts(name)) for name in ("a/b c", "used")] == [[], ["Their words."]]
    for name in ("a/b c", "a/b c", "touchstone:theirs"):
        forge.delete_label(name)
    assert forge.missing_labels(["a/b c", "used", "touchstone:theirs"]) == ["a/b c"]
