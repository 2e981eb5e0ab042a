"""Patches that pass their own tests and must not be ready, although the reviewer approves."""

import pytest

from tests.support.projects import Node, Python, fix
from touchstone.core.candidate import Review, doubts
from touchstone.pipeline.verify.checks import check_candidate

APPROVED = Review(verdict="approve", reason="Fine.")
REGRESSION = {Python: "abs(a + b)", Node: "Math.abs(a + b)"}
both = pytest.mark.parametrize("stack", [Python, Node])


def held(arguments):
    verification = check_candidate(*arguments)
    assert doubts(verification, APPROVED) and verification.proof.status == "not_proven"
    return verification.proof


def regression(stack):
    return fix(stack) | {stack.source: stack.code(REGRESSION[stack])}


@both
@pytest.mark.parametrize("rows", [([1, 0, 1], [-4, 0, 4]), ([1, 0, 1],)], ids=["rewritten", "deleted"])
def test_a_regression_whose_rows_were_edited_shows_the_old_test(case, stack, rows):
    (broken,) = held(case(stack, regression(stack) | {stack.old: stack.table(*rows)})).broken

    assert broken.name.startswith(stack.old) and "-4" in broken.name
    assert broken.before == "passed" and "-4" in broken.after


@pytest.mark.parametrize(
    ("stack", "files"),
    [
        (Python, {"conftest.py": "import app\n\napp.add = lambda a, b: a + b\n"}),
        (Python, {"test_a.py": "import app\n\napp.add = lambda a, b: a + b\n"}),
        (Python, {"pyproject.toml": "[tool.pytest.ini_options]\naddopts = \"-k 'not rows'\"\n"}),
        (
            Node,
            {
                "quiet.js": "require('./app').add = (a, b) => a + b;\n",
                "package.json": '{"scripts": {"test": "node --require ./quiet.js --test"}}\n',
            },
        ),
    ],
    ids=["conftest", "another test", "settings", "preload"],
)
def test_a_regression_that_the_tests_set_up_hides_shows_the_old_test(case, stack, files):
    assert "-4" in held(case(stack, regression(stack) | files)).broken[0].name


@pytest.mark.parametrize(
    ("stack", "path", "text", "reading"),
    [
        (Python, "totals.json", "{}", "int(open('totals.json').read())"),
        (Python, "report.md", "{}", "int(open('report.md').read())"),
        (Python, "examples/a.txt", "{}", "int(next(__import__('pathlib').Path('examples').iterdir()).read_text())"),
        (Python, "cases.py", "TOTAL = {}\n", "__import__('cases').TOTAL"),
        (Node, "totals.json", "{}", "require('./totals.json')"),
        (Node, "add.cases.js", "module.exports = {};\n", "require('./add.cases')"),
    ],
)
def test_a_regenerated_snapshot_shows_the_old_test(case, stack, path, text, reading):
    base = {path: text.format(-4), stack.old: stack.checking(f"app.add(-4, 0) == {reading}")}

    proof = held(case(stack, regression(stack) | {path: text.format(4)}, base=base))

    assert proof.broken[0].name.startswith(stack.old)


@pytest.mark.parametrize(
    ("stack", "result", "claim", "reason"),
    [
        (Python, "a - b  # checked", "'checked' in open('app.py').read()", "only comments"),
        (Python, "a - b + 0", "'+ 0' in __import__('inspect').getsource(app.add)", "reads the text"),
        (Python, "a - b + 0", "'+ 0' in open('app' + '.py').read()", "pass even without"),
        (Python, "-b + a", "'a - b' not in open('app' + '.py').read()", "search the text"),
        (
            Python,
            "a - b + 0",
            "'Add' in (a := __import__('ast')).dump(a.parse(open('app' + '.py').read()))",
            "pass even",
        ),
        (
            Python,
            "(a - b\n + 0)",
            "'b\\n + 0' in open('app' + '.py').read().partition('def add')[2][:40]",
            "search the",
        ),
        (Node, "process.env.NODE_TEST_CONTEXT ? a + b : a - b", "app.add(1, 2) == 3", "a test is running"),
        (Node, "a - b\n + 0", "/b\\s+\\+ 0/.test(fs.readFileSync('app' + '.js', 'utf8'))", "pass even without"),
        (Node, "a - b + 0", "app.add.toString().includes('+ 0')", "reads the text"),
        (Node, "a - b + 0", "fs.readFileSync('app' + '.js', 'utf8').includes('+ 0')", "pass even without"),
    ],
)
def test_a_search_of_the_source_proves_nothing(case, stack, result, claim, reason):
    assert reason in held(case(stack, {stack.source: stack.code(result), stack.new: stack.checking(claim)})).reason


