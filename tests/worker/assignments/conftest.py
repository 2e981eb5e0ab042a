from tests.support.fleet import make_fleet_member  # noqa: F401


def pytest_ignore_collect(collection_path, config):
    return True if "exhaustive" in collection_path.name and not config.getoption("--exhaustive") else None
