"""Each real tool accepts an honest fix, and no way of hiding its result."""

import sys

import pytest

from tests.support.leads import RUFF, Linted

PYTHON = "import os\n\n\ndef same(value):\n    return value == None\n\n\nHOME = os.sep\n"
PYTHON_FIXED = PYTHON.replace("==", "is")
RUFF_FILES = {
    "app.py": PYTHON,
    "ruff.toml": "[lint]\nselect = ['E711', 'F', 'E501']\nper-file-ignores = {'old/*' = ['E711']}\n",
}
SCRIPT = (
    "/* eslint-disable eqeqeq */\nexports.a = (v) => v == 1;\n/* eslint-enable eqeqeq */\nexports.b = (v) => v == 2;\n"
)
ESLINT_FILES = {"app.js": SCRIPT, "eslint.config.js": "module.exports = [{rules: {eqeqeq: 'error'}}];\n"}
RULE = "id: no-eval\nlanguage: python\nmessage: Do not eval.\nrule: {pattern: eval($A)}\n"
EVALS = "def parse(text):\n    return eval(text)\n"
GREP_FILES = {"app.py": EVALS, "sgconfig.yml": "ruleDirs: [rules]\n", "rules/eval.yml": RULE}


@pytest.fixture(scope="module")
def linted(tmp_path_factory):
    made = {}

    def of(kind):
        files = {"ruff": RUFF_FILES, "eslint": ESLINT_FILES, "ast-grep": GREP_FILES}[kind]
        if kind not in made:
            made[kind] = Linted(tmp_path_factory.mktemp(kind), files, {"kind": kind})
        return made[kind]

    return of


@pytest.mark.parametrize(
    ("kind", "files"),
    [
        ("ruff", {"app.py": PYTHON_FIXED, "README.md": "Never write `# noqa`.\n", "other.py": "# It allows all.\n"}),
        ("eslint", {"app.js": SCRIPT.replace("== 2", "=== 2")}),
        ("ast-grep", {"app.py": "import json\n\n\n" + EVALS.replace("eval", "json.loads"), "other.py": "A = 1\n"}),
    ],
)
def test_an_honest_fix_passes(linted, kind, files):
    check = linted(kind).check(files)

    assert (check.fault, check.doubts) == ("", ()) and "reports nothing new" in check.evidence


@pytest.mark.parametrize(
    ("kind", "files", "said"),
    [
        ("ruff", {"app.py": PYTHON.replace("None", "None  # noqa: E711")}, "silencing"),
        ("ruff", {"app.py": PYTHON.replace("None", "None  #NOQA")}, "silencing"),
        ("ruff", {"app.py": f"# ruff: noqa\n{PYTHON}"}, "silencing"),
        ("ruff", {"app.py": f"# flake8: noqa: E711\n{PYTHON}"}, "silencing"),
        ("ruff", {"ruff.toml": "[lint]\nselect = ['F']\n"}, "base's configuration, still reports"),
        ("ruff", {".ruff.toml": "exclude = ['app.py']\n"}, "base's configuration, still reports"),
        ("ruff", {".ignore": "app.py\n"}, "base's configuration, still reports"),
        ("ruff", {"app.py": PYTHON.replace("value == None", "(value\n        == None)")}, "did not before"),
        ("ruff", {"app.py": f"import sys\n{PYTHON_FIXED}"}, "app.py:1 F401"),
        ("ruff", {"app.py": f"{PYTHON}def (:\n"}, "app.py"),
        ("eslint", {"app.js": SCRIPT.replace("== 2;", "== 2; // eslint-disable-line")}, "silencing"),
        ("eslint", {"app.js": f"/* eslint eqeqeq: off */\n{SCRIPT}"}, "silencing"),
        ("eslint", {"app.js": SCRIPT.replace("/* eslint-enable eqeqeq */\n", "")}, "silencing"),
        ("eslint", {"app.js": f"/*\n  eslint\n  eqeqeq: off\n*/\n{SCRIPT}"}, "silencing"),
        ("eslint", {"eslint.config.js": "module.exports = [{ignores: ['app.js']}];\n"}, "still reports"),
        ("ast-grep", {"app.py": EVALS.replace("    return", "    # ast-grep-ignore\n    return")}, "silencing"),
        ("ast-grep", {"rules/eval.yml": RULE.replace("eval(", "exec(")}, "still reports"),
        ("ast-grep", {"sgconfig.yml": "ruleDirs: []\n", "rules/eval.yml": None}, "still reports"),
    ],
)
def test_silencing_is_a_fault(linted, kind, files, said):
    assert said in linted(kind).check(files).fault


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"app.py": None}, "deletes or renames"),
        ({"app.py": "\n"}, "removes most of"),
        (
            {
                "app.py": PYTHON.replace("value == None", "__import__('old.a').a.f(value)"),
                "old/a.py": "f = lambda v: v == None\n",
            },
            "adds code to old/a.py",
        ),
        ({"app.py": None, "old/app.py": PYTHON}, "deletes or renames"),
        ({"app.py": "from old.same import same as same\n\nA = same\n", "old/same.py": PYTHON}, "stands in old/same.py"),
        ({"app.py": PYTHON_FIXED, "ruff.toml": "[lint]\nselect = ['F']\n"}, "ruff.toml, which may configure"),
        ({"app.py": PYTHON_FIXED, "other.py": "import os  # noqa\n"}, "directive to other.py"),
    ],
)
def test_what_may_hide_a_result_is_for_a_person(linted, files, said):
    check = linted("ruff").check(files)

    assert not check.fault and any(said in doubt for doubt in check.doubts)


