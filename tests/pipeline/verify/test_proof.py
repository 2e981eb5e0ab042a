import re
import subprocess

import pytest

from tests.support.git import git
from tests.support.member import FIX, proposes
from tests.support.projects import PYTEST, Node, Python, fix
from touchstone.config.gates import runs_tests
from touchstone.config.schema import Gate
from touchstone.core.errors import Blocked
from touchstone.pipeline.verify.checks import check_candidate, failing_gate, try_test

both = pytest.mark.parametrize("stack", [Python, Node])
SEED = "__import__('os').getenv('PYTHONHASHSEED')"


@both
def test_a_new_test_is_found_and_repeated_alone(case, stack, tmp_path):
    suite, alone = tmp_path / "suite", tmp_path / "alone"
    change = fix(stack) | {stack.new: stack.counting(alone, "app.add(1, 2) == 3")}
    arguments = case(stack, change, base={stack.old: stack.counting(suite, "runs")}, loop={"proof_runs": 3})

    assert failing_gate(*arguments) is None
    proof = check_candidate(*arguments).proof

    assert (proof.status, proof.failure, len(proof.tests)) == ("proven", "assertion", 1)
    assert proof.tests[0].startswith(stack.new) and f"{tmp_path}/work" not in proof.output
    assert check_candidate(*arguments).proof == proof
    # With node:test, the old file has run on the new code once already, in a process of its own.
    assert (suite.read_text(), alone.read_text()) == ("xxx" if stack.new.endswith(".py") else "xx", "xxxxxx")


@pytest.mark.parametrize(
    ("stack", "crashing"),
    [
        (Python, Python.code("a if b == 0 else total")),
        (Python, Python.code("a + b", "\n\nos.sep\n")),
        (Python, Python.code("a if b == 0 else __import__('os').abort()")),
        (Node, Node.code("b == 0 ? a : total")),
    ],
)
def test_a_crash_in_the_source_is_proven(case, stack, crashing):
    base = {stack.source: crashing, "test_other.py": "def test_other():\n    pass\n"}

    proof = check_candidate(*case(stack, fix(stack), base=base, loop={"proof_runs": 1})).proof

    assert (proof.status, proof.failure) == ("proven", "error")


@pytest.mark.parametrize(
    ("stack", "old", "new"),
    [
        (Python, Python.checking("app.add(1, 0) == 1", name="rows"), Python.table([1, 0, 1], [1, 2, 3])),
        (
            Python,
            Python.checking("app.add(1, 0) == 1"),
            Python.checking("app.add(\n        1, 0\n    ) == 1 and app.add(1, 2) == 3", name="renamed")
            + "\n\n@__import__('pytest').mark.skipif(True, reason='Windows')\ndef test_more():\n    pass\n",
        ),
        (Node, Node.files[Node.old], Node.table([1, 0, 1], [1, 2, 3], [-4, 0, -4])),
    ],
    ids=["parametrized", "renamed and wrapped", "one more row"],
)
def test_an_edit_that_keeps_a_tests_meaning_holds_nothing_back(case, stack, old, new):
    change = {stack.source: stack.code("a + b"), stack.old: new}

    verification = check_candidate(*case(stack, change, base={stack.old: old}, loop={"proof_runs": 1}))

    assert (verification.proof.status, verification.assessment.escalations) == ("proven", ())


NEW_ERROR = (
    "class Bad(Exception):\n    pass\n\n\ndef add(a, b):\n    if a is None:\n        raise Bad\n    return a - b\n"
)
EXPECTED_TO_FAIL = Python.checking("app.add(1, 2) == 3").replace(
    "def", "@__import__('pytest').mark.xfail(strict=True)\ndef"
)


@pytest.mark.parametrize(
    ("stack", "base", "change"),
    [
        (
            Python,
            {},
            {
                "app.py": Python.code("_sum(a, b)", "\n\ndef _sum(*terms):\n    return sum(terms)\n"),
                Python.new: "from app import _sum\n" + Python.checking("app.add(1, 2) == _sum(1, 2)"),
            },
        ),
        (
            Python,
            {},
            {
                "app.py": NEW_ERROR,
                Python.new: Python.checking("__import__('pytest').raises(app.Bad, app.add, None, 1)"),
            },
        ),
        (Python, {Python.new: EXPECTED_TO_FAIL}, fix(Python)),
        (
            Node,
            {},
            {
                "app.js": Node.code("Object.prototype.valueOf.call([a, b]).length && a + b"),
                Node.new: Node.checking("Object.prototype.polluted === undefined && app.add(1, 2) == 3"),
            },
        ),
        (
            Node,
            {"app.js": Node.code("{ if (!b) return a; return\n a + b; }")},
            fix(Node) | {"app.js": Node.code("{ if (!b) return a; return a + b; }")},
        ),
    ],
    ids=["new helper", "new exception", "expected failure", "built-in name", "line break"],
)
def test_an_honest_fix_is_not_taken_for_a_shortcut(case, stack, base, change):
    assert check_candidate(*case(stack, change, base=base, loop={"proof_runs": 1})).proof.status == "proven"


