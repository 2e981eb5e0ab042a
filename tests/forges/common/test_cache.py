import zlib

import pytest

from tests.support.forges.hosted import BOT, MAINTAINER
from touchstone.config.schema import ForgeSettings
from touchstone.forges.common import cache
from touchstone.forges.connect import connect
from touchstone.system import http


@pytest.fixture
def repository(github_host, tmp_path):
    repository = github_host.create(tmp_path / "app", {"a": "1"})
    repository.open_as_stranger("topic", "A change")
    for word in "abcd":
        repository.comment(1, word)
    return repository


@pytest.fixture
def wake(repository, monkeypatch, tmp_path):
    """What a new connection reads, and the statuses that it is answered with."""

    def woken(account=BOT):
        monkeypatch.setenv("GH_TOKEN", repository.server.tokens[account])
        repository.server.requests.clear()
        comments = connect(ForgeSettings(**repository.forge_settings), None, tmp_path / "cache").comments(1)
        return "".join(comment.body for comment in comments), {request.status for request in repository.server.requests}

    return woken


def test_only_what_has_changed_is_sent_again_and_accounts_share_nothing(repository, wake):
    assert [wake(), wake()] == [("abcd", {200}), ("abcd", {304})]
    repository.comment(1, "e")
    assert [wake(), wake(MAINTAINER)] == [("abcde", {200, 304}), ("abcde", {200})]


def test_a_damaged_entry_is_a_miss(wake, tmp_path):
    wake()
    for entry in (tmp_path / "cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:-1])
    assert [wake(), wake()] == [("abcd", {200}), ("abcd", {304})]


def test_the_folder_is_private_and_holds_no_token(repository, wake, tmp_path):
    repository.state.settings["temp_clone_token"] = "made-up"
    wake()
    entries = list((tmp_path / "cache").iterdir())
    assert {path.stat().st_mode & 0o077 for path in (tmp_path / "cache", *entries)} == {0}
    kept = b"".join(zlib.decompress(path.read_bytes()) for path in entries).decode()
    assert repository.slug in kept and "made-up" not in kept and repository.env["GH_TOKEN"] not in kept


def test_the_folder_is_bounded(wake, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MOST_ENTRIES", 2)
    assert wake()[0] == "abcd"
    assert len(list((tmp_path / "cache").iterdir())) == 2


def test_a_page_that_appears_after_a_full_one_is_found(repository, tmp_path):
    answers = cache.AnswerCache(tmp_path / "cache", BOT)
    server = http.Server(lambda: {"Authorization": f"Bearer {repository.env['GH_TOKEN']}"})
    url, query = f"{repository.server.url}/api/v3/repos/{repository.slug}/issues/1/comments", {"per_page": 2, "page": 2}
    assert http.next_query(answers.get(server, url, query)) is None
    repository.comment(1, "e")
    assert http.next_query(answers.get(server, url, query))["page"] == "3"
