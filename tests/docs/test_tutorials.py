"""Follows the README and the tutorials, changing only the addresses and the engine."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.deploy.timers.test_timers import LAUNCHCTL, SYSTEMCTL
from tests.docs.pages import scripts
from tests.support.git import git
from tests.support.member import APPROVES, FILES, proposes

# These need make, a package index, Docker or a terminal, and are not run here.
NOT_RUN = {
    "make demo",
    "make test-quick",
    "touchstone init",
    "docker compose up -d",
    "docker compose up -d --remove-orphans",
    "touchstone fleet doctor",
    "touchstone fleet validate",
    "touchstone fleet status",
    "touchstone fleet inbox",
}
TEST = "require('node:test')('adds', () => require('assert').equal(require('./add').add(1, 2), 3));"
AGENT = ["sh", "-c", proposes(f"sed -i 's/a - b/a + b/' web/add.js; echo {shlex.quote(TEST)} > web/add.test.js")]
REVIEWER = ["sh", "-c", APPROVES]
WEB = {
    "web/package.json": json.dumps({"name": "web", "scripts": {"test": "node --test"}}),
    "web/package-lock.json": json.dumps({"name": "web", "lockfileVersion": 3, "packages": {"": {"name": "web"}}}),
    "web/add.js": "exports.add = (a, b) => a - b;\n",
    "web/old.test.js": "require('node:test')('loads', () => { require('./add'); });\n",
}
*STEPS, TRIAL = scripts("docs/single-repository.md")


class Reader:
    """Types a page's commands, each of which must succeed."""

    def __init__(self, touchstone, folder, values, words=None):
        self.touchstone, self.folder = touchstone, folder
        self.values, self.words = values, words or {}
        self.env, self.printed = {}, {}

    def follow(self, steps):
        for line in "".join(steps).splitlines():
            self.type(" ".join(shlex.split(line, comments=True)))

    def type(self, command):
        if command in NOT_RUN:
            return
        program, *words = command.split()
        if program == "cd":
            self.folder = self.folder / words[0]
        elif program == "export":
            name = words[0].removesuffix("=...")
            self.env[name] = self.values[name]
        else:
            assert program == "touchstone", f"run `{command}` here, or add it to NOT_RUN"
            args = [new for word in words for new in self.words.get(word, [word])]
            typed = "".join(f"{self.values[word]}\n" for word in words if word in self.values)
            self.printed[command] = self.touchstone(*args, cwd=self.folder, env=self.env, stdin=typed, expect=0).output
            if kept := re.search(r"touchstone publish (\w+)", self.printed[command]):
                self.words["ID"] = [kept[1]]


def follow_organization_page(page, touchstone, tmp_path, host):
    """Gives the reader, and the two repositories of the organization that the page names."""
    (folder := tmp_path / "fleet").mkdir()
    repositories = [host.create(tmp_path / name, FILES) for name in ("api", "web")]
    values = {"GH_TOKEN": host.tokens["touchstone"], "ANTHROPIC_API_KEY": "made-up-model-key"}
    reader = Reader(touchstone, folder, values, {"--organization": ["--forge-url", host.url, "--organization"]})
    reader.follow(scripts(page))
    return reader, repositories


def test_the_readme_merges_settings_and_renders_containers(touchstone, tmp_path, github_host):
    reader, repositories = follow_organization_page("README.md", touchstone, tmp_path, github_host)

    assert [pull.state for each in repositories for pull in each.pull_requests()] == ["merged", "merged"]
    assert all(each.slug in (reader.folder / "compose.yaml").read_text() for each in repositories)


def test_the_fleet_tutorial_leads_to_a_fleet_without_drift(touchstone, tmp_path, github_host):
    reader, repositories = follow_organization_page("docs/fleet-tutorial.md", touchstone, tmp_path, github_host)

    assert [pull.state for each in repositories for pull in each.pull_requests()] == ["merged", "merged"]
    files = [set(file.read_text().splitlines()) for file in reader.folder.glob("secrets/*.env")]
    assert len(files) == 2 and all(
        {f"{name}={value}" for name, value in reader.values.items()} <= file for file in files
    )
    following = [*list(reader.printed)[1:-1], "touchstone fleet secret set", "touchstone fleet validate"]
    assert all(command in said for command, said in zip(following, reader.printed.values(), strict=True))
    reader.type("touchstone sync --check")
    reader.type("touchstone sync --compose --check")


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not on PATH")
def test_one_repository_goes_from_init_to_a_pull_request_and_a_timer(touchstone, tmp_path, local_host):
    repository = local_host.create(tmp_path / "your-repository", WEB)
    programs = tmp_path / "bin"
    programs.mkdir()
    for name, script in (("systemctl", SYSTEMCTL), ("launchctl", LAUNCHCTL)):
        (programs / name).write_text(script)
        (programs / name).chmod(0o755)
    touchstone.env["PATH"] = f"{programs}:{touchstone.env['PATH']}:{Path(shutil.which('npm')).parent}"

    engine = ["command", "--command", shlex.join(AGENT), "--review-command", shlex.join(REVIEWER)]
    values = {"ANTHROPIC_API_KEY": "made-up-model-key", "GH_TOKEN": "made-up-forge-token"}
    reader = Reader(touchstone, tmp_path, values, {"claude": engine})
    reader.follow(STEPS)

    (pull,) = repository.pull_requests()
    assert (pull.title, pull.draft) == ("Make add() add", False)
    assert "npm run test" in pull.body
    assert "rehearsed (dry-run)" in reader.printed["touchstone run code --dry-run"]
    assert list(touchstone.home.glob(".config/touchstone/secrets/*.env"))


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not on PATH")
def test_a_patch_is_proven_with_no_key_and_the_repository_is_left_alone(touchstone, tmp_path, local_host):
    yours = tmp_path / "your-repository"
    local_host.create(yours, WEB)
    (yours / "web/add.js").write_text("exports.add = (a, b) => a + b;\n")
    (yours / "web/add.test.js").write_text(f"{TEST}\n")
    git(yours, "add", "--all")
    git(yours, "diff", "--cached", f"--output={tmp_path / 'fix.patch'}")
    before = git(yours, "for-each-ref")
    env = touchstone.env | {"PATH": f"{touchstone.env['PATH']}:{Path(shutil.which('npm')).parent}"}

    subprocess.run(["sh", "-ec", TRIAL], cwd=tmp_path, env=env, check=True)

    (proposal,) = tmp_path.glob("trial.git/touchstone/proposals/*.json")
    assert "Proof: proven" in json.loads(proposal.read_text())["body"]
    assert git(yours, "for-each-ref") == before
