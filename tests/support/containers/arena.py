"""`arena` is `make_member` in two places: on this host, and in the container that `sync --compose` renders."""

import os
import shutil
from contextlib import ExitStack

import pytest
import yaml

from tests.support.agents.scripted_model import ScriptedModel
from tests.support.cli import Result, Touchstone
from tests.support.containers.docker import ComposeFleet
from tests.support.forges.local_forge import LocalHost
from tests.support.git import commit_files, git
from tests.support.member import APPROVES, FILES, Member, proposes
from touchstone.core.container import CHECKOUT, STATE
from touchstone.fleet.names import service_name

AGENTS = ["claude", "codex", "opencode", "gemini"]
_SLOW_TO_START = AGENTS[2:]


def pytest_collection_modifyitems(config, items):
    """Without `--exhaustive`, the agents that take seconds to start run in the container only."""

    def is_extra(item):
        params = item.callspec.params if hasattr(item, "callspec") else {}
        # They answer in a file, so invalid JSON in a message takes the same path as prose.
        return params.get("engine") in _SLOW_TO_START and (params.get("arena") == "host" or "invalid JSON" in item.name)

    if not config.getoption("--exhaustive"):
        items[:] = [item for item in items if not is_extra(item)]


class HostMember(Member):
    def model(self, steps, token):
        return self.cleanup.enter_context(ScriptedModel(steps, token))

    def use_model(self, name, *args, **engine):
        if name in _SLOW_TO_START:
            # `.ci/services` puts these on the PATH of the tests.
            self.env["PATH"] = os.pathsep.join([self.touchstone.env["PATH"], os.environ["PATH"]])
        return super().use_model(name, *args, **engine)

    @property
    def paths(self):
        """The checkout and the state folder, as the runner sees them."""
        return self.checkout, self.state


class ContainerMember(Member):
    paths = (CHECKOUT, STATE)

    def model(self, steps, token):
        return self.fleet.model(steps, token)

    def configure(self, *args, **settings):
        super().configure(*args, **settings, state_dir=None)
        git(self.checkout, "add", "touchstone.toml")
        git(self.checkout, "commit", "--allow-empty", "--message", "Configure")
        git(self.checkout, "push", "--force")
        return self

    def __call__(self, *args, expect=None):
        variables = [word for name, value in self.env.items() for word in ("--env", f"{name}={value}")]
        container = self.fleet.container(self.repository.slug)
        done = self.fleet.docker("exec", *variables, container, "touchstone", *args, check=False)
        assert expect in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}{done.stderr}"
        return Result(done.returncode, done.stdout, done.stderr)


@pytest.fixture(scope="session")
def standing_container(docker, tmp_path_factory):
    """One container with every agent CLI, whose state is a folder here and whose supervisor is replaced."""
    folder = tmp_path_factory.mktemp("arena")
    state = folder / "state"
    for made in (folder / "fleet", state):
        made.mkdir()
    state.chmod(0o711)
    repository = LocalHost().create(folder / "app", FILES)
    with ExitStack() as cleanup:
        fleet = ComposeFleet(folder / "fleet", docker, Touchstone(folder), cleanup)
        fleet.write_project(
            f'defaults.forge.provider = "local"\nmember."{repository.slug}".path = "../app"\n'
            'defaults.engine = {name = "claude", b.name = "codex", c.name = "gemini", d.name = "opencode"}\n'
            'defaults.loop.a = {brief = "builtin:naming"}\n'
            + "".join(f'defaults.loop.{name} = {{brief = "builtin:naming", engine = "{name}"}}\n' for name in "bcd")
        )
        fleet.sync("--compose")
        fleet.override([repository.slug])
        file = fleet.folder / "compose.override.yaml"
        override = yaml.safe_load(file.read_text())
        service = override["services"][service_name(repository.slug)]
        service["volumes"].append(f"{state}:{STATE}")
        service["command"] = ["sleep", "infinity"]
        file.write_text(yaml.safe_dump(override))
        fleet.up()
        yield fleet, repository, state, git(repository.checkout, "rev-parse", "HEAD")


def emptied(standing_container, files):
    fleet, repository, state, first_commit = standing_container
    for entry in state.iterdir():
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    shutil.rmtree(repository.proposals, ignore_errors=True)
    for ref in git(repository.origin, "for-each-ref", "--format=%(refname)").split():
        git(repository.origin, "update-ref", "-d", ref)
    git(repository.checkout, "reset", "--hard", first_commit)
    git(repository.checkout, "clean", "-ffdx")
    commit_files(repository.checkout, files)
    member = ContainerMember(None, repository, state)
    member.fleet = fleet
    return member


@pytest.fixture(params=["host", pytest.param("container", marks=pytest.mark.xdist_group("docker"))])
def arena(request, tmp_path, touchstone):
    def make(agent=None, reviewer=APPROVES, *, files=None, **settings):
        if request.param == "container":
            member = emptied(request.getfixturevalue("standing_container"), files or {})
        else:
            repository = LocalHost().create(tmp_path / "app", FILES | (files or {}))
            member = HostMember(touchstone, repository, tmp_path / "state")
            member.cleanup = cleanup
        return member.configure(agent or proposes(), reviewer, **settings)

    with ExitStack() as cleanup:
        yield make
