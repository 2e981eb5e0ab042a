import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.git import git
from touchstone.config.schema import ForgeSettings
from touchstone.core.errors import TouchstoneError
from touchstone.forges.connect import connect
from touchstone.ports.forge import NewPullRequest

LOCAL = ForgeSettings(provider="local")
NEW = NewPullRequest("touchstone/fix", "main", "Fix it", "Because.")


@pytest.fixture
def repository(local_host, tmp_path):
    repository = local_host.create(tmp_path / "my app", {"README.md": "An app.\n"})
    repository.push({"a": "1"}, NEW.branch)
    return repository


def test_a_file_url_names_the_same_repository_as_its_path(repository):
    assert connect(LOCAL, Path(repository.origin).as_uri()).remote().url == repository.origin


def test_an_origin_that_is_not_a_bare_repository_is_refused(repository):
    checkout = repository.checkout
    elsewhere = ["../app.git", "https://me:made-up@example.invalid/a.git", "git@example.invalid:a/b.git"]
    for origin in (None, *elsewhere, *map(str, (checkout, checkout / ".git", checkout / "absent"))):
        with pytest.raises(TouchstoneError, match="absolute path of a bare repository") as caught:
            connect(LOCAL, origin)
        assert "made-up" not in str(caught.value)


def test_a_squashed_commit_counts_as_merged(repository, connect_to):
    forge = connect_to(repository)
    forge.create_pull_request(NEW)
    repository.push({"b": "2"})
    assert forge.pull_request(1).state == "open"

    repository.push({"a": "1"})
    repository.delete_branch(NEW.branch)

    assert forge.pull_request(1).state == "merged"


def test_a_rejected_proposal_whose_commit_was_pruned_is_closed(repository, connect_to):
    forge = connect_to(repository)
    forge.create_pull_request(NEW)
    repository.close(1)
    git(repository.origin, "gc", "--quiet", "--prune=now")

    assert forge.pull_request(1).state == "closed"


def test_a_branch_with_nothing_new_is_not_proposed(repository, connect_to):
    repository.merge_with_git(NEW.branch)
    with pytest.raises(TouchstoneError, match='has nothing that "main" lacks'):
        connect_to(repository).create_pull_request(NEW)


def test_simultaneous_writers_make_one_proposal_and_lose_no_label(repository, connect_to):
    def propose(label):
        forge = connect_to(repository)
        forge.add_labels(forge.create_pull_request(NEW).number, [label])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(propose, "abcdefgh"))

    assert [sorted(pull.labels) for pull in repository.pull_requests()] == [list("abcdefgh")]


def test_a_damaged_proposal_is_named_and_left_alone(repository, connect_to):
    forge = connect_to(repository)
    forge.create_pull_request(NEW)
    record = repository.proposals / "1.json"
    record.write_text('{"number": 1')

    with pytest.raises(TouchstoneError, match=r"1\.json: this proposal is damaged"):
        forge.create_pull_request(NEW)
    assert record.read_text() == '{"number": 1'


def test_what_root_writes_belongs_to_the_repositorys_owner(repository, connect_to, tmp_path):
    owner = (4321, 4321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    origin = Path(repository.origin)
    os.chown(origin, *owner)
    outside = tmp_path / "outside"
    outside.touch()
    (origin / "link").symlink_to(outside)

    connect_to(repository).create_pull_request(NEW)

    assert (repository.proposals / "1.json").exists()
    assert {path.lstat().st_uid for path in origin.rglob("*")} == {owner[0]}
    assert outside.stat().st_uid == os.geteuid()