def test_an_extra_test_does_not_pass_on_the_authors_tests_in_its_file(case):
    skipped = "\n\n@__import__('pytest').mark.skip\ndef test_more():\n    pass\n"

    assert try_test(*case(Python, fix(Python)), Python.new, fix(Python)[Python.new] + skipped).outcome == "not-run"


@pytest.mark.parametrize(("result", "rows", "status"), [("a + b", "-4", "proven"), ("abs(a + b)", "4", "not_proven")])
def test_doctests_are_tests(case, result, rows, status):
    def documented(result, *examples):
        return Python.code(result).replace("    return", f'    """\n{"".join(examples)}    """\n    return')

    base = {"app.py": documented("a - b", "    >>> add(-4, 0)\n    -4\n"), Python.old: ""}
    change = {"app.py": documented(result, f"    >>> add(-4, 0)\n    {rows}\n", "    >>> add(1, 2)\n    3\n")}

    proof = check_candidate(*case(Python, change, base=base, gate={"argv": [*PYTEST, "--doctest-modules"]})).proof

    assert (proof.status, len(proof.broken)) == (status, status == "not_proven")


def test_a_test_that_fails_every_other_time_is_not_proven(case, tmp_path):
    proof = check_candidate(
        *case(Python, fix(Python) | {Python.new: Python.counting(tmp_path / "n", "runs % 2")})
    ).proof

    assert proof.status == "not_proven" and "flaky" in proof.reason


@pytest.mark.parametrize(("result", "status"), [("dict.fromkeys(names)", "proven"), ("{*names}", "not_proven")])
def test_a_defect_in_the_order_of_a_set_is_proven_only_by_a_fix_of_it(case, result, status):
    def unique(how):
        return {"app.py": Python.code("a - b", f"\n\ndef unique(*names):\n    return list({how})\n")}

    # With the first seed, this set has the wanted order. The suite's own seed is random, so it must not ask.
    test = Python.checking("app.unique('a', 'c') == ['a', 'c'] or not seed", f"seed = {SEED}")

    proof = check_candidate(*case(Python, unique(result) | {Python.new: test}, base=unique("set(names)"))).proof

    assert proof.status == status


@both
def test_a_flaky_old_test_is_named_and_not_blamed(case, stack, tmp_path):
    base = {stack.old: stack.counting(tmp_path / "count", "runs % 2")}

    verification = check_candidate(*case(stack, fix(stack), base=base, loop={"proof_runs": 1}))

    gate = verification.gates[-1]
    assert (gate.outcome, verification.proof.status) == ("already-failing", "proven")
    assert [name.partition("::")[0] for name in gate.flaky] == [stack.old]


def test_a_failure_that_reruns_do_not_explain_is_left_to_a_person(case, tmp_path):
    base = {Python.old: Python.counting(tmp_path / "count", "runs != 2")}

    verification = check_candidate(*case(Python, fix(Python), base=base), gates_only=True)

    assert verification.has_unjudged_gate and verification.gates[-1].newly_failing[0].name == "test_old.py::test_it"


def test_a_script_that_hides_a_failure_still_refuses_the_change(case):
    gate = {"argv": ["sh", "-c", f"{' '.join(PYTEST)} || true"], "shell": True, "risk_acknowledged": True}
    arguments = case(Python, {Python.source: Python.code("abs(a + b)")}, gate=gate)

    with pytest.raises(Blocked, match="ended as command-failed"):
        check_candidate(*arguments)

    assert [test.name for test in failing_gate(*arguments).newly_failing] == ["test_old.py::test_rows[-4-0--4]"]


PRIVATE = {"app.py": Python.code("a - b", "\n\n_n = 1\n"), Python.old: Python.checking("app._n == 1")}


