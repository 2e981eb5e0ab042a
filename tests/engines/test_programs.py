import sys

import pytest

from tests.support.git import write_files
from touchstone.core.catalog import AGENTS
from touchstone.core.errors import TouchstoneError
from touchstone.engines.common.programs import Program, find_program


@pytest.fixture(autouse=True)
def known_wheel(monkeypatch):
    monkeypatch.setitem(AGENTS, "agent", AGENTS["codex"]._replace(package="makers_wheel", path_in_package="bin/agent"))


def find():
    return find_program("agent")


@pytest.fixture
def npm_package(tmp_path, monkeypatch):
    package = tmp_path / "node_modules" / "agent"
    write_files(package, {"bin/agent.js": ""})
    (package / "bin/agent.js").chmod(0o755)
    (tmp_path / "agent").symlink_to(package / "bin/agent.js")
    monkeypatch.setenv("PATH", str(tmp_path))
    return package


def test_the_makers_wheel_wins_and_is_not_imported(npm_package, tmp_path, monkeypatch):
    wheel = tmp_path / "site" / "makers_wheel"
    write_files(wheel, {"__init__.py": "", "bin/agent": ""})
    monkeypatch.syspath_prepend(wheel.parent)
    assert find() == Program(wheel / "bin/agent", wheel)
    assert "makers_wheel" not in sys.modules


def test_a_launcher_on_path_brings_its_package(npm_package):
    assert find() == Program(npm_package / "bin/agent.js", npm_package)


def test_a_missing_cli_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(TouchstoneError, match=r"pipx install --force '\.\[agent\]'") as caught:
        find()
    assert caught.value.code == "engine-missing"