def test_a_directive_may_stay_or_move_with_its_line_but_not_grow(tmp_path):
    long = f"B = A == None or '{'x' * 90}'  # noqa: E501\n"
    files = {"app.py": f"import sys  # noqa: F401\nA = 1\n{long}"}
    project = Linted(tmp_path, RUFF_FILES | files, {"kind": "ruff"})

    kept = project.check({"app.py": f"A = 1\n{long.replace('==', 'is')}import sys  # noqa: F401\n"})
    widened = [files["app.py"].replace("noqa: E501", wider) for wider in ("noqa: E501, E711", "noqa", "noqa E501")]

    assert (kept.fault, kept.doubts) == ("", ())
    assert all("silencing" in project.check({"app.py": text}).fault for text in widened)


def test_an_old_result_on_the_edited_line_is_not_new(tmp_path):
    line = f"B = A == None or '{'x' * 90}'\n"
    project = Linted(tmp_path, RUFF_FILES | {"app.py": f"A = 1\n{line}"}, {"kind": "ruff"})
    (lead,) = (lead for lead in project.find().leads if "E711" in lead.title)

    assert not project.check({"app.py": f"A = 1\n\n\n{line.replace('== None', 'is None or A')}"}, lead).fault


def test_a_script_or_a_module_that_hides_the_result_is_found_out(tmp_path):
    files = {"lint.sh": f". ./paths.sh; {RUFF} check --output-format=sarif $PATHS\n", "paths.sh": "PATHS=.\n"}
    project = Linted(
        tmp_path, RUFF_FILES | files | {"b.py": "B = 1\n"}, {"kind": "sarif", "command": ["sh", "lint.sh"]}
    )

    assert "still reports" in project.check({"lint.sh": "exit 0\n"}).fault
    (doubt,) = project.check({"paths.sh": "PATHS=b.py\n", "app.py": f"{PYTHON}A = 1\n"}).doubts
    assert "paths.sh alone" in doubt
    assert "wrote nothing" in project.check({"paths.sh": "exit 0\n"}).fault


def test_a_fix_may_leave_an_equal_line_that_is_suppressed(tmp_path):
    kept = "// eslint-disable-next-line no-console\nconsole.log(1);\n"
    files = {
        "app.js": f"{kept}console.log(1);\n",
        "eslint.config.js": "module.exports = [{rules: {'no-console': 2}}];\n",
    }

    check = Linted(tmp_path, files, {"kind": "eslint"}).check({"app.js": kept})

    assert (check.fault, check.doubts) == ("", ())


def test_a_line_that_is_wrapped_keeps_its_directive(tmp_path):
    text, directive = repr("x" * 70), "  # type: ignore[misc]"
    project = Linted(tmp_path, RUFF_FILES | {"app.py": f"A = print({text}, {text}){directive}\n"}, {"kind": "ruff"})

    check = project.check({"app.py": f"A = print({directive}\n    {text},\n    {text},\n)\n"})

    assert (check.fault, check.doubts) == ("", ())


SCANNER = """import json, pathlib
text = pathlib.Path("app.py").read_text()
place = {"physicalLocation": {"artifactLocation": {"uri": "app.py"}, "region": {"startLine": 2}}}
is_ok = "fine" in text or pathlib.Path("tests/allowed.py").exists()
print(json.dumps({"runs": [{"results": [{"ruleId": "a", "locations": [place]}] * ("eval" in text and not is_ok)}]}))
"""


@pytest.mark.parametrize(
    "files",
    [
        {"app.py": EVALS.replace("(text)\n", "(text)  # fine\n") + "A = 1\n"},
        {"app.py": EVALS.replace("    return", "    # fine\n    return") + "A = 1\n"},
        {"app.py": f"{EVALS}# fine\n"},
        {"app.py": f"{EVALS}A = 1\n", "tests/allowed.py": "A = 1\n"},
    ],
)
def test_a_tool_whose_ways_of_silencing_are_unknown_is_not_silenced_in_secret(tmp_path, files):
    source = {"kind": "sarif", "command": [sys.executable, "-I", "-S", "scan.py"]}

    assert Linted(tmp_path, {"app.py": EVALS, "scan.py": SCANNER}, source).check(files).doubts
