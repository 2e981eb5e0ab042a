"""The two sources whose leads are tests, through the installed command."""

import shlex
import shutil

from tests.support.member import proposes
from tests.support.projects import Node, Python
from touchstone.core.candidate import NO_TESTS, GateResult, Verification
from touchstone.core.patches.risk import Assessment
from touchstone.state.database import open_database
from touchstone.state.flaky_tests import note_flaky, seen_flaky

SUM = "app.add(1, 2) == 3"
TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def member_with(make_member, kind, argv, files, agent, **options):
    return make_member(
        f"cat\n{agent}",
        files=files,
        loop={"code": {"source": {"kind": kind}, "proof_runs": 1}},
        target={"app": {"path": ".", "validation": [{"argv": argv, "enabled": True}]}},
        **options,
    )


def why_no_lead(member):
    (run,) = member("run", "code", "--json", expect=0).json()["runs"]
    assert (run["outcome"], run["reason"], member.audits()) == ("no_change", "no-lead", 0)
    return run["detail"]


def test_a_red_check_that_a_test_reproduces_leads_to_a_ready_fix_with_no_new_test(make_member, gitea_host):
    files = {"app.py": Python.code("a + b"), "test_sum.py": Python.checking(SUM)}
    member = member_with(make_member, "ci", Python.argv, files, proposes(), host=gitea_host)
    repository = member.repository
    repository.set_check("tests", "main", "success")
    repository.push({"README.md": "A sum.\n"})
    repository.set_check("tests", "main", "pending")
    assert 'still running: "tests"' in why_no_lead(member)
    assert not (member.state / "base-gates.json").exists()
    repository.set_check("tests", "main", "failure", "The disk is full.")
    # The branch stays red while its last commit has no result.
    repository.push({"README.md": "No check runs on this.\n"})
    assert "no test reproduces that" in why_no_lead(member)
    breaking = repository.push({"app.py": Python.code("a - b")})
    repository.set_check("tests", "main", "failure", f"token {TOKEN}\nFAILED test_sum.py::test_it")

    member.configure(forge={"required_workflows": ["tests"]})("run", "code", expect=0)

    pull, prompt = member.only_pull_request(), member.transcript()
    assert not pull.draft and member.changed_files(pull) == ["app.py"]
    assert f"fails since {breaking[:12]}" in pull.body and "passed with the base's own tests" in pull.body
    assert "FAILED test_sum.py::test_it" in prompt and "must pass as they are" in prompt
    assert TOKEN[4:] not in prompt + pull.body


def test_a_nightly_workflow_counts_and_checks_that_may_not_be_read_are_not_called_green(make_member, github_host):
    member = make_member(host=github_host, loop={"code": {"source": {"kind": "ci"}}})
    repository = member.repository
    repository.add_workflow_run("nightly.yml", "Nightly", "main", "failure")
    repository.push({"README.md": "A sum.\n"})
    repository.set_check("tests", "main", "success")
    assert why_no_lead(member).endswith(" pass")

    member.configure(forge={"required_workflows": ["Nightly"]})
    assert 'no test gate is enabled to reproduce "Nightly"' in why_no_lead(member)

    member.configure(forge={"required_workflows": None})
    member.env = repository.install_app(contents="write", pull_requests="write")[1]
    member("run", "code")
    assert member.last_run()[1] == "forge-denied"


def test_a_flaky_test_is_found_on_a_new_repository_and_a_fix_to_the_test_alone_is_ready(make_member):
    claim = "app.add(1, 0) == 1"
    files = {"app.js": Node.code("a + (Math.random() < 0.5 ? 0 : 1)"), "old.test.js": Node.checking(claim)}
    seeded = Node.checking(claim, "Math.random = () => 0.25;")
    agent = proposes(f"printf %s {shlex.quote(seeded)} > old.test.js", tests=["old.test.js"])
    member = member_with(make_member, "flaky", [shutil.which("node"), "--test"], files, agent)

    # The four runs repeat the suite 20 times. All have one outcome about twice in a million tries.
    for _ in range(4):
        member("run", "code", expect=0)
        if member.audits():
            break

    pull = member.only_pull_request()
    assert not pull.draft and member.audits() == 1
    assert "old.test.js::it is flaky" in pull.body and "An unchanged test would do that about once in" in pull.body


def test_the_flaky_tests_of_a_verification_are_kept_and_only_the_newest_hundred(tmp_path):
    def seen(*names, in_proof=()):
        gate = GateResult(target="app", argv=("pytest",), outcome="already-failing", flaky=names)
        proof = NO_TESTS.model_copy(update={"flaky": in_proof})
        return Verification(digest="", assessment=Assessment(risk="low"), paths=(), gates=(gate,), proof=proof)

    with open_database(tmp_path / "state.sqlite") as database:
        note_flaky(database, seen(*(f"old.py::test_{number}" for number in range(100))))
        note_flaky(database, seen("a.py::Sums::test_it[1::2]", in_proof=("b.js::sums > adds",)))
        tests = [(each.path, each.name) for each in seen_flaky(database)]

    assert len(tests) == 100 and tests[:2] == [("a.py", "Sums::test_it[1::2]"), ("b.js", "sums > adds")]
