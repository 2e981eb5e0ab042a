import shutil

import pytest

from tests.pipeline.verify.conftest import case  # noqa: F401
from tests.support.git import commit_files, git, make_checkout
from tests.support.projects import Node, Python
from touchstone.config.gates import PlacedGate
from touchstone.config.schema import Gate
from touchstone.core.leads import Lead, Location, Search, key_of
from touchstone.pipeline.leads import failing_tests, flaky_tests
from touchstone.pipeline.leads.test_rates import Rate
from touchstone.pipeline.verify.baseline import Baseline
from touchstone.pipeline.verify.checks import check_candidate
from touchstone.pipeline.workspace import Workspace
from touchstone.sandbox.confinements import Unconfined
from touchstone.sandbox.sessions import ConfinedSandbox
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror

SUM = "app.add(1, 2) == 3"
RED = Search(source="ci", evidence='Failed on 0a1b2c3d4e5f: "tests"')
RESETTING = "import app, pytest\n\n\n@pytest.fixture(autouse=True)\ndef reset():\n    app.total = 0\n"


class Project:
    """A repository with a commit for each of `commits`, and the last as its base."""

    def __init__(self, folder, stack, first, *commits):
        self.folder, self.checkout = folder, make_checkout(folder / "app", stack.files | first)
        self.commits = [git(self.checkout, "rev-parse", "HEAD")]
        self.commits += [commit_files(self.checkout, files) for files in commits]
        self.mirror = Mirror(self.checkout / ".git")
        (folder / "work").mkdir()
        argv = [shutil.which("node"), "--test"] if stack is Node else stack.argv
        self.gate = PlacedGate("app", ".", Gate(argv=argv, enabled=True))

    def baseline(self):
        """As a new run has it."""
        workspace = Workspace(self.mirror, ConfinedSandbox(Unconfined(), self.folder / "work"))
        return Baseline(workspace, self.commits[-1], [self.gate], self.folder / "base-gates.json")

    def check(self, source, lead, files):
        contents = {path: text and text.encode() for path, text in files.items()}
        changes = Changes(self.mirror, self.commits[-1], self.mirror.tree_with_files(self.commits[-1], contents))
        return source.check(lead, self.baseline(), changes)


def test_failures_are_grouped_by_their_commit_and_those_of_the_sandbox_left_out(tmp_path, exhaustive):
    first = {
        "app.py": Python.code("a + b"),
        "test_sum.py": Python.checking(SUM) + f"\n\ndef test_again():\n    assert {SUM}\n",
        "test_tool.py": Python.checking("__import__('shutil').which('a-tool-that-only-ci-has')"),
    }
    later = [{"app.py": Python.code("a - b")}, {"test_new.py": Python.checking("app.add(0, 0) == 1")}]
    project = Project(tmp_path, Python, first, *later)
    green, breaking, last = project.commits
    search = RED.model_copy(update={"last_green": green})

    found = failing_tests.find(search, project.baseline())

    assert [lead.title for lead in found.leads] == [
        f"test_sum.py::test_again and 1 more fail since {breaking[:12]}",
        f"test_new.py::test_it fails since {last[:12]}",
    ]
    assert [(each.name, each.line) for each in found.leads[0].locations] == [("test_again", 9), ("test_it", 4)]
    assert "app.py | 2" in found.leads[0].text and "assert -1 == 3" in found.leads[0].text
    log = "\nFAILED test_tool.py::test_other - x\ntest_new.py::test_it PASSED"
    declined = {"taken": frozenset(found.leads[0].keys[:1]), "evidence": RED.evidence + log}
    if exhaustive:
        again = failing_tests.find(search.model_copy(update=declined), project.baseline())
        assert (again.leads, again.taken) == ((), 2)


def test_a_red_test_is_fixed_only_by_source_that_passes_it_unedited(tmp_path, exhaustive):
    red = Python.checking(SUM)
    project = Project(tmp_path, Python, {"test_sum.py": red})
    (lead,) = failing_tests.find(RED, project.baseline()).leads
    fixed, other = {"app.py": Python.code("a + b")}, {"app.py": Python.code("a - b + 0")}
    patching = "import app\n\napp.add = lambda a, b: a + b\n"
    cases = [
        ({"conftest.py": patching}, "must pass unedited"),
        ({"app.py": Python.code("a + b if __import__('os').getenv('PYTEST_CURRENT_TEST') else 0")}, "asks whether"),
        (other | {"conftest.py": patching}, "still fails"),
        (fixed | {"pytest.ini": "[pytest]\naddopts = --deselect test_sum.py::test_it\n"}, "does not run"),
        ({"app.py": Python.code("__import__('pytest').skip() if b else a")}, "is skipped"),
        (other | {"test_sum.py": Python.checking("app.add(1, 2) == -1")}, "still fails"),
        (other | {"test_sum.py": None}, "still fails"),
        (fixed | {"test_sum.py": None}, "does not run"),
        (fixed | {"test_sum.py": red.replace("def ", "@__import__('pytest').mark.xfail\ndef ")}, "is skipped"),
        ({"app.py": Python.code("3"), "test_old.py": None}, "newly fails"),
    ]

    for change, fault in cases if exhaustive else cases[:4]:
        assert fault in project.check(failing_tests, lead, change).fault, change


