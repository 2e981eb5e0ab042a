"""From a group on GitLab to a merged, proven merge request, through the installed command."""

import tomlkit
import yaml

from tests.support.fleet import FILES, SOUND, fixes
from tests.support.git import git
from tests.support.member import APPROVES, Member, proposes
from touchstone.fleet.names import service_name

CI = {"build/main.yml": "include: ci/*.yml", "ci/all.yml": "a: {trigger: {include: docs/build.yml}}"}
GATE = '[target.app]\npath = "."\nvalidation = [{ argv = ["python", "-m", "unittest"], enabled = true }]\n'
SUMMARY = "The remainder was lost. Closes #1.\n/approve\n/merge\n/label ~urgent"


def pass_pipeline(repository, branch):
    project = repository.project
    project.add_job(project.add_pipeline(project.tips()[branch], branch, "success"), "test", "success", log="")


def test_a_group_becomes_a_fleet_whose_proven_fix_is_merged(gitlab_host, touchstone, tmp_path):
    repository, folder = gitlab_host.create(tmp_path / "app", FILES, name="app"), tmp_path / "fleet"
    repository.protect("main")
    repository.api("POST", "/issues", {"title": "Something else"})
    folder.mkdir()

    def operator(*args):
        return touchstone(*args, cwd=folder, env=repository.env, expect=0)

    operator("fleet", "init", "--organization", "acme", "--provider", "gitlab", "--forge-url", gitlab_host.url)
    file = folder / "touchstone-project.toml"
    project = tomlkit.parse(file.read_text())
    assert list(project["member"]) == ["acme/platform/app"]
    agent = fixes(title="Draft: keep the remainder", summary=SUMMARY)
    defaults = project["defaults"]
    defaults["engine"] = {"name": "command", "argv": ["sh", "-c", agent], "review_argv": ["sh", "-c", APPROVES]}
    defaults["forge"]["required_workflows"] = [".gitlab-ci.yml"]
    defaults["loop"] = {"code": {"brief": "builtin:code-audit", "schedule": "daily@02:00", "proof_runs": 1}}
    defaults["loop"]["code"]["auto_merge"] = True
    file.write_text(tomlkit.dumps(project))
    operator("sync", "--pr")
    pass_pipeline(repository, repository.pull_requests()[0].branch)
    operator("sync", "--pr", "--merge")
    operator("sync", "--compose")
    service = yaml.safe_load((folder / "compose.yaml").read_text())["services"][service_name(repository.slug)]
    assert service["environment"]["TOUCHSTONE_FORGE_SLUG"] == repository.slug
    assert "GITLAB_TOKEN=" in (folder / f"secrets/{service_name(repository.slug)}.env").read_text()

    own = git(repository.project.folder, "show", "main:touchstone.toml")
    repository.push({"touchstone.toml": f"{own}\n{GATE}"})
    git(repository.checkout, "pull", "--quiet")
    pass_pipeline(repository, "main")
    member = Member(touchstone, repository, None)
    member("setup", expect=0)
    assert "acme/platform/app can be read" in member("doctor", expect=0).stdout
    member("run-due", expect=0)
    settings, fix = repository.pull_requests()
    assert (settings.state, fix.state, fix.draft, fix.labels) == ("merged", "open", False, ("touchstone:code",))
    assert "### Proof: proven" in fix.body and "/merge" in fix.body

    pass_pipeline(repository, fix.branch)
    member("reconcile", expect=0)

    assert repository.pull_requests()[1].state == "merged"
    assert git(repository.project.folder, "show", "main:app.py") == SOUND.strip()
    assert (repository.project.quick_actions, repository.project.issues[0].state) == ([], "opened")


def test_a_change_to_what_the_projects_own_ci_file_includes_is_not_pushed(gitlab_host, make_member):
    files = {**CI, "docs/build.yml": "a: {}\n"}
    member = make_member(proposes("echo 'b: {}' | tee -a docs/build.yml > data.yml"), host=gitlab_host, files=files)
    member.repository.project.settings["ci_config_path"] = "build/main.yml"

    result = member("run", "code")

    assert "docs/build.yml defines CI" in result.output and "data.yml defines" not in result.output
    assert member.pushed_nothing()
