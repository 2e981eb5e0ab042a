import pytest

from tests.support.gate_runs import outcomes, run_gate
from touchstone.pipeline.runners.report import CaseId, Selection

CALC = '''
CALLS = []

def half(number):
    """
    >>> half(4)
    3
    """
    return number // 2

def broken():
    return missing
'''
UNITS = """
import doctest, os, subprocess, sys, unittest
import calc

def load_tests(loader, tests, pattern):
    tests.addTests(doctest.DocTestSuite(calc))
    return tests

class Units(unittest.TestCase):
    def test_asserts(self):
        self.assertEqual(calc.half(3), 2)

    def test_raises(self):
        calc.broken()

    def test_parts(self):
        for number in (1, 2):
            with self.subTest(number):
                self.assertEqual(number, 2)

    @unittest.expectedFailure
    def test_known(self):
        self.fail()

    @unittest.skip("no")
    def test_skipped(self): ...

    def test_fresh(self):
        calc.CALLS.append(1)
        self.assertEqual(calc.CALLS, [1])

    def test_sees_no_hook(self):
        self.assertNotRegex(str([os.environ, sys.path]), "TOUCHSTONE_(REP|SEL)|out/hooks")
        inner = unittest.TestSuite([Units("test_raises")]).run(unittest.TestResult())
        self.assertEqual(len(inner.errors), 1)

class Unready(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        raise OSError("no database")

    def test_any(self): ...

if __name__ == "__main__":
    unittest.main(failfast=True)
"""
FUNCTIONS = """
import pytest

@pytest.fixture
def leaky():
    yield
    raise OSError("teardown")

def test_leaks(leaky): ...

def test_does_not_raise():
    with pytest.raises(ValueError):
        pass

@pytest.mark.parametrize("value", [object(), object(), __file__], ids=str)
def test_ids(value): ...

@pytest.mark.slow
def test_slow(): ...
"""
FILES = {
    "calc.py": CALC,
    "tests/__init__.py": "",
    "tests/test_broken.py": "import calc, unittest\ncalc.broken()\nunittest.main()\n",
    "tests/test_units.py": UNITS,
}
WITH_FUNCTIONS = FILES | {"tests/test_functions.py": FUNCTIONS}
OF_UNITS = {
    "tests/test_units.py::Units::test_asserts": "failed assertion",
    "tests/test_units.py::Units::test_raises": "failed error",
    "tests/test_units.py::Units::test_parts": "failed assertion",
    "tests/test_units.py::Units::test_known": "skipped",
    "tests/test_units.py::Units::test_skipped": "skipped",
    "tests/test_units.py::Units::test_fresh": "passed",
    "tests/test_units.py::Units::test_sees_no_hook": "passed",
    "tests/test_units.py::Unready::test_any": "failed error",
    "calc.py::calc.half": "failed assertion",
}
BROKEN = {"tests/test_broken.py": "unloaded error"}
OF_FUNCTIONS = {
    "tests/test_functions.py::test_leaks": "failed error",
    "tests/test_functions.py::test_does_not_raise": "failed assertion",
    "tests/test_functions.py::test_ids[<object object at ADDRESS>]": "passed",
    "tests/test_functions.py::test_ids[<object object at ADDRESS>] #2": "passed",
    "tests/test_functions.py::test_ids[tests/test_functions.py]": "passed",
}
FRESH = CaseId("tests/test_units.py", "Units::test_fresh")
PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -p xdist.plugin"


@pytest.mark.parametrize(
    ("script", "files", "expected"),
    [
        (f"{PYTEST} -x --doctest-modules -m 'not slow'", WITH_FUNCTIONS, OF_UNITS | BROKEN | OF_FUNCTIONS),
        (f"{PYTEST} -x --doctest-modules -n 1", FILES, OF_UNITS | BROKEN),
        ("PYTHONPATH=. python -m unittest -f", FILES, OF_UNITS | BROKEN),
        ("python -m unittest tests.test_broken tests/test_units.py", FILES, OF_UNITS | BROKEN),
        ("python -m tests.test_units", FILES, OF_UNITS),
        ("PYTHONPATH=. python tests/test_broken.py", FILES, BROKEN),
    ],
)
def test_each_test_is_reported_once_with_why_it_failed(tmp_path, script, files, expected):
    done, report = run_gate(tmp_path, files, script)

    assert done.code == 1, done.output
    assert outcomes(report) == expected
    assert report.is_complete
    assert len(report.cases) == len(expected)
    for case in report.cases:
        if case.outcome == "unloaded" or case.name == "Units::test_raises":
            assert (case.error, case.raised_in) == ("NameError: name 'missing' is not defined", "calc.py")
            assert "return missing" in case.output


@pytest.mark.parametrize(
    "script",
    [
        f"{PYTEST} -n 2",
        f"{PYTEST} tests/test_broken.py",
        "python -m unittest discover",
        "python -m unittest tests.test_broken",
    ],
)
def test_a_selected_test_is_repeated_with_fresh_modules_and_no_other_file_is_imported(tmp_path, script):
    files = FILES | {"tests/test_broken.py": "import os\nos._exit(9)\n"}

    done, report = run_gate(tmp_path, files, script, Selection.of([FRESH], times=3))

    assert done.ok, done.output
    assert [(case.id, case.outcome) for case in report.cases] == [(FRESH, "passed")] * 3
    assert report.is_complete


@pytest.mark.parametrize("script", [f"{PYTEST} -k 'not fresh'", f"{PYTEST} other", "python -m unittest discover other"])
def test_a_selection_runs_nothing_that_the_gate_would_not(tmp_path, script):
    done, report = run_gate(tmp_path, FILES | {"other/test_none.py": ""}, script, Selection.of([FRESH]))

    assert done.ok, done.output
    assert (report.cases, report.is_complete) == ((), True)


@pytest.mark.parametrize(
    ("script", "files", "expected"),
    [
        (PYTEST, {"tests/conftest.py": "import nowhere"}, {"tests/conftest.py": "unloaded error"}),
        *(
            (
                script,
                {"tests/test_units.py": UNITS.replace("calc.CALLS.append(1)", "os._exit(0)")},
                BROKEN | {"tests/test_units.py::Units::test_asserts": "failed assertion"},
            )
            for script in (PYTEST, "python -m unittest")
        ),
    ],
)
def test_a_run_that_stops_early_is_incomplete(tmp_path, script, files, expected):
    _, report = run_gate(tmp_path, FILES | files, script)

    assert (outcomes(report), report.is_complete) == (expected, False)


def test_another_program_gives_no_report_and_keeps_its_own_sitecustomize(tmp_path):
    files = {"site/sitecustomize.py": "print('own')"}

    done, report = run_gate(tmp_path, files, "python -c 'import unittest.mock'", PYTHONPATH="site")

    assert (done.output, report) == ("own", None)


def test_repeats_differ_in_the_order_of_sets(tmp_path):
    files = {"test_a.py": "import unittest\nclass A(unittest.TestCase):\n  def test_a(self): self.fail(hash('a'))"}

    _, report = run_gate(tmp_path, files, "python -m unittest", Selection({"test_a.py": None}, times=2))

    assert len({case.error for case in report.cases}) == len(report.cases) == 2
