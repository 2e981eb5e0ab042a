"""What newly fails, read from the output of real runners and linters."""

import subprocess
import sys

import pytest

from tests.support.cli import BIN
from tests.support.git import write_files
from touchstone.pipeline.verify.tally import newly_failing, tally

PYTHON = "import unittest\n\nclass T(unittest.TestCase):\n", "    def test_{0}(self):\n        assert {1}\n"
NODE = "const test = require('node:test')\n", "test('{0}', () => require('assert')({1}))\n"
RUNNERS = {
    "pytest": ([sys.executable, "-m", "pytest", "--color=yes"], "test_it.py", *PYTHON),
    "pytest with no summary": ([sys.executable, "-m", "pytest", "-q", "-rN"], "test_it.py", *PYTHON),
    "unittest": ([sys.executable, "-B", "-m", "unittest"], "test_it.py", *PYTHON),
    "tap": (["node", "--test", "--test-reporter=tap"], "it.test.js", *NODE),
    "spec": (["node", "--test", "--test-reporter=spec"], "it.test.js", *NODE),
}


def output_of(argv, folder, files):
    write_files(folder, files)
    done = subprocess.run(argv, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode != 0
    return tally(done.stdout)


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_new_failure_is_found_even_when_an_old_one_is_mended(runner, tmp_path_factory):
    argv, file, heading, case = RUNNERS[runner]

    def run(**passes):
        text = heading + "".join(case.format(name, ok) for name, ok in passes.items())
        return output_of(argv, tmp_path_factory.mktemp("run"), {file: text})

    before = run(first=1, old=0, second=1)

    assert before.is_comparable
    assert newly_failing(before, run(added=1, first=1, second=1, old=0)) == []
    (new,) = newly_failing(before, run(first=1, old=1, second=0))
    assert "second" in new


def test_a_runner_that_stops_sooner_or_crashes_is_not_the_same(tmp_path):
    argv, file, heading, case = RUNNERS["pytest"]
    before = output_of(argv, tmp_path, {file: heading + case.format("first", 1) + case.format("old", 0)})

    assert newly_failing(before, output_of(argv, tmp_path, {"conftest.py": "import os; os._exit(1)\n"}))


@pytest.mark.parametrize(
    "argv", [["ruff", "check", "--no-cache", "--select", "F"], ["mypy", "--cache-dir=/dev/null", "."]]
)
def test_a_linters_old_complaints_may_move(argv, tmp_path):
    def run(text):
        return output_of([BIN / argv[0], *argv[1:]], tmp_path, {"app.py": text})

    before = run("print(old)\n")

    assert before.is_comparable
    assert newly_failing(before, run("moved = 1\n" * 11 + "print(moved, old)\n")) == []
    assert "newer" in " ".join(newly_failing(before, run("print(newer)\n")))