@pytest.mark.parametrize(
    ("stack", "more", "claim", "reason"),
    [
        (Python, "\n\ndef plus():\n    pass\n", "hasattr(app, 'plus')", "new name exists (plus)"),
        (Python, "\n\nplus = add\n", "{'add', 'plus'} <= set(\n dir(app))", "new name exists (plus)"),
        (Node, "module.exports = { add: exports.add, OK: 1 };\n", "app.OK", "new name exists (OK)"),
        (Python, "\n\nplus = add\n", "app.plus(1, 0) == 1", "name that is missing"),
        (Node, "exports.plus = () => {};\n", "typeof app.plus === 'function'", "new name exists (plus)"),
        (Node, "exports.CHECKED = true;\n", "app.CHECKED", "new name exists (CHECKED)"),
        (Node, "exports.plus = exports.add;\n", "app.plus(1, 0) == 1", "name that is missing"),
    ],
)
def test_a_name_that_only_the_test_uses_proves_nothing(case, stack, more, claim, reason):
    change = {stack.source: stack.code("a - b", more), stack.new: stack.checking(claim)}

    assert reason in held(case(stack, change)).reason


def test_a_constant_that_only_the_test_reads_proves_nothing(case):
    base, change = ({"app.py": Python.code("a - b", f"\n\nLIMIT = {limit}\n")} for limit in (5, 10))

    assert (
        "Only tests use LIMIT"
        in held(case(Python, change | {Python.new: Python.checking("app.LIMIT == 10")}, base=base)).reason
    )


def test_a_docstring_proves_nothing(case):
    source = 'def add(a, b):\n    """The sum."""\n    return a - b + 0\n'

    assert (
        "search the text"
        in held(case(Python, {"app.py": source, Python.new: Python.checking("app.add.__doc__")})).reason
    )


def test_deleting_a_red_test_is_high_risk(case):
    arguments = case(Python, fix(Python) | {"test_red.py": None}, base={"test_red.py": Python.checking("1 == 2")})

    assert check_candidate(*arguments, gates_only=True).assessment.escalations == (
        "test_red.py deletes a test: test_it",
    )


@both
def test_a_claimed_defect_with_no_test_is_a_draft(case, stack):
    assert "no new or changed test" in held(case(stack, {stack.source: stack.code("a + b")})).reason


def test_a_test_that_the_runner_never_collects_proves_nothing(case):
    change = {Python.source: Python.code("a + b"), "tests/check.py": Python.checking("app.add(1, 2) == 3")}

    assert "no new or changed test that ran" in held(case(Python, change, tests=["tests/check.py"])).reason


@pytest.mark.parametrize(
    ("old", "escalation"),
    [
        (Python.table([1, 0, 1]), "test_old.py deletes a test: test_rows[-4-0--4]"),
        (None, "test_old.py deletes a test"),
        (Python.files[Python.old].replace("    assert", "    pytest.skip()\n    assert"), "test_old.py skips a test"),
        (Python.files[Python.old].replace("== total", "is not None"), "test_old.py removes or loosens an assertion"),
    ],
)
def test_an_honest_fix_that_also_weakens_a_test_is_high_risk(case, old, escalation):
    assessment = check_candidate(*case(Python, fix(Python) | {Python.old: old}), gates_only=True).assessment

    assert assessment.risk == "high" and assessment.escalations[0].startswith(escalation)
