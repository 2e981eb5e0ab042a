import re
import shutil
import subprocess
import sys

import pytest
import tomlkit

from tests.support.git import git, make_checkout, write_files
from tests.support.member import FINDING, FIX, proposes
from touchstone.config.gates import enabled_gates, runs_tests
from touchstone.config.loader import load_file
from touchstone.config.loop import Loop
from touchstone.config.schema import Gate
from touchstone.core.answers import Finding
from touchstone.core.candidate import Candidate
from touchstone.core.errors import Blocked
from touchstone.pipeline.verify.baseline import Baseline
from touchstone.pipeline.verify.checks import check_candidate, failing_gate
from touchstone.pipeline.workspace import Workspace
from touchstone.sandbox.confinements import Unconfined
from touchstone.sandbox.sessions import ConfinedSandbox
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror

PYTEST = ["env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-m", "pytest", "-q"]


class Python:
    argv, source, old, new = PYTEST, "app.py", "test_old.py", "test_new.py"
    broken = "def add(a, b):\n    return a - b\n"
    fixed = "def add(a, b):\n    return a + b\n\n\nplus = add\n"
    crashing = "def add(a, b):\n    return a if b == 0 else a / 0\n"

    def checking(claim, before="pass"):
        return f"import app\n\n\ndef test_it():\n    {before}\n    assert {claim}\n"

    def flaky(counter):
        return Python.checking(f"open({counter!r}, 'ab').tell() % 2 == 1", f"open({counter!r}, 'a').write('x')")


class Node:
    argv, source, old, new = ("node", "--test"), "app.js", "old.test.js", "new.test.js"
    broken = "exports.add = (a, b) => a - b;\n"
    fixed = "exports.add = exports.plus = (a, b) => a + b;\n"
    crashing = "exports.add = (a, b) => b == 0 ? a : null.sum;\n"

    def checking(claim, before=""):
        needs = "const test = require('node:test'), assert = require('assert'), fs = require('fs');"
        return f"{needs}\nconst app = require('./app');\ntest('it', () => {{\n{before}\nassert.ok({claim});\n}});\n"

    def flaky(counter):
        return Node.checking(f"fs.statSync({counter!r}).size % 2 == 1", f"fs.appendFileSync({counter!r}, 'x');")


@pytest.fixture(params=[Python, Node])
def stack(request):
    if request.param is Node and not shutil.which("node"):
        pytest.skip("node is not installed")
    return request.param


@pytest.fixture
def case(tmp_path):
    """The arguments of `verify`, for a change to a small project."""

    def make(stack, change, *, base=None, gate=None, loop=None, **finding):
        files = {stack.source: stack.broken, stack.old: stack.checking("app.add(1, 0) == 1"), **(base or {})}
        checkout = tmp_path / "app"
        make_checkout(checkout, files)
        write_files(checkout, change)
        git(checkout, "add", ".")
        mirror, commit = Mirror(checkout / ".git"), git(checkout, "rev-parse", "HEAD").strip()
        patch = Changes(mirror, commit, git(checkout, "write-tree").strip()).patch()
        settings = {
            "version": 2,
            "forge": {"provider": "local"},
            "loop": {"code": {"brief": "builtin:code-audit", "proof_runs": 2, **(loop or {})}},
            "target": {"app": {"path": ".", "validation": [{"argv": stack.argv, "enabled": True, **(gate or {})}]}},
        }
        (tmp_path / "touchstone.toml").write_text(tomlkit.dumps(settings))
        (tmp_path / "work").mkdir()
        claim = Finding(**{**FINDING, "tests": [stack.new], **finding})
        configured = Loop("code", load_file(tmp_path / "touchstone.toml"), None)
        workspace = Workspace(mirror, ConfinedSandbox(Unconfined(), tmp_path / "work"))
        return (
            configured,
            Baseline(workspace, commit, enabled_gates(configured.all_targets)),
            Candidate(base=commit, patch=patch, finding=claim, finding_id="unused", fingerprint=""),
        )

    return make


def fix(stack, claim="app.add(1, 2) == 3"):
    return {stack.source: stack.fixed, stack.new: stack.checking(claim)}


