import subprocess
from pathlib import Path

import pytest

from tests.support.gate_runs import outcomes, run_gate
from touchstone.pipeline.runners.report import CaseId, Selection

FILES = {
    "app/go.mod": "module example.com/app\n\ngo 1.21\n",
    "app/calc.go": "package app\n\nvar Calls int\n\nfunc First(list []int) int { return list[0] }\n",
    "app/calc_test.go": """package app
import "testing"
func TestTable(t *testing.T) {
    t.Run("is right", func(t *testing.T) { t.Log("quiet") })
    t.Run("is wrong", func(t *testing.T) { t.Errorf("got 1, want 2") })
}
func TestSkipped(t *testing.T) { t.Skip() }
func TestFresh(t *testing.T) { if Calls++; Calls != 1 { t.Fail() } }
""",
    "app/panic_test.go": """package app
import "testing"
func TestPanics(t *testing.T) { t.Run("empty", func(t *testing.T) { First(nil) }) }
func TestNeverRuns(t *testing.T) {}
""",
    "app/leaky/a_test.go": """package leaky
import ("os"; "testing")
func TestMain(m *testing.M) { m.Run(); os.Exit(1) }
func TestA(t *testing.T) {}
""",
    "app/broken/a_test.go": 'package broken\nimport "testing"\nfunc TestA(t *testing.T) { Missing() }\n',
}


@pytest.fixture(scope="module")
def go_gate(tmp_path_factory):
    # With an empty cache, Go would first compile its standard library.
    cache = Path(subprocess.check_output(["go", "env", "GOCACHE"], text=True).strip())
    cache.mkdir(parents=True, exist_ok=True)
    folder = tmp_path_factory.mktemp("go")
    return lambda script, selection=None: run_gate(
        folder, FILES, script, selection, cwd="app", cache=cache, GOCACHE=str(cache), GOFLAGS="-vet=off"
    )


def test_each_test_is_reported_in_its_file_with_why_it_failed(go_gate):
    done, report = go_gate("go test -failfast $(go list ./...)")

    assert outcomes(report) == {
        "app/calc_test.go::TestTable": "failed assertion",
        "app/calc_test.go::TestTable/is_right": "passed",
        "app/calc_test.go::TestTable/is_wrong": "failed assertion",
        "app/calc_test.go::TestSkipped": "skipped",
        "app/calc_test.go::TestFresh": "passed",
        "app/panic_test.go::TestPanics": "failed error",
        "app/panic_test.go::TestPanics/empty": "failed error",
        "app/leaky/a_test.go::TestA": "passed",
        "app/leaky/a_test.go": "failed error",
        "app/broken/a_test.go": "unloaded error",
    }, done.output
    errors = {case.name: (case.error, case.raised_in) for case in report.cases if "leaky" not in case.file}
    assert errors["TestPanics/empty"] == ("panic: runtime error: index out of range [0] with length 0", "app/calc.go")
    assert errors["TestTable/is_wrong"] == ("got 1, want 2", "app/calc_test.go")
    assert errors[""] == ("CompileError: undefined: Missing", "app/broken/a_test.go")
    assert (done.code, report.is_complete) == (1, False)
    assert "got 1, want 2" in done.output
    assert "undefined: Missing" in done.output
    assert '"Action"' not in done.output
    assert "TestFresh" not in done.output


def test_selected_tests_are_repeated_in_new_processes_and_no_other_package_is_built(go_gate):
    chosen = [CaseId("app/calc_test.go", name) for name in ("TestTable/is_right", "TestFresh")]

    done, report = go_gate(("go", "test", "./..."), Selection.of(chosen, times=3))

    assert [(case.id, case.outcome) for case in report.cases] == [(each, "passed") for each in chosen] * 3
    assert (done.code, report.is_complete) == (0, True)
    assert "Missing" not in done.output