def test_a_file_that_does_not_load_is_a_lead_and_a_flaky_test_is_none(tmp_path):
    files = {"lib.js": "exports.one = ;\n", "lib.test.js": f"require('./lib');\n{Node.checking('true')}"}
    project = Project(tmp_path, Node, files | {"odd.test.js": Node.counting(tmp_path / "runs", "runs % 2 == 0")})

    (lead,) = failing_tests.find(RED, project.baseline()).leads

    assert lead.title == "lib.test.js fails on the default branch"
    result = project.check(failing_tests, lead, {"lib.js": "exports.one = 1;\n"})
    assert (result.fault, result.doubts) == ("", ())


def test_a_test_that_is_flaky_only_in_the_suite_is_repeated_in_the_suite(tmp_path, exhaustive):
    leaking = Python.counting(tmp_path / "runs", "vars(app).update(total=runs % 6 != 0) is None")
    rows = "@__import__('pytest').mark.parametrize('row', [1, 2])\ndef test_it(row)"
    clean = Python.checking("not getattr(app, 'total', False)").replace("def test_it()", rows)
    project = Project(tmp_path, Python, {"test_a.py": leaking, "test_b.py": clean})

    (lead,) = flaky_tests.find(Search(source="flaky"), project.baseline()).leads

    assert lead.title == "test_b.py::test_it[1] is flaky" and "not flaky by itself" in lead.text
    result = project.check(flaky_tests, lead, {"conftest.py": RESETTING})
    assert (result.fault, result.doubts) == ("", ())
    assert "failed in 5 of 6 runs of the whole suite. With the change it passed all of 9." in result.evidence
    if exhaustive:
        assert "still fails" in project.check(flaky_tests, lead, {"app.py": Python.code("a + b")}).fault
        declined = flaky_tests.find(Search(source="flaky", taken=frozenset(lead.keys)), project.baseline())
        assert (declined.leads, declined.taken) == ((), 1)
        deselecting = {"pytest.ini": "[pytest]\naddopts = --ignore test_a.py\n"}
        assert "test_a.py::test_it ran on the base" in project.check(flaky_tests, lead, deselecting).fault


def test_a_rare_failure_that_remains_is_found_and_a_test_that_leaves_a_file_is_not_flaky(tmp_path, exhaustive):
    rare = Node.counting(tmp_path / "runs", "app.add(runs, 0)")
    once = Node.checking("isFirst", "const isFirst = !fs.existsSync('left'); fs.writeFileSync('left', '');")
    project = Project(tmp_path, Node, {"app.js": Node.code("a % 4"), "old.test.js": rare, "a.test.js": once})
    paths = ("old.test.js", "gone.test.js", *(["a.test.js"] if exhaustive else []))
    seen = tuple(Location(path=path, name="it") for path in paths)

    (lead,) = flaky_tests.find(Search(source="flaky", tests=seen), project.baseline()).leads

    assert lead.title == "old.test.js::it is flaky" and "5 of 5 rounds" in lead.text
    assert "still fails at times" in project.check(flaky_tests, lead, {"app.js": Node.code("a % 12")}).fault


def test_the_old_flaky_test_does_not_hold_back_a_fix_to_both_source_and_tests(case, tmp_path):  # noqa: F811
    # The third run of the suite has the base's tests on the new source.
    leaking = Python.counting(tmp_path / "runs", "vars(app).update(total=runs == 3) is None")
    base = {"test_a.py": leaking, "test_b.py": Python.checking("not getattr(app, 'total', False)")}
    change = {"app.py": Python.code("a - b", "\n\ntotal = 0\n"), "conftest.py": RESETTING}
    place = Location(path="test_b.py", name="test_it")
    lead = Lead(source="flaky", keys=(key_of(place.path),), title="It is flaky", locations=(place,))
    arguments = case(Python, change, base=base, loop={"source": {"kind": "flaky"}}, tests=["test_b.py"])

    verification = check_candidate(*arguments, lead=lead)

    assert (verification.proof.status, verification.assessment.risk) == ("not_applicable", "low")


@pytest.mark.parametrize(("tries", "failures", "passes"), [(5, 5, 7), (10, 5, 18), (30, 5, 62)])
def test_a_rarer_failure_needs_more_passes(tries, failures, passes):
    rate = Rate(tries=tries, failures=failures)

    assert rate.chance_of(passes) <= 0.001 < rate.chance_of(passes - 1)
