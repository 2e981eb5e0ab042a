"""Fixtures for the three forges. `host.create(folder, files)` gives a new `HostedRepository`."""

import pytest

from tests.support.gitea import Gitea
from tests.support.github.host import GitHub
from tests.support.local_forge import LocalHost
from touchstone.config.schema import ForgeSettings
from touchstone.forges.connect import connect


@pytest.fixture
def local_host():
    return LocalHost()


@pytest.fixture(scope="session")
def gitea_host():
    with Gitea() as server:
        yield server


@pytest.fixture
def github_host(tmp_path_factory):
    """One for each test, so that a broken schema fails the test that broke it."""
    with GitHub(tmp_path_factory.mktemp("github")) as server:
        yield server


@pytest.fixture(params=["local", "gitea", "github"])
def forge_host(request):
    return request.getfixturevalue(f"{request.param}_host")


@pytest.fixture
def connect_to(monkeypatch):
    """Touchstone's adapter for a hosted repository, with any settings or variables replaced."""

    def connected(repository, env=None, **settings):
        for name, value in (env or repository.env).items():
            monkeypatch.setenv(name, value)
        return connect(ForgeSettings(**{**repository.forge_settings, **settings}), repository.origin)

    return connected
