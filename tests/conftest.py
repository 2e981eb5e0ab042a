import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = [
    "tests.support.cli",
    "tests.support.member",
    "tests.support.forges.fixtures",
    "tests.support.hub",
    "tests.support.containers.docker",
    "tests.support.containers.kubernetes",
    "tests.support.containers.arena",
    "tests.support.compiled",
]

# `make test-quick` runs the tests in these folders, less those that use a service.
QUICK = {".", "compatibility", "config", "core", "docs", "notifiers", "onboarding", "stacks", "system"}
SERVICES = {"cluster", "docker", "forge_host", "gitea_host", "github_host", "gitlab_host"}

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=150)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="count a skipped test as a failure")
    parser.addoption("--exhaustive", action="store_true", help="try every point of failure, and fleets at full size")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        folder = os.path.relpath(item.path.parent, Path(__file__).parent).partition("/")[0]
        if folder in QUICK and SERVICES.isdisjoint(item.fixturenames):
            item.add_marker("quick")


@pytest.fixture
def exhaustive(request):
    return request.config.getoption("--exhaustive")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return fail_a_skip((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return fail_a_skip((yield), collector.config)


def fail_a_skip(report, config):
    if report.skipped and not hasattr(report, "wasxfail") and config.getoption("--fail-on-skip"):
        report.outcome, report.longrepr = "failed", f"--fail-on-skip: {report.longrepr[-1]}"
    return report
