"""The review comes last, and the runner runs the test that the reviewer offers."""

import shlex

import pytest

from tests.support.member import APPROVES, answer, gates, proposes
from tests.support.projects import Node, Python, fix

TOKEN = "ghp_" + "a1B2" * 9


def writing(files):
    return "\n".join(f"printf %s {shlex.quote(text)} > {path}" for path, text in files.items())


def offering(path, content):
    return answer({"verdict": "approve", "reason": "Fine.", "test": {"path": path, "content": content}})


@pytest.fixture
def project(make_member):
    def make(stack, agent, reviewer=APPROVES):
        target = {"app": {"path": ".", "validation": [{"argv": list(stack.argv), "enabled": True}]}}
        return make_member(agent, reviewer, files=stack.files, target=target, loop={"code": {"proof_runs": 2}})

    return make


def phases_paid_for(member):
    return [phase for (phase,) in member.query("SELECT phase FROM usage ORDER BY rowid")]


def test_a_medium_risk_change_is_reviewed_with_its_results_and_stays_a_draft(make_member):
    member = make_member(proposes(risk="medium"), f"cat; {APPROVES}", target={"app": gates("true # ```")})

    member("run", "code", expect=0)

    pull, prompt = member.only_pull_request(), member.transcript("review")
    assert pull.draft and "Review: approved" in pull.body and "offered no test" in pull.body
    assert "sh -c 'true # ```' (in app): passed" in prompt.split("````")[1] and "## The proof: " in prompt


def test_a_repair_sees_the_cause_and_a_repair_that_fails_is_not_reviewed(make_member):
    gate = "grep -q 'a - b' app.py || { seq 1500; echo \"error: sum $((6 * 7))\"; seq 2500; exit 1; }"
    agent = proposes("cat; sed -i.bak 's/a - b/a + b/' app.py; echo More. >> README.md")
    member = make_member(agent, target={"app": gates(gate)})

    member("run", "code", expect=3)

    assert "error: sum 42" in member.transcript("repair")
    assert phases_paid_for(member) == ["audit", "repair"] and member.last_run() == ("blocked", "safety-gate")


@pytest.mark.parametrize(
    ("stack", "result", "path"),
    [(Python, "3 if b == 2 else a - b", "test_more.py"), (Node, "b === 2 ? 3 : a - b", "more.test.js")],
)
def test_a_fix_of_only_its_own_input_is_rejected_by_the_test_of_a_reviewer_that_approved(project, stack, result, path):
    agent = proposes(writing(fix(stack) | {stack.source: stack.code(result)}))
    member = project(stack, agent, "cat; " + offering(path, stack.checking("app.add(5, 4) == 9")))

    member("run", "code", expect=0)

    pull = member.only_pull_request()
    review = pull.body.split("### Review: ")[1]
    assert "## The proof: proven" in member.transcript("review")
    assert pull.draft and review.startswith("rejected") and "app.add(5, 4) == 9" in review
    assert ("assert 1 == 9" if stack is Python else "AssertionError") in review
    assert path not in member.changed_files(pull) and member.status()["findings"][0]["proof"] == "not_proven"


@pytest.mark.parametrize(
    ("path", "claim", "why"),
    [("../test_more.py", "False", "Its path"), ("test_more.py", f"not '{TOKEN}'", "It held a credential")],
    ids=["outside", "credential"],
)
def test_a_test_that_is_not_run_holds_nothing_back(make_member, path, claim, why):
    member = make_member(reviewer=offering(path, Python.checking(claim)).replace("ghp_", "gh''p_"))

    member("run", "code", expect=0)

    pull = member.only_pull_request()
    assert not pull.draft and "did not run" in pull.body and why in pull.body and TOKEN not in pull.body


def test_a_repair_is_shown_each_test_that_newly_fails(project):
    regression = writing({Python.source: Python.code("abs(a + b)")})
    member = project(Python, proposes(f"cat; {regression}"))

    member("run", "code", expect=3)

    task = member.transcript("repair").split("# Repair your change")[1]
    assert "test_old.py::test_rows[-4-0--4]" in task and "assert 4 == -4" in task and "1 passed" not in task
