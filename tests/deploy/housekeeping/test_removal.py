"""`touchstone remove`"""

import json
import shlex
import subprocess

import tomlkit
import yaml

from tests.support.cli import BIN
from tests.support.git import commit_files, git, write_files
from tests.support.member import FILES, FINDS_NOTHING, Member, proposes
from tests.support.terminal import at_a_terminal
from tests.support.waiting import wait_until
from touchstone.deploy.actions.workflow import MARK, WORKFLOW_PATH
from touchstone.fleet.names import service_name
from touchstone.ports.marker import status_marker


def contents(folder):
    """Every file, and every folder that is named after us."""
    found = {str(path.relative_to(folder)): path for path in folder.rglob("*") if ".git" not in path.parts}
    return {
        name: path.is_file() and path.read_bytes() for name, path in found.items() if path.is_file() or "touchs" in name
    }


def refs(repository):
    rows = git(repository.clone, "ls-remote", "origin").splitlines()
    return {ref for _, ref in map(str.split, rows) if not ref.startswith("refs/pull/")}


def test_after_remove_only_the_history_of_pull_requests_is_left(gitea_host, touchstone, connect_to, tmp_path):
    write_files(tmp_path / "bin", {"systemctl": f'#!/bin/sh\necho "$*" >> {tmp_path}/calls\n'})
    (tmp_path / "bin/systemctl").chmod(0o755)
    touchstone.env["PATH"] = f"{tmp_path}/bin:{touchstone.env['PATH']}"
    write_files(touchstone.home, {".config/systemd/user/mine.timer": "[Timer]\n", ".cache/other/file": "theirs"})
    repository = gitea_host.create(tmp_path / "app", {**FILES, ".touchstone/briefs/mine.md": "Look at sums.\n"})
    repository.api("POST", "/labels", {"name": "touchstone:needs-review", "color": "#ff0000"})
    member = Member(touchstone, repository, None)

    def everything():
        labels = [(label["name"], label["color"]) for label in repository.listing("/labels?")]
        still_open = [item["number"] for item in repository.listing("/issues?state=open&")]
        return contents(touchstone.home), contents(member.checkout), refs(repository), labels, still_open

    before = everything()
    command = shlex.join(["sh", "-c", proposes().replace("\n", "; ")])
    forge = ["--provider", "gitea", "--forge-url", gitea_host.url, "--slug", repository.slug]
    member("init", "--non-interactive", "--engine", "command", "--command", command, *forge, expect=0)
    commit_files(member.checkout, {})
    git(member.checkout, "push", "--quiet", "origin", "HEAD")
    for line in ("setup", "understand scan .", "run code"):
        member(*line.split(), expect=0)
    secrets = member("install-scheduler", "--json", expect=0).json()["secrets"]
    write_files(tmp_path, {secrets: f"GITEA_TOKEN={member.env.pop('GITEA_TOKEN')}\n"})
    issue = connect_to(repository).open_issue("Touchstone needs attention", status_marker(["disk-full"]))
    installed, pull = everything(), member.only_pull_request()
    assert all(now != then for now, then in zip(installed, before, strict=True))
    assert "refs/touchstone/lease" in installed[2]

    refused = member("remove", expect=2)
    assert "add --yes" in refused.stderr and f"delete the branch {pull.branch}" in refused.stdout
    assert everything() == installed

    # A kill, and a step that fails, keep what a second try needs.
    gitea_host.add_update_hook(repository.slug, '#!/bin/sh\n[ "$1" != refs/touchstone/lease ]\n')
    with member.start("remove", "--yes") as killed:
        assert killed.stdout.readline().startswith("Done: stop the timer")
        killed.kill()
    first = member("remove", "--yes", "--json", expect=1).json()
    assert [each["what"] for each in first["failed"]] == ["delete the lease, refs/touchstone/lease"]
    gitea_host.add_update_hook(repository.slug, "#!/bin/sh\n")
    said = member("remove", "--yes", expect=0).stdout

    closed, removal = member.pull_requests()
    assert f"/pulls/{removal.number}, delete its branch" in said and f"status issue, number {issue}" in said
    assert closed.state == "closed" and len(repository.comments(closed.number)) == 1
    assert "disable --now" in (tmp_path / "calls").read_text()
    repository.merge(removal.number)
    member("remove", "--yes", env=repository.env, expect=0)
    git(member.checkout, "pull", "--quiet", "origin", "main")
    assert everything() == before


