import itertools

import pytest

from tests.support.git import make_checkout
from touchstone.ports.sandbox import Cell, Role
from touchstone.system import process


class Unconfined:
    """Runs commands as they are, and keeps them. It has a name, so engines treat it as a sandbox."""

    def __init__(self, name):
        self.name = name
        self.commands = []

    def run(self, cell, command):
        self.commands.append(command)
        return process.run(
            command.argv,
            env=cell.environment(command),
            timeout=command.timeout,
            cwd=cell.repo / command.cwd,
            stdin=command.stdin,
        )


@pytest.fixture(autouse=True)
def no_ambient_endpoint(monkeypatch, tmp_path):
    monkeypatch.delenv("CLAUDE_CODE_OAUTH_TOKEN", raising=False)
    monkeypatch.delenv("TOUCHSTONE_CONTAINER", raising=False)
    for name in ("CODEX_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "login"))
    vendors = ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "OPENAI_API_KEY", "OPENAI_BASE_URL")
    accounts = ("ANTHROPIC_WORKSPACE_ID", "OPENAI_ORGANIZATION", "OPENAI_PROJECT")
    for name in (*vendors, *accounts, *process.NETWORK_VARIABLES):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def repo(tmp_path):
    return make_checkout(tmp_path / "repo", {"app.txt": "old\n"})


@pytest.fixture
def new_cell(tmp_path, repo):
    numbers = itertools.count()

    def make(confinement="test", writable=True):
        cell = Cell(Unconfined(confinement), Role.AGENT, repo, tmp_path / f"cell{next(numbers)}", writable)
        for folder in (cell.home, cell.tmp, cell.out):
            folder.mkdir(parents=True)
        return cell

    return make


@pytest.fixture
def cell(new_cell):
    return new_cell()
