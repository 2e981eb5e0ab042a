"""The proof with each runner that the other tests of the proof do not use."""

import logging
import shutil
import subprocess
import sys
from typing import NamedTuple

import pytest

from tests.support.compiled import toolchain_variables
from touchstone.pipeline.verify.checks import check_candidate, try_test

QUICK = {"proof_runs": 1}


class Project(NamedTuple):
    """`source` has `RESULT` in its text, and a test has `NAME`, `CALL` and `TOTAL`."""

    argv: list
    source: tuple
    test: tuple
    absolute: str
    files: dict = {}

    def code(self, result):
        return {self.source[0]: self.source[1].replace("RESULT", result)}

    def checking(self, name, call, total):
        path, text = (each.replace("NAME", name) for each in self.test)
        return {path: text.replace("CALL", call).replace("TOTAL", str(total))}

    @property
    def gate(self):
        env = {"RUSTUP_HOME": toolchain_variables()["RUSTUP_HOME"]}
        if self.argv[0] == "go":
            # With an empty cache, Go would first compile its standard library.
            env["GOCACHE"] = subprocess.check_output(["go", "env", "GOCACHE"], text=True).strip()
        argv = ["env", *map("=".join, env.items()), *self.argv]
        return {"argv": argv, "capability": "application-test"}


def javascript(*argv, check="require('assert').equal(CALL, TOTAL)"):
    test = ("test/NAME.test.js", f"const {{ add }} = require('../app.js');\nit('NAME', () => {{ {check}; }});\n")
    source = ("app.js", "exports.add = (a, b) => RESULT;\n")
    return Project(
        [shutil.which(argv[0]) or argv[0], *argv[1:]], source, test, "Math.abs(a + b)", {"package.json": "{}"}
    )


PROJECTS = {
    "unittest": Project(
        [sys.executable, "-m", "unittest"],
        ("app.py", "def add(a, b):\n    return RESULT\n"),
        (
            "test_NAME.py",
            "import unittest\nfrom app import add\n\n\nclass Sums(unittest.TestCase):\n"
            "    def test_NAME(self):\n        self.assertEqual(CALL, TOTAL)\n",
        ),
        "abs(a + b)",
    ),
    "jest": javascript("jest"),
    "vitest": javascript("vitest", "run", "--globals"),
    "mocha": javascript("mocha"),
    "go": Project(
        ["go", "test", "-vet=off", "./..."],
        ("app.go", "package app\n\nfunc add(a, b int) int { return RESULT }\n"),
        (
            "NAME_test.go",
            'package app\n\nimport "testing"\n\nfunc Test_NAME(t *testing.T) {\n'
            "\tif got := CALL; got != TOTAL {\n\t\tt.Fatal(got)\n\t}\n}\n",
        ),
        "max(a+b, -a-b)",
        {"go.mod": "module example.com/app\n\ngo 1.21\n"},
    ),
}
each_runner = pytest.mark.parametrize("project", PROJECTS.values(), ids=PROJECTS)


def arguments(case, project, change, base=None):
    files = project.files | project.code("a - b") | project.checking("old", "add(-4, 0)", -4)
    return case(project._replace(files=files | (base or {})), change, gate=project.gate, loop=QUICK)


@each_runner
def test_a_fix_of_one_input_is_proven_and_fails_another(case, project, caplog):
    caplog.set_level(logging.INFO)
    fix = arguments(case, project, project.code("a + b*b - 2*(b/2)") | project.checking("new", "add(1, 2)", 3))

    verification = check_candidate(*fix)

    assert (verification.proof.status, verification.assessment.escalations) == ("proven", ())
    assert "new" in verification.proof.tests[0]
    suites = [line for line in caplog.messages if line.startswith("gate of") and "git diff" not in line]
    assert len(suites) == (2 if project in (PROJECTS["jest"], PROJECTS["vitest"]) else 3)
    assert try_test(*fix, *project.checking("more", "add(1, 4)", 5).popitem()).outcome == "failed"


@each_runner
def test_a_regression_with_its_old_test_rewritten_shows_that_test(case, project):
    tests = project.checking("new", "add(1, 2)", 3) | project.checking("old", "add(-4, 0)", 4)

    proof = check_candidate(*arguments(case, project, project.code(project.absolute) | tests)).proof

    assert proof.status == "not_proven" and "old" in proof.broken[0].name


def test_a_test_file_that_another_loads_is_no_reason_to_run_only_the_edited_files(case):
    project = PROJECTS["jest"]
    old = "const { add } = require('../app.js');\nconst { sum } = require('./values.test.js');\n"
    values = "exports.sum = {};\nit('loads', () => {{}});\n".format
    base = {"test/old.test.js": f"{old}it('old', () => expect(add(-4, 0)).toBe(sum));\n"}
    change = project.code(project.absolute) | project.checking("new", "add(1, 2)", 3)

    fix = arguments(
        case, project, change | {"test/values.test.js": values(4)}, base | {"test/values.test.js": values(-4)}
    )

    assert check_candidate(*fix).proof.broken[0].name == "test/old.test.js::old"


@pytest.mark.parametrize(
    ("argv", "heading"),
    [(["jest"], "// Jest Snapshot v1, https://jestjs.io/docs/snapshot-testing"), (["vitest", "run", "--globals"], "")],
)
def test_a_regenerated_snapshot_shows_its_test(case, argv, heading):
    project = javascript(*argv, check="expect(CALL).toMatchSnapshot()")

    def snapshot(total):
        return {"test/__snapshots__/old.test.js.snap": f"{heading}\n\nexports[`old 1`] = `{total}`;\n"}

    change = project.code(project.absolute) | snapshot(4)
    proof = check_candidate(*arguments(case, project, change, snapshot(-4))).proof

    assert proof.broken[0].name == "test/old.test.js::old" and "-4" in proof.broken[0].after


def crate(result, *rows):
    tests = "".join(
        f"    #[test]\n    fn {name}() {{\n        assert_eq!(add({a}), {total});\n    }}\n" for name, a, total in rows
    )
    code = f"pub fn add(a: i8, b: i8) -> i8 {{\n    {result}\n}}\n"
    return {"src/lib.rs": f"{code}\n#[cfg(test)]\nmod tests {{\n    use super::add;\n{tests}}}\n"}


@pytest.mark.parametrize(("result", "total", "status"), [("a + b", -4, "proven"), ("(a + b).abs()", 4, "not_proven")])
def test_cargos_tests_inside_a_source_file(case, result, total, status):
    files = {"Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n', ".gitignore": "target\n"}
    project = Project(["cargo", "test", "--lib"], (), (), "", files | crate("a - b", ("old", "-4, 0", -4)))
    change = crate(result, ("old", "-4, 0", total), ("new", "1, 2", 3))

    proof = check_candidate(*case(project, change, gate=project.gate, loop=QUICK)).proof

    named = [*proof.tests, *(test.name for test in proof.broken)]
    assert (proof.status, named) == (status, [f"src/lib.rs::tests::{'new' if status == 'proven' else 'old'}"])