def test_what_people_and_other_repositories_use_is_kept(make_member, gitea_host, touchstone):
    member = make_member(host=gitea_host, forge={"labels": ["tidy"]})
    repository, home = member.repository, touchstone.home
    theirs = {"work/notes.txt": "mine", "toolchains/mine": "mine", "my-report.json": "{}", "replaced-by-me/a": "mine"}
    write_files(member.state, theirs)
    write_files(home, {".local/state/touchstone/other-1/owner.json": "{}", ".cache/touchstone/toolchains/go-1/go": ""})
    before = contents(home)
    member("run", "code", expect=0)
    pull = member.only_pull_request()
    repository.push({"mine.txt": "mine"}, pull.branch)
    repository.open_as_stranger("theirs", "Theirs", "Their words.", ["tidy"])
    branches, env = repository.branches(), {**touchstone.env, **member.env}

    for typed, code in (("no", 3), ("remove", 0)):
        with at_a_terminal([BIN / "touchstone", "remove"], cwd=member.checkout, env=env) as terminal:
            shown = terminal.read(until="to go on")
            assert (member.state / "state.sqlite").exists()
            terminal.type(f"{typed}\n")
            terminal.read()
            assert terminal.child.wait() == code

    assert f"the branch {pull.branch}, as a person has pushed" in shown and '"tidy", which people use' in shown
    assert repository.branches() == branches and [each.state for each in member.pull_requests()] == ["open"] * 2
    assert [label["name"] for label in repository.listing("/labels?")] == ["tidy"]
    assert contents(member.state) == {name: text.encode() for name, text in theirs.items()}
    assert contents(home) == before and not (member.checkout / "touchstone.toml").exists()


def test_another_hosts_run_stops_it_and_another_repositorys_state_is_kept(make_member):
    member = make_member()
    write_files(member.state, {"owner.json": '{"repository": "acme/other"}', "state.sqlite": "theirs"})
    clone, before = member.repository.clone, contents(member.state)
    empty = git(clone, "hash-object", "-w", "-t", "tree", "/dev/null").strip()
    lease = git(clone, "commit-tree", empty, "-m", json.dumps({"holder": "other", "expires": "2030-01-01T00:05:00Z"}))
    git(clone, "push", "--quiet", "origin", f"{lease.strip()}:refs/touchstone/lease")

    assert "holds the lease" in member("remove", "--yes", at="2030-01-01T00:00:00+00:00", expect=3).stderr
    assert "acme/other" in member("remove", "--yes", "--host-only", expect=0).stdout

    assert contents(member.state) == before and "refs/touchstone/lease" in refs(member.repository)
    assert (member.checkout / "touchstone.toml").exists()


def test_the_last_repository_on_a_host_takes_the_shared_things_along(make_member, tmp_path):
    member = make_member(FINDS_NOTHING, state_dir=None, files={"pyproject.toml": '[project]\nname = "app"\n'})
    home = member.touchstone.home
    for _ in range(2):
        member("run-due", expect=0)
    write_files(home, {".cache/touchstone/toolchains/go-1/go": ""})
    write_files(home, {".config/touchstone/harnesses.toml": f'[harnesses."acme/rules"]\npath = "{tmp_path}"\n'})
    member.configure(harness={"mode": "external", "source": "acme/rules", "ref": "main", "entrypoint": "a.md"})
    assert list(home.glob(".cache/touchstone/rest-*.json"))

    member("remove", "--yes", "--host-only", expect=0)

    assert contents(home) == {}


