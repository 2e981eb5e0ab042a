import json
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest

from tests.support.gate_runs import outcomes, run_gate
from touchstone.pipeline.runners.report import CaseId, Selection

RUNNERS = ("node:test", "jest", "vitest", "mocha")
COMMANDS = {
    "node:test": "node --test test/*.js",
    "jest": "jest --bail --updateSnapshot",
    "vitest": "vitest run --globals --bail=1 --update",
    "mocha": "mocha --bail",
}
IMPORTS = {
    "node:test": "const { describe, it, before, after } = require('node:test');",
    "jest": "const before = beforeAll, after = afterAll;",
    "vitest": "const before = beforeAll, after = afterAll;",
    "mocha": "",
}
WAIT = "() => new Promise((done) => setTimeout(done, 300))"
SLOW = {
    "node:test": f"it('slow', {{ timeout: 10 }}, {WAIT});",
    "jest": f"it('slow', {WAIT}, 10);",
    "vitest": f"it('slow', {WAIT}, 10);",
    "mocha": f"it('slow', {WAIT}).timeout(10);",
}
SUITE = """
const assert = require('assert');
const calc = require('../calc.js');
describe('calc', () => {
  it('same (a+b) 1.5', () => assert.strictEqual(1, 2));
  it('same (a+b) 1.5', () => {});
  it('raises', () => calc.broken());
  it.skip('later', () => {});
  it('at ' + __filename, () => {});
  it('has fresh modules', () => assert.strictEqual(calc.calls.push(1), 1));
  it('hides the hook', () => assert.ok(!process.env.NODE_OPTIONS && !process.env.TOUCHSTONE_REPORTS));
  it('leaves a mark', () => console.log('unselected' + ' test ran'));
});
describe('setup', () => {
  before(() => { throw new RangeError('no database'); });
  it('needs it', () => {});
});
"""
SNAPSHOT = "it('snapshot', () => { expect(1).toMatchSnapshot(); });"
FILE = "test/a.test.js"


def run(folder, runner, tests, selection=None, script=None):
    modules = Path(shutil.which(runner.replace("node:test", "jest"))).resolve().parents[1 if runner == "vitest" else 2]
    files = {
        "package.json": json.dumps({"scripts": {"test": script or COMMANDS[runner]}}),
        "calc.js": "exports.calls = []; exports.broken = () => missing;",
        **{name: f"{IMPORTS[runner]}\n{text}" if name.endswith(".test.js") else text for name, text in tests.items()},
    }
    path = os.pathsep.join((f"{modules}/.bin", os.environ["PATH"], str(modules)))
    return run_gate(
        folder, files, f"mkdir -p node_modules; ln -s {modules}/* node_modules; npm test", selection, PATH=path
    )


@pytest.mark.parametrize("runner", RUNNERS)
def test_each_test_is_reported_with_its_cause(tmp_path, runner):
    has_snapshots = runner in ("jest", "vitest")
    tests = {FILE: SUITE + SLOW[runner] + SNAPSHOT * has_snapshots}
    # Mocha gives up at a file that does not load.
    if runner != "mocha":
        tests["test/b.test.js"] = "require('../absent.js'); it('never', () => {});"

    done, report = run(tmp_path, runner, tests)

    assert outcomes(report) == {
        f"{FILE}::calc > same (a+b) 1.5": "failed assertion",
        f"{FILE}::calc > same (a+b) 1.5 (2)": "passed",
        f"{FILE}::calc > raises": "failed error",
        f"{FILE}::calc > later": "skipped",
        f"{FILE}::calc > at {FILE}": "passed",
        f"{FILE}::calc > has fresh modules": "passed",
        f"{FILE}::calc > hides the hook": "passed",
        f"{FILE}::calc > leaves a mark": "passed",
        f"{FILE}::setup > needs it": "failed error",
        f"{FILE}::slow": "failed timeout",
        **({f"{FILE}::snapshot": "failed assertion"} if has_snapshots else {}),
        **({"test/b.test.js": "unloaded error"} if runner != "mocha" else {}),
    }
    raised = report.by_id[CaseId(FILE, "calc > raises")]
    assert (raised.error, raised.raised_in) == ("ReferenceError: missing is not defined", "calc.js")
    assert "calc.js:1" in raised.output
    assert (report.runners, report.is_complete, done.ok) == ((runner,), True, False)
    assert b"unselected test ran" in done.stdout + done.stderr


