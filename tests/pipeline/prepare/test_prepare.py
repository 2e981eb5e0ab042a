"""Real package managers, on fixtures whose dependencies are files in the repository."""

import io
import os
import shutil
import subprocess
import zipfile

import pytest

from tests.support.cli import BIN
from tests.support.git import commit_files, git
from tests.support.member import proposes

PATH = f"{BIN}{os.pathsep}{os.environ['PATH']}"
NO_SCRIPT_RAN = ["python3", "-c", "import os; assert not [f for _, _, f in os.walk('.') if 'script-ran' in f]"]
BUILD_HOOK = "open('script-ran', 'w')\nraise SystemExit('the build hook ran')\n"


def wheel():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("three.py", "VALUE = 3\n")
        archive.writestr("three-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: three\nVersion: 1\n")
        archive.writestr("three-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("three-1.dist-info/RECORD", "")
    return content.getvalue()


PYTHON = {
    "pyproject.toml": (
        '[project]\nname = "adder"\nversion = "1"\noptional-dependencies.test = ["three"]\n'
        '[build-system]\nrequires = []\nbuild-backend = "hook"\nbackend-path = ["."]\n'
        '[tool.uv]\nno-index = true\nfind-links = ["vendor"]\n'
    ),
    "hook.py": BUILD_HOOK,
    "requirements.txt": "\ufeff--no-index\r\n-f vendor\r\nThree == 1  # pinned\r\n",
    "vendor/three-1-py3-none-any.whl": wheel(),
    "src/adder.py": "def add(a, b):\n    return a - b\n",
    "test_add.py": "import unittest, adder, three\n\nclass T(unittest.TestCase):\n"
    "    def test(self):\n        assert adder.add(1, 2) == three.VALUE\n",
}
STACKS = {
    "uv": (PYTHON, "uv lock --offline", "uv run python -m unittest", "src/adder.py"),
    "pip": (PYTHON, "python3 -V", "python -m unittest", "src/adder.py"),
}


def target(manager, *commands, **options):
    locked = {"enabled": True, "preparation": "locked-install", **options}
    return {
        "app": {"path": ".", "package_managers": [manager], "validation": [{"argv": c, **locked} for c in commands]}
    }


@pytest.fixture
def locked_member(make_member):
    def make(manager, **options):
        files, lock, test, source = STACKS[manager]
        if not shutil.which(lock.split()[0], path=PATH):
            pytest.skip(f"{manager} is not on PATH")
        member = make_member(files=files)
        member.env |= {"PATH": PATH}
        environment = {**member.touchstone.env, **member.env}
        subprocess.run(lock.split(), cwd=member.checkout, env=environment, check=True, capture_output=True)
        commit_files(member.checkout, {}, "Lock")
        git(member.checkout, "push")
        agent = proposes(f"{test} && exit 1; sed -i.bak 's/a - b/0 + a + b/' {source}; {test}")
        return member.configure(agent, target=target(manager, test.split(), NO_SCRIPT_RAN, **options))

    return make


@pytest.mark.parametrize("manager", STACKS)
def test_the_agent_and_the_gate_run_real_tests_on_an_install_that_ran_no_script(locked_member, manager):
    member = locked_member(manager)

    member("run", "code", expect=0)

    pull = member.only_pull_request()
    assert member.changed_files(pull) == [STACKS[manager][3]]
    assert STACKS[manager][2] in pull.body


@pytest.mark.parametrize(
    ("manager", "files", "fix"),
    [
        ("poetry", {"poetry.lock": ""}, "allow_build_hooks = true"),
        ("pip", {"requirements.txt": "-r more.txt\n", "more.txt": "a==1\nflask>=2\n"}, 'more.txt asks for "flask>=2"'),
        ("pip", {"requirements/base.txt": "-e .\n"}, "not locked"),
        ("pip", {"pyproject.toml": ""}, "no requirements.txt"),
    ],
)
def test_an_install_that_cannot_be_locked_and_hook_free_stops_the_run_before_the_engine(
    make_member, manager, files, fix
):
    member = make_member(files=files, target=target(manager, ["true"]))

    assert fix in member("run", "code", expect=3).stdout

    assert (member.last_run(), member.audits()) == (("blocked", "policy-unsupported"), 0)