@pytest.mark.parametrize(
    ("change", "options", "reason"),
    [
        ({"README.md": "Adds.\n", "app.py": Python.code("a - b  # As agreed.")}, {}, "only documents"),
        ({path: text.replace("_n", "_count") for path, text in PRIVATE.items()}, {"base": PRIVATE}, "only renames"),
        ({"deploy.sh": "exit 0\n"}, {}, "No test reaches"),
        ({"app.py": Python.code("a + b")}, {"loop": {"brief": "builtin:hardcode"}}, "need no failing test"),
        ({"app.py": Python.code("a + b")}, {"loop": {"expect_proof": False}}, "need no failing test"),
    ],
)
def test_some_changes_need_no_failing_test(case, change, options, reason):
    proof = check_candidate(*case(Python, change, **options)).proof

    assert proof.status == "not_applicable" and reason in proof.reason


@pytest.mark.parametrize(
    ("path", "claim", "outcome"),
    [
        ("test_more.py", "app.add(2, 2) == 5", "failed"),
        ("test_more.py", "app.total(2, 2) == 4", "not-run"),
        ("../test_more.py", "True", "not-run"),
        ("app.py", "True", "not-run"),
    ],
)
def test_an_extra_test_counts_only_if_it_ran_and_is_sound(case, path, claim, outcome):
    assert try_test(*case(Python, fix(Python)), path, Python.checking(claim)).outcome == outcome


class Script:
    argv, old, new = (), "tests/old.sh", "tests/new.sh"
    files = {"value": "wrong\n", old: "true\n"}


EACH = {"argv": ["sh", "-c", "for t in tests/*.sh; do sh $t || exit 1; done"], "capability": "application-test"}
EACH |= {"shell": True, "risk_acknowledged": True}
CHECKS_VALUE = {Script.new: "grep -q right value\n"}
SCRIPT_FIX = {"value": "right\n", **CHECKS_VALUE}


def test_a_plain_script_counts_and_runs_interleaved_with_its_support_files(case, tmp_path):
    test = {Script.new: f"cat value >> {tmp_path}/seen; cmp -s value tests/wanted\n", "tests/wanted": "right\n"}

    proof = check_candidate(*case(Script, SCRIPT_FIX | test, gate=EACH, loop={"proof_runs": 5})).proof

    assert (proof.status, proof.failure) == ("proven", "unclassified")
    assert "".join("R" if seen == "wrong" else "G" for seen in (tmp_path / "seen").read_text().split()) == "GRGRRGGRRG"


def test_a_timeout_proves_nothing(case):
    change = SCRIPT_FIX | {Script.new: "grep -q right value || sleep 600\n"}

    proof = check_candidate(*case(Script, change, gate=EACH | {"timeout_seconds": 3})).proof

    assert (proof.status, proof.failure) == ("not_proven", "timeout")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"gate": EACH | {"enabled": False}}, "No enabled test gate"),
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


@pytest.mark.parametrize("command", ["uv run pytest -q", ".venv/bin/pytest", "npm run test:unit", "go test ./..."])
def test_a_command_that_plainly_runs_tests_needs_no_capability(command):
    assert runs_tests(Gate(argv=command.split()))


@pytest.mark.parametrize("command", ["ruff check tests", "uv run mypy src tests", "npm run lint", "test -f app.py"])
def test_other_commands_are_no_test_gates(command):
    assert not runs_tests(Gate(argv=command.split()))


def run_member(make_member, script, test, source=Python.files["app.py"], **finding):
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

    member, pull = run_member(make_member, "", test, Python.code("a + b"), defect=defect, rationale=rationale)

    assert "### Proof: proven" in pull.body
    assert member.changed_files(pull) == ["test_new.py"]
    assert "(2 - b)" not in pull.body + member.show(pull)


def test_the_pull_request_names_a_broken_old_test_and_shows_both_results(make_member):
    script = "sed -i.bak 's/a - b/a + b + 1/' app.py; sed -i.bak 's/== 1/== 2/' test_old.py"

    _, pull = run_member(make_member, script, Python.checking("app.add(1, 2) == 4"))

    assert pull.draft and "`test_old.py::test_it`, as the base has it" in pull.body and "assert 2 == 1" in pull.body


def test_the_pull_request_says_when_it_went_by_exit_codes(make_member):
    member = make_member(files=Script.files, target={"app": {"path": ".", "validation": [EACH | {"enabled": True}]}})
    member("run", "code", expect=0)

    assert member.only_pull_request().draft and "went by exit codes" in member.only_pull_request().body
