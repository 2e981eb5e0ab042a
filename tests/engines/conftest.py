import itertools

import pytest

from tests.support.git import make_checkout
from touchstone.ports.sandbox import Role, SandboxSession
from touchstone.system import process


class Unconfined:
    """Runs commands as they are, and keeps them. It has a name, so engines treat it as a sandbox."""

    def __init__(self, name):
        self.name = name
        self.commands = []

    def run(self, session, command):
        self.commands.append(command)
        return process.run(
            command.argv,
            env=session.environment(command),
            timeout=command.timeout,
            cwd=session.repo / command.cwd,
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
    for name in (*vendors, "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", *accounts, *process.NETWORK_VARIABLES):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def repo(tmp_path):
    return make_checkout(tmp_path / "repo", {"app.txt": "old\n"})


@pytest.fixture
def new_session(tmp_path, repo):
    numbers = itertools.count()

    def make(confinement="test", writable=True):
        session = SandboxSession(
            Unconfined(confinement), Role.AGENT, repo, tmp_path / f"session{next(numbers)}", writable
        )
        for folder in (session.home, session.tmp, session.out):
            folder.mkdir(parents=True)
        return session

    return make


@pytest.fixture
def session(new_session):
    return new_session()
