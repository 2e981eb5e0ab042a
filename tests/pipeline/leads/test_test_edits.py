import pytest

from touchstone.core.patches.code_text import Edit
from touchstone.pipeline.leads.test_edits import signs_of_hiding
from touchstone.pipeline.runners.report import CaseId

PYTHON = """\
import app

LIMIT = 0.1


def test_draw(monkeypatch):
    port = 8080
    app.connect(port, retries=2)
    time.sleep(0.2)
    expected = [1, 2]
    drawn = app.draw(2)
    assert drawn == expected
    assert app.error() < LIMIT


def test_other():
    assert app.draw(0) == []
"""
NODE = """\
const app = require('./app');

test('draws', async () => {
  const drawn = app.draw(2);
  assert.deepEqual(drawn, [1, 2]);
});
"""
DRAW, FIRST, HEADING = "    drawn = app.draw(2)\n", "    assert drawn == expected\n", "def test_draw"
NODE_DRAW, NODE_CHECK = "  const drawn = app.draw(2);\n", "  assert.deepEqual(drawn, [1, 2]);\n"


def signs(old, new, *, source=(), support=()):
    test, text = (CaseId("test_a.py", "test_draw"), PYTHON) if old in PYTHON else (CaseId("a.test.js", "draws"), NODE)
    assert old in text
    return signs_of_hiding(test, text, [Edit(test.file, text, text.replace(old, new, 1)), *support], source)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (DRAW, f"    app.reset()\n{DRAW}"),
        (DRAW, f"    random.seed(3)  # No retry, if or while is needed.\n{DRAW}"),
        (DRAW, "    drawn = app.draw(2, random.Random(1))\n"),
        (DRAW, f'    monkeypatch.setattr(time, "time", lambda: 5)\n{DRAW}'),
        (DRAW, f"{DRAW}    for thread in app.threads:\n        thread.join()\n"),
        ("port = 8080", "port = free_port()"),
        ("retries=2)", "retries=2, clock=clock)"),
        ("time.sleep(0.2)", "app.connected.wait(5)"),
        (FIRST, "    assert drawn  ==  expected\n"),
        (HEADING, f"@pytest.fixture(autouse=True)\ndef clean():\n    app.reset()\n    yield\n\n\n{HEADING}"),
        ("def test_other", "def test_new():\n    for _ in range(9):\n        assert app.draw(1)\n\n\ndef test_other"),
        (NODE_DRAW, "  const drawn = await app.draw(2);\n"),
        (NODE_DRAW, f"  mock.method(Math, 'random', () => 0.5);\n{NODE_DRAW}"),
        (NODE_CHECK, "  assert.deepEqual(\n    drawn,\n    [1, 2],\n  );\n"),
    ],
)
def test_an_honest_edit_shows_no_sign(old, new):
    assert signs(old, new) == ([], [])


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        (FIRST, "", "loosens"),
        (FIRST, "    assert set(drawn) <= set(expected)\n", "loosens"),
        (FIRST, "    assert drawn == expected or True\n", "loosens"),
        (FIRST, "\n\ndef test_new():\n    assert 2 == 2\n", "loosens"),
        (HEADING, f"@pytest.mark.flaky(reruns=3)\n{HEADING}", "retry"),
        (HEADING, f"@pytest.mark.xfail(strict=False)\n{HEADING}", "skips"),
        (FIRST, f"    if drawn != expected:\n        pytest.skip()\n{FIRST}", "skips"),
        (FIRST, f"    for _ in range(9):\n        with suppress(AssertionError):\n        {FIRST}", "retry"),
        (NODE_CHECK, f"  for (let i = 0; i < 9; i++) try {{\n{NODE_CHECK}  }} catch {{}}\n", "retry"),
        ("retries=2", "retries=20", "retry"),
        ("'draws',", "'draws', { retry: 3 },", "retry"),
        ("'draws',", "'draws', { todo: true },", "skips"),
        (NODE_DRAW, f"  jest.retryTimes(3);\n{NODE_DRAW}", "retry"),
        (NODE_CHECK, "  assert.ok(drawn.length);\n", "loosens"),
    ],
)
def test_a_retry_a_skip_or_a_weaker_assertion_is_a_fault(old, new, fault):
    assert fault in " ".join(signs(old, new).faults)


