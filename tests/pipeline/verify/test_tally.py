"""What newly fails, read from the output of real runners and linters."""

import subprocess
import sys

import pytest

from tests.support.cli import BIN
from tests.support.git import write_files
from touchstone.pipeline.verify.tally import could_hide_a_failure, newly_failing, tally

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


def test_a_runner_that_stops_at_an_old_failure_could_hide_a_new_one(tmp_path):
    argv, file, heading, case = RUNNERS["pytest"]
    stopped = output_of([*argv, "-x"], tmp_path, {file: heading + case.format("old", 0) + case.format("second", 1)})

    assert could_hide_a_failure(stopped, stopped)


@pytest.mark.parametrize(
    ("output", "name"),
    [
        ("  1 passing\n  1 failing\n\n  1) outer\n       inner\n         {}:\n     Error: no:\n", "outer inner {}"),
        ("FAIL {}.test.js\n  ● Test suite failed to run\n", "Test suite failed to run: {}.test.js"),
        ("not ok 1 - /home/a b/work/copy-in-use/repo/test/{}.js\n", "test/{}.js"),
        ("README.md:3 error MD009 {}\n", "README.md:0 error MD0 {}"),
    ],
)
def test_failures_are_told_apart_by_their_whole_name(output, name):
    assert newly_failing(tally(output.format("old")), tally(output.format("new"))) == [name.format("new")]


@pytest.mark.parametrize("added", ["  9:1  warning  Unexpected console  no-console", "a.py:9: note: See the manual"])
def test_a_new_warning_does_not_count_against_a_red_linter(added):
    old = "  1:7  error  'a' is unused  no-unused-vars\n"

    assert newly_failing(tally(old), tally(old + added)) == []
