import pytest

from tests.support.forges.gitea import Gitea


@pytest.fixture(scope="package")
def reachable_gitea(docker):
    with Gitea(host=docker.bridge_address) as server:
        yield server