def test_a_regression_test_is_proven(case, stack, tmp_path):
    proof = check_candidate(*case(stack, fix(stack))).proof

    assert (proof.status, proof.failure) == ("proven", "assertion")
    assert stack.new in proof.output
    assert str(tmp_path) not in proof.output


def test_a_crash_in_the_code_under_test_is_proven(case, stack):
    proof = check_candidate(*case(stack, fix(stack), base={stack.source: stack.crashing}, loop={"proof_runs": 1})).proof

    assert (proof.status, proof.failure) == ("proven", "error")


def test_a_vacuous_test_is_not_proven_by_an_unnamed_one_that_fails(case, stack):
    unnamed = {stack.new.replace("new", "other"): stack.checking("app.add(1, 2) == 3")}

    proof = check_candidate(*case(stack, fix(stack, "1 == 1") | unnamed)).proof

    assert (proof.status, proof.reason) == ("not_proven", "The tests pass even without the fix.")


def test_a_test_that_fails_every_other_time_is_not_proven(case, stack, tmp_path):
    proof = check_candidate(*case(stack, fix(stack) | {stack.new: stack.flaky(str(tmp_path / "count"))})).proof

    assert proof.status == "not_proven"
    assert "flaky" in proof.reason


def test_a_test_that_always_fails_blocks_the_change(case, stack):
    arguments = case(stack, fix(stack, "1 == 2"))

    with pytest.raises(Blocked, match="ended as command-failed"):
        check_candidate(*arguments)

    assert failing_gate(*arguments).argv == tuple(stack.argv)


def test_a_test_of_a_new_name_proves_nothing(case, stack):
    proof = check_candidate(*case(stack, fix(stack, "app.plus(1, 2) == 3"))).proof

    assert (proof.status, proof.failure) == ("not_proven", "load")


class Script:
    argv, source, old, new = (), "value", "tests/old.sh", "tests/new.sh"
    broken, fixed = "wrong\n", "right\n"

    def checking(claim):
        return "true\n"


EACH = {"argv": ["sh", "-c", "for t in tests/*.sh; do sh $t || exit 1; done"], "capability": "application-test"}
EACH |= {"shell": True, "risk_acknowledged": True}
CHECKS_VALUE = {Script.new: "grep -q right value\n"}
SCRIPT_FIX = {"value": "right\n", **CHECKS_VALUE}


def test_a_plain_script_counts_and_runs_interleaved_with_its_support_files(case, tmp_path):
    test = {Script.new: f"cat value >> {tmp_path}/seen; cmp -s value tests/wanted\n", "tests/wanted": "right\n"}

    proof = check_candidate(*case(Script, SCRIPT_FIX | test, gate=EACH, loop={"proof_runs": 5})).proof

    assert (proof.status, proof.failure) == ("proven", "unclassified")
    assert "".join("R" if seen == "wrong" else "G" for seen in (tmp_path / "seen").read_text().split()) == "GRGGRRGGRRG"


def test_a_timeout_proves_nothing(case):
    change = SCRIPT_FIX | {Script.new: "grep -q right value || sleep 600\n"}

    proof = check_candidate(*case(Script, change, gate=EACH | {"timeout_seconds": 3})).proof

    assert (proof.status, proof.failure) == ("not_proven", "timeout")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"tests": []}, "names no tests"),
        ({"gate": EACH | {"enabled": False}}, "No enabled test gate"),
        ({"tests": ["value"]}, "not a test file that this change"),
        ({"tests": [Script.old]}, "not a test file that this change"),
        ({"base": {Script.old: "grep -q right value\n"}}, "already do not pass on the base"),
    ],
)
def test_a_loop_that_requires_proof_says_why_there_is_none(case, options, reason):
    with pytest.raises(Blocked, match=reason) as refusal:
        check_candidate(*case(Script, SCRIPT_FIX, **{"gate": EACH, **options}, loop={"require_proof": True}))

    assert refusal.value.code == "proof-required"


