"""The review comes last, and the runner runs the test that the reviewer offers."""

from tests.support.member import APPROVES, gates, proposes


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
