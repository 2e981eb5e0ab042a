import pytest

from tests.support.forges.hosted import BOT, MAINTAINER, OUTSIDER, STRANGER, unique_name
from touchstone.core.errors import TouchstoneError


@pytest.fixture
def organization(gitea_host, connect_to, tmp_path):
    """A repository in an organization, where a writer and a reader have each commented."""
    repository, name = gitea_host.create(tmp_path / "app", {"a": "1"}), unique_name()
    number = repository.open_as_stranger("topic", "A change")
    for person in (MAINTAINER, STRANGER, OUTSIDER):
        repository.comment(number, "Hello", by=person)
    gitea_host.api("POST", "/orgs", {"username": name})
    repository.slug = repository.api("POST", "/transfer", {"new_owner": name})["full_name"]

    def add_team(person, level):
        units = dict.fromkeys(("repo.code", "repo.pulls", "repo.issues"), level)
        fields = {"name": person, "permission": level, "units_map": units, "includes_all_repositories": True}
        team = gitea_host.api("POST", f"/orgs/{name}/teams", fields)
        gitea_host.api("PUT", f"/teams/{team['id']}/members/{person}")

    def trusted(env=None):
        comments = connect_to(repository, env, slug=repository.slug).comments(number)
        return {comment.author for comment in comments if comment.trusted}

    return repository, add_team, trusted


def test_a_team_that_only_reads_is_never_trusted_though_it_may_be_assigned(organization, gitea_host, caplog):
    repository, add_team, trusted = organization
    assert trusted() == {MAINTAINER, STRANGER}

    add_team(OUTSIDER, "read")
    assert OUTSIDER in [person["login"] for person in repository.api("GET", "/assignees", by=BOT)]
    assert trusted() == set()
    assert "cannot tell who may write" in caplog.text

    repository.api("PUT", f"/collaborators/{BOT}", {"permission": "admin"})
    assert trusted() == {MAINTAINER, STRANGER}


def test_an_objection_from_someone_who_might_write_holds_a_merge(organization, connect_to):
    repository, add_team, _ = organization
    add_team(OUTSIDER, "read")
    repository.request_changes(1, "Not like this.")

    with pytest.raises(TouchstoneError, match="maintainer may have objected"):
        connect_to(repository, slug=repository.slug).merge(1, repository.branches()["topic"], "squash")
