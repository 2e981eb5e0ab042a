from pathlib import Path

import pytest

from tests.support.git import write_files
from touchstone.config.locate import find_config
from touchstone.core.errors import ConfigError


@pytest.fixture(autouse=True)
def inside_a_repository(tmp_path, monkeypatch):
    write_files(tmp_path, {"repo/.git": "", "repo/src/keep": "", "touchstone.toml": "outside the repository"})
    monkeypatch.chdir(tmp_path / "repo/src")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg"))
    monkeypatch.delenv("TOUCHSTONE_CONFIG", raising=False)


def test_each_place_wins_over_the_next(tmp_path, monkeypatch):
    with pytest.raises(ConfigError, match="--config"):
        find_config(None)
    for name in (
        "home/.config/touchstone/config.toml",
        "xdg/touchstone/config.toml",
        "repo/touchstone.toml",
        "repo/src/touchstone.toml",
    ):
        write_files(tmp_path, {name: ""})
        assert find_config(None) == tmp_path / name
    monkeypatch.setenv("TOUCHSTONE_CONFIG", str(tmp_path / "touchstone.toml"))
    assert find_config(None) == tmp_path / "touchstone.toml"
    assert find_config(Path("keep")) == tmp_path / "repo/src/keep"


def test_a_named_file_that_is_absent_is_not_replaced_by_another(tmp_path, monkeypatch):
    write_files(tmp_path, {"repo/touchstone.toml": ""})
    monkeypatch.setenv("TOUCHSTONE_CONFIG", "gone.toml")
    with pytest.raises(ConfigError, match=r"gone\.toml.*TOUCHSTONE_CONFIG"):
        find_config(None)