@pytest.mark.parametrize("runner", RUNNERS)
def test_only_selected_tests_run_and_each_repeat_is_fresh(tmp_path, runner):
    names = ["calc > has fresh modules", f"calc > at {FILE}", "calc > hides the hook"]
    failing = "it('fails', () => { throw new Error('ran'); });"
    tests = {
        FILE: SUITE,
        "test/b.test.js": failing,
        "test/c.test.js": "it('twin', () => {}); it('twin', () => {});",
        "other/not_collected.js": failing,
        "node_modules/eslint/bin.js": "process.exit(1);",
    }
    files = {FILE: names, "test/c.test.js": ["twin (2)"], "other/not_collected.js": ["fails"], "test_other.py": None}
    script = f"node node_modules/eslint/bin.js . && {COMMANDS[runner]}"

    done, report = run(tmp_path, runner, tests, Selection(files, 2), script)

    assert Counter((case.name, case.outcome) for case in report.cases) == {
        (name, "passed"): 2 for name in (*names, "twin (2)")
    }
    assert (report.is_complete, done.ok) == (True, True)
    assert b"unselected test ran" not in done.stdout + done.stderr


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_runner_with_no_selected_test_succeeds(tmp_path, runner):
    done, report = run(tmp_path, runner, {FILE: SUITE}, Selection({"test_other.py": None}))

    assert done.ok
    assert report is None or (report.cases, report.is_complete) == ((), True)


@pytest.mark.parametrize(
    ("runner", "text"),
    [
        ("node:test", "it('a', () => process.exit(0)); it('b', () => {});"),
        ("jest", "it('a', () => process.exit(0)); it('b', () => {});"),
        ("vitest", "it('a', () => process.kill(process.pid, 'SIGKILL')); it('b', () => {});"),
        ("mocha", "it('a', () => process.exit(0)); it('b', () => {});"),
    ],
)
def test_a_run_that_ends_early_is_incomplete(tmp_path, runner, text):
    _, report = run(tmp_path, runner, {FILE: text})

    assert (report.passed, report.is_complete) == (set(), False)


def test_mocha_names_the_file_that_stopped_it_and_goes_on_for_a_selection(tmp_path):
    tests = {FILE: "require('../absent.js');", "test/b.test.js": "it('b', () => {});"}

    _, whole = run(tmp_path, "mocha", tests)
    done, selected = run(tmp_path, "mocha", tests, Selection(dict.fromkeys(tests)))

    assert (outcomes(whole), whole.is_complete) == ({FILE: "unloaded error"}, False)
    assert (outcomes(selected), done.ok) == ({FILE: "unloaded error", "test/b.test.js::b": "passed"}, False)


def test_node_tests_report_without_the_test_flag_and_a_nested_runner_does_not(tmp_path):
    nested = "it('outer', () => void require('child_process').execSync('node inner.test.js && mocha inner.js'));"
    tests = {FILE: nested, "inner.test.js": "it('inner', () => {});", "inner.js": "it('inner', () => {});"}

    done, report = run(tmp_path, "node:test", tests, script=f"node {FILE}")

    assert (outcomes(report), report.is_complete, done.ok) == ({f"{FILE}::outer": "passed"}, True, True)


@pytest.mark.parametrize(
    ("package", "words", "is_skipped"),
    [
        ("typescript/bin/tsc", "--noEmit", True),
        ("typescript/bin/tsc", "-p check.json", True),
        ("typescript/bin/tsc", "--noEmit false", False),
        ("typescript/bin/tsc", "", False),
        ("prettier/bin.js", "--check .", True),
        ("prettier/bin.js", "made.js", False),
        ("eslint/bin.js", "--fix .", False),
    ],
)
def test_a_selection_skips_checks_but_never_what_writes_files(tmp_path, package, words, is_skipped):
    files = {
        f"node_modules/{package}": "process.exit(3);",
        "tsconfig.json": '{"compilerOptions": {\n// "noEmit": true\n}}',
        "check.json": '{"extends": "./base"}',
        "base.json": '{"compilerOptions": {"noEmit": true}}',
    }

    done, _ = run_gate(tmp_path, files, f"node node_modules/{package} {words}", Selection({FILE: None}))

    assert done.ok == is_skipped


def test_a_fault_in_the_hook_leaves_the_gate_alone_and_gives_no_report(tmp_path):
    script = 'rm "$TOUCHSTONE_REPORTS/hooks/root" && mocha'

    done, report = run(tmp_path, "mocha", {FILE: "it('a', () => {});"}, script=script)

    assert (done.ok, report) == (True, None)
    assert b"1 passing" in done.stdout