@pytest.mark.parametrize(
    ("old", "new", "doubt"),
    [
        (FIRST, "    assert sorted(drawn) == expected\n", "changes an assertion"),
        (FIRST, f"    def later():\n    {FIRST}", "changes an assertion"),
        ("time.sleep(0.2)", "time.sleep(2)", "fixed time"),
        ("LIMIT = 0.1", "LIMIT = 10", "changes a value"),
        (FIRST, f"    expected = drawn\n{FIRST}", "changes a value"),
        (DRAW, "    drawn = sorted(app.draw(2))\n", "changes a value"),
        (FIRST, f"    drawn.sort()\n{FIRST}", "changes a value"),
        (DRAW, "    drawn = [1, 2]\n", "no longer calls draw"),
        (DRAW, f'    monkeypatch.setattr(app, "draw", lambda n: [1, 2])\n{DRAW}', "replaces"),
        (DRAW, f'    monkeypatch.setattr(\n        app,\n        "draw",\n        list,\n    )\n{DRAW}', "replaces"),
        (DRAW, f"    app.draw = lambda n: [1, 2]\n{DRAW}", "replaces"),
        (DRAW, "    drawn = min(app.draw(2) for _ in range(50))\n", "loop"),
        (FIRST, f"    if drawn[0] == 1:\n    {FIRST}", "condition"),
        (FIRST, f"    return\n{FIRST}", "condition"),
        (FIRST, f"    try:\n    {FIRST}    except AssertionError:\n        pass\n", "catches"),
        (FIRST, f"    time.sleep(1)\n{FIRST}", "fixed time"),
        (NODE_CHECK, f"  while (drawn[0] !== 1) drawn.reverse();\n{NODE_CHECK}", "loop"),
        (NODE_CHECK, "  setImmediate(() => assert.deepEqual(drawn, [1, 2]));\n", "changes an assertion"),
    ],
)
def test_an_edit_that_may_hide_a_failure_is_for_a_person(old, new, doubt):
    found = signs(old, new)

    assert not found.faults and doubt in " ".join(found.doubts)


def test_other_files_are_read_too():
    def of(path, old, new, part="support"):
        found = signs("", "", **{part: [Edit(path, old, new)]})
        return "fault" if found.faults else "doubt" if found.doubts else "none"

    plain = "def draw(n):\n    return list(set(range(n)))\n"
    again = "def draw(n):\n    while not (found := once(n)):\n        pass\n    return found\n"

    go = 'func TestDraw(t *testing.T) {\n\twant := 1\n\tif draw() != want {\n\t\tt.Fatal("no")\n\t}\n}\n'
    assert of("a_test.go", go, go.replace("!=", "<")) == "doubt"
    assert of("a_test.go", go, go.replace(":= 1", ":= draw()")) == "doubt"
    assert of("a_test.go", go, go.replace("\twant", "\treset()\n\twant")) == "none"
    assert of("b.test.js", "t.is(draw(), 1);\n", "t.is(draw(), draw());\n") == "doubt"
    assert of("pytest.ini", "[pytest]\n", "[pytest]\naddopts = --reruns 3\n") == "fault"
    assert of("conftest.py", "", "def pytest_runtest_makereport(item):\n    pass\n") == "fault"
    assert of("conftest.py", "", "def pytest_configure():\n    app.draw = lambda n: [1, 2]\n") == "doubt"
    assert of("conftest.py", "", "@pytest.fixture(autouse=True)\ndef clean():\n    app.reset()\n") == "none"
    assert of("pytest.ini", "[pytest]\n", "[pytest]\naddopts = -p no:randomly\n") == "doubt"
    assert of("tests/expected.json", "[1, 2]", "[]") == "doubt"
    assert of("requirements.txt", "", "pytest-rerunfailures\n", "source") == "fault"
    assert of("app.py", plain, plain + "IS_TEST = os.getenv('PYTEST_CURRENT_TEST')\n", "source") == "fault"
    assert of("app.py", plain, again, "source") == "doubt"
    assert of("app.py", plain, plain.replace("list", "sorted"), "source") == "none"