def test_on_github_the_workflow_stops_and_only_setups_secrets_go(make_member, github_host):
    member = make_member(host=github_host, files={WORKFLOW_PATH: f"{MARK}\n"}, actions={"approval_environment": "go"})
    state = member.repository.state
    state.workflows.append({"id": 1, "name": "Touchstone", "path": WORKFLOW_PATH, "state": "active"})
    state.secrets |= dict.fromkeys(("TOUCHSTONE_APP_ID", "TOUCHSTONE_STATE_KEY", "ANTHROPIC_API_KEY"), b"sealed")
    state.variables |= {"TOUCHSTONE_APP_SETUP": '{"step": "verified", "page": "https://example.invalid/app"}', "A": "1"}

    said = member("remove", "--yes", expect=0).stdout

    assert (list(state.secrets), list(state.variables)) == (["ANTHROPIC_API_KEY"], ["A"])
    assert state.workflows[0]["state"] == "disabled_manually"
    assert member.changed_files(member.only_pull_request()) == [WORKFLOW_PATH]
    assert "https://example.invalid/app" in said and 'the environment "go"' in said


def test_a_whole_compose_fleet_is_removed(compose_fleet, local_host, tmp_path):
    """Its image only sleeps, and has a tag and layers of its own, so no other project's is touched."""
    fleet, docker = compose_fleet, compose_fleet.docker
    merged, waiting = (local_host.create(tmp_path / name, FILES) for name in ("a", "b"))
    slugs = [f"{fleet.name}/{name}" for name in "ab"]
    members = {slug: {"url": each.origin} for slug, each in zip(slugs, (merged, waiting), strict=True)}
    defaults = {"forge": {"provider": "local"}, "engine": {"name": "command", "argv": ["true"]}}
    fleet.write_project(tomlkit.dumps({"defaults": defaults, "member": members}))
    fleet.sync("--pr")
    merged.merge(1)
    fleet.sync("--compose")
    steps = f'FROM {docker.env["TOUCHSTONE_BASE_IMAGE"]}\nCMD ["sleep", "600", "0.{int(fleet.name[1:], 16)}"]\n'
    write_files(tmp_path / "image", {"Dockerfile": steps})
    override = {
        "services": {
            service_name(slugs[0]): {"build": {"context": str(tmp_path / "image")}, "volumes": ["mine:/mine"]},
            "hub": {"restart": "no"},
        },
        "volumes": {"mine": None},
    }
    write_files(fleet.folder, {"compose.override.yaml": yaml.safe_dump(override), "secrets/mine.txt": "mine"})
    fleet.variables["TOUCHSTONE_VERSION"] = fleet.name
    fleet.up()

    def remove(expect):
        env = {**docker.env, **fleet.variables, "HOME": str(fleet.touchstone.home)}
        return fleet.touchstone("remove", "--fleet", "--yes", cwd=fleet.folder, env=env, expect=expect)

    def in_docker():
        label = f"label=com.docker.compose.project=touchstone-{fleet.name}"
        lists = ("container ls -a", "Names"), ("volume ls", "Name"), ("network ls", "Name")
        found = [docker(*words.split(), "-f", label, f"--format={{{{.{key}}}}}") for words, key in lists]
        return [done.stdout.split() for done in (*found, docker("image", "ls", "-q", f"touchstone:{fleet.name}"))]

    started = in_docker()
    assert list(map(len, started)) == [3, 4, 1, 1]
    holder = ["docker", "exec", "-i", fleet.container(slugs[1]), "flock", "/state/runner.lock", "cat"]
    with subprocess.Popen(holder, env=docker.env, stdin=subprocess.PIPE):
        wait_until(lambda: fleet.exec(slugs[1], "flock", "-n", "/state/runner.lock", "true", check=False).returncode)
        assert f"a run is going on in {slugs[1]}" in remove(3).stderr
    assert in_docker() == started

    remove(0)

    try:
        assert in_docker() == [[], [f"touchstone-{fleet.name}_mine"], [], []]
    finally:
        docker("volume", "rm", f"touchstone-{fleet.name}_mine")
    kept = {"touchstone-project.toml", "compose.override.yaml", "secrets/mine.txt", "secrets/.gitignore"}
    assert set(contents(fleet.folder)) == kept and contents(fleet.touchstone.home) == {}
    assert list(waiting.branches()) == ["main"] and waiting.pull_requests()[0].state == "closed"
    merged.merge(2)
    git(merged.checkout, "pull", "--quiet", "origin", "main")
    assert set(contents(merged.checkout)) == set(FILES)
