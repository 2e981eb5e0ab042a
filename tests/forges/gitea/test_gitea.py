import pytest

from tests.support.forges.gitea import BOT_SCOPES
from tests.support.forges.hosted import BOT, unique_name
from tests.support.waiting import wait_until
from touchstone.core.errors import TouchstoneError
from touchstone.ports.forge import NewPullRequest

JOBS = "on: push\njobs:\n  test:\n    runs-on: any\n    steps:\n      - run: make\n"
NEW = NewPullRequest("touchstone/fix", "main", "Fix it", "Because.")


def test_a_workflow_answers_to_its_file_its_name_and_its_jobs(gitea_host, connect_to, tmp_path):
    repository = gitea_host.create(tmp_path / "app", {"a": "1"})
    repository.push({".gitea/workflows/ci.yml": f"name: Build\n{JOBS}", ".gitea/workflows/bare.yaml": JOBS})
    forge = connect_to(repository)

    # No runner is registered, so Gitea's own statuses stay pending.
    wait_until(lambda: len(repository.api("GET", "/commits/main/statuses")) == 2)
    for name in ("ci.yml", ".gitea/workflows/ci.yml", "Build", "Build / test", "test", "bare.yaml"):
        assert forge.check_state(name, "main") == "pending", name
    assert forge.check_state("absent.yml", "main") == "missing"

    repository.set_check("Build / test (push)", "main", "success")
    assert forge.check_state("ci.yml", "main") == "success"
    repository.set_check("Build / lint (push)", "main", "error")
    assert forge.check_state("ci.yml", "main") == "failure"
    assert forge.check_state("Build / test", "main") == "success"


def test_a_workflow_in_forgejos_folder_answers_to_its_file(gitea_host, connect_to, tmp_path):
    repository = gitea_host.create(tmp_path / "app", {".forgejo/workflows/ci.yml": f"name: Build\n{JOBS}"})
    repository.set_check("Build / test (push)", "main", "failure")

    assert connect_to(repository).check_state("ci.yml", "main") == "failure"


def test_a_token_without_a_scope_is_told_which_it_needs(gitea_host, connect_to, tmp_path):
    repository = gitea_host.create(tmp_path / "app", {"a": "1"})
    repository.push({"a": "2"}, NEW.branch)
    forge = connect_to(repository, {"GITEA_TOKEN": gitea_host.mint_token(BOT, ["read:repository"])})

    with pytest.raises(TouchstoneError, match="GITEA_TOKEN needs the scopes write:repository") as caught:
        forge.create_pull_request(NEW)
    assert caught.value.code == "forge-denied"


def test_a_deleted_authors_pull_request_is_not_ours(gitea_host, connect_to, tmp_path):
    repository = gitea_host.create(tmp_path / "app", {"a": "1"})
    repository.push({"a": "2"}, NEW.branch)
    gitea_host.add_person("leaver")
    repository.api("PUT", "/collaborators/leaver", {"permission": "write"})
    repository.api("POST", "/pulls", {"head": NEW.branch, "base": "main", "title": "Theirs"}, by="leaver")
    gitea_host.api("DELETE", "/admin/users/leaver")

    assert [(pull.title, pull.ours) for pull in connect_to(repository).open_pull_requests()] == [("Theirs", False)]


def test_an_organizations_label_is_found_beside_the_repositorys_namesake(gitea_host, connect_to, tmp_path):
    repository, organization = gitea_host.create(tmp_path / "app", {"a": "1"}), unique_name()
    gitea_host.api("POST", "/orgs", {"username": organization})
    repository.api("POST", "/transfer", {"new_owner": organization})
    repository.slug = f"{organization}/{repository.slug.partition('/')[2]}"
    label = gitea_host.api("POST", f"/orgs/{organization}/labels", {"name": "fix", "color": "#eeeeee"})
    number = repository.api("POST", "/issues", {"title": "Wanted", "labels": [label["id"]]})["number"]
    repository.api("POST", "/issues", {"title": "Unlabelled"})
    forge = connect_to(repository)

    forge.create_label("fix")

    assert forge.labelled_issues("fix") == [number]


@pytest.mark.parametrize("scopes", [["all"], BOT_SCOPES])
def test_setup_and_a_run_use_the_organizations_label(gitea_host, make_member, scopes):
    member, organization = make_member(host=gitea_host), unique_name()
    repository = member.repository
    gitea_host.api("POST", "/orgs", {"username": organization})
    repository.api("POST", "/transfer", {"new_owner": organization})
    repository.slug = f"{organization}/{repository.slug.partition('/')[2]}"
    shared = gitea_host.api("POST", f"/orgs/{organization}/labels", {"name": "touchstone:code", "color": "#eeeeee"})
    member.configure(forge={"slug": repository.slug}).env["GITEA_TOKEN"] = gitea_host.mint_token(BOT, scopes)

    made = member("setup", "--json", expect=0).json()["created"]["labels"]
    member("run", "code", expect=0)

    assert made == (["touchstone:needs-review"] if scopes == ["all"] else [])
    assert [label["name"] for label in repository.listing("/labels?")] == made
    assert [label["id"] for label in repository.api("GET", "/pulls/1")["labels"]] == [shared["id"]]
