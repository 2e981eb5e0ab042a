from tests.support.agents.scripted_model import ScriptedModel
from tests.support.member import FINDING, FIX

APPROVE = {"final": {"verdict": "approve", "reason": "It adds."}}
NOTHING = {"final": {"status": "none", "summary": "Fine."}}


def test_versions_of_a_brief_are_compared_by_calls_and_pull_requests(make_member):
    with ScriptedModel([{"shell": FIX}, {"final": FINDING}, APPROVE, NOTHING, NOTHING]) as model:
        member = make_member().use_model("codex", model)
        member("run", "code", expect=0)
        member.repository.merge(1)
        member("run", "code", expect=0)
        member.configure(loop={"code": {"brief": "builtin:naming"}})("run", "code", expect=0)

    old, new, review = member("usage", "--by", "brief", "--json", expect=0).json()["by_brief"]
    figures = [(row["calls"], row["opened"], row["merged"]) for row in (old, new, review)]
    assert figures == [(2, 1, 1), (1, 0, 0), (1, 1, 1)]
    assert old["phase"] == new["phase"]
    assert new["brief"] in member("usage", "--by", "brief", expect=0).stdout
