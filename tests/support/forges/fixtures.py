"""Fixtures for the forges. `host.create(folder, files)` gives a new `HostedRepository`."""

import pytest

from tests.support.forges.gitea import Gitea
from tests.support.forges.github.host import GitHub
from tests.support.forges.gitlab.host import GitLab
from tests.support.forges.local_forge import LocalHost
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


@pytest.fixture
def gitlab_host(tmp_path_factory):
    with GitLab(tmp_path_factory.mktemp("gitlab")) as server:
        yield server


def pytest_collection_modifyitems(config, items):
    """Outside the contract, a test that runs on every forge runs on GitLab only if marked, or with `--exhaustive`."""

    def is_extra(item):
        on_gitlab = hasattr(item, "callspec") and item.callspec.params.get("forge_host") == "gitlab"
        return on_gitlab and item.path.parent.name != "contract" and not item.get_closest_marker("gitlab_too")

    if not config.getoption("--exhaustive"):
        config.hook.pytest_deselected(items=list(filter(is_extra, items)))
        items[:] = [item for item in items if not is_extra(item)]


@pytest.fixture(params=["local", "gitea", "github", "gitlab"])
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