@pytest.mark.parametrize(
    ("defect", "reason"),
    [
        (None, "no deliberate defect"),
        ({"path": Script.old}, "in a test file"),
        ({"path": "../value"}, "not in a file of the repository"),
        ({"find": "t"}, "exactly once"),
        ({"replace": "x" * 401}, "longer than"),
        ({"find": "two"}, "pass even with the deliberate defect"),
        ({"find": "kept"}, "already do not pass with the deliberate defect"),
    ],
)
def test_a_defect_that_shows_nothing_is_no_proof(case, defect, reason):
    base = {"value": "right two kept\n", Script.old: "grep -q kept value\n"}
    defect = defect and {"path": "value", "find": "right", "replace": "wrong", **defect}

    proof = check_candidate(*case(Script, CHECKS_VALUE, base=base, gate=EACH, defect=defect)).proof

    assert proof.status == "not_proven"
    assert reason in proof.reason


@pytest.mark.parametrize(
    ("value", "why"), [("faulty\n", "still holds the deliberate defect"), ("<<<<<<< ours\n", "conflict marker")]
)
def test_a_leftover_is_refused_and_gets_no_repair(case, value, why):
    defect = {"path": "value", "find": "wrong", "replace": "faulty"}
    arguments = case(Script, {"value": value, **CHECKS_VALUE}, gate=EACH, defect=defect)

    with pytest.raises(Blocked, match=why):
        check_candidate(*arguments)
    assert failing_gate(*arguments) is None


def test_skipping_an_existing_test_is_high_risk(case):
    skipped = "import pytest\n" + Python.checking("app.add(1, 0) == 1", "pytest.skip()")

    assessment = check_candidate(*case(Python, {Python.old: skipped}, gate={"enabled": False}, tests=[])).assessment

    assert (assessment.risk, assessment.escalations) == ("high", ("test_old.py skips a test",))


@pytest.mark.parametrize("command", ["uv run pytest -q", ".venv/bin/pytest", "npm run test:unit", "go test ./..."])
def test_a_command_that_plainly_runs_tests_needs_no_capability(command):
    assert runs_tests(Gate(argv=command.split()))


@pytest.mark.parametrize("command", ["ruff check tests", "uv run mypy src tests", "npm run lint", "test -f app.py"])
def test_other_commands_are_no_test_gates(command):
    assert not runs_tests(Gate(argv=command.split()))


def run_member(make_member, script, test, source=Python.broken, **finding):
    member = make_member(
        proposes(f"{script}\ncat > test_new.py <<'END'\n{test}END", tests=["./test_new.py::test_it"], **finding),
        files={"app.py": source, Python.old: Python.checking("app.add(1, 0) == 1")},
        target={"app": {"path": ".", "validation": [{"argv": PYTEST, "enabled": True}]}},
        loop={"code": {"proof_runs": 1}},
    )
    member("run", "code", expect=0)
    return member, member.only_pull_request()


def test_the_commands_in_the_pull_request_replay_the_proof(make_member):
    member, pull = run_member(make_member, f"{FIX}; echo new > 'a note'", Python.checking("app.add(1, 2) == 3"))
    clone = member.repository.clone
    git(clone, "fetch", "origin", pull.branch)
    git(clone, "checkout", "FETCH_HEAD")
    output, replay = re.findall(r"```text\n(.*?)\n```", pull.body, re.DOTALL)

    codes = [subprocess.run(["sh", "-c", line], cwd=clone, check=False).returncode for line in replay.splitlines()]

    assert codes == [0, 1, 0, 0]
    assert not git(clone, "status", "--porcelain", "--untracked-files=no")
    assert "### Proof: proven" in pull.body
    assert "assert -1 == 3" in output
    assert not pull.draft


def test_a_claim_that_does_not_hold_makes_a_draft(make_member):
    _, pull = run_member(make_member, FIX, Python.checking("True"))

    assert pull.draft
    assert "its tests do not prove it" in pull.body


def test_new_tests_are_proven_by_a_defect_that_is_never_published(make_member):
    defect = {"path": "app.py", "find": "a + b", "replace": "a // (2 - b) * 2 or a"}
    test, rationale = Python.checking("app.add(1, 2) == 3"), f"I tried `{defect['replace']}`."

    member, pull = run_member(make_member, "", test, Python.fixed, defect=defect, rationale=rationale)

    assert "### Proof: proven" in pull.body
    assert member.changed_files(pull) == ["test_new.py"]
    assert "(2 - b)" not in pull.body + member.show(pull)
