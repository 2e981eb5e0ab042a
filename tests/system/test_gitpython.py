import os
import subprocess
import sys

import pytest

from touchstone.core.errors import TouchstoneError
from touchstone.system.gitpython import open_git

IMPORT_EVERY_COMMAND = """
import importlib, pkgutil, sys, touchstone.cli
for module in pkgutil.walk_packages(touchstone.cli.__path__, "touchstone.cli."):
    importlib.import_module(module.name)
print("touchstone.system.gitpython" in sys.modules, "git" in sys.modules)
"""


def test_importing_a_command_does_not_load_gitpython():
    assert subprocess.check_output([sys.executable, "-c", IMPORT_EVERY_COMMAND], text=True) == "True False\n"


def test_the_users_git_variables_are_ignored_and_then_restored(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    before = dict(os.environ)

    with open_git(tmp_path) as git:
        git.init()

    assert [path.name for path in tmp_path.iterdir() if path.name in (".git", "elsewhere")] == [".git"]
    assert dict(os.environ) == before


def test_a_failure_names_the_command_and_the_folder(tmp_path):
    (tmp_path / ".git").write_text("damaged")

    with pytest.raises(TouchstoneError) as caught, open_git(tmp_path) as git:
        git.remote()

    assert caught.value.code == "git-failed"
    assert str(caught.value).startswith(f"git remote failed in {tmp_path}: fatal: invalid gitfile format")


def test_without_git_the_error_says_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(TouchstoneError) as caught, open_git(tmp_path) as git:
        git.remote()

    assert caught.value.code == "git-missing"
