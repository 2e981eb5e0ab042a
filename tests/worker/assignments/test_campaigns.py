"""The operator's commands, a real hub, and members that do as they are told."""

import json

from tests.support.agents.scripted_model import ScriptedModel
from tests.support.fleet import (
    COMMAND,
    RULE,
    campaign,
    parts,
    start,
    wake,
)
from tests.support.member import FILES as SUMS
from tests.support.member import proposes


def test_a_campaign_is_previewed_tried_rolled_out_merged_and_closed(make_fleet_member, hub, request, exhaustive):
    host = request.getfixturevalue("gitea_host" if exhaustive else "local_host")
    members = [make_fleet_member(name, "false", host=host, files=SUMS) for name in ("first", "second")]
    first, second = members
    start(hub, members)

    campaign(hub, "create", "sums", "--command", COMMAND)
    wake(*members)
    assert [each["runs"] for each in campaign(hub, "show", "sums")["members"]] == [1, 1]
    assert all(member.pushed_nothing() and not member.query("SELECT 1 FROM runs") for member in members)

    campaign(hub, "try", "sums", "--member", first.repository.slug)
    wake(*members)
    assert "+    return a + b" in first.show(first.only_pull_request()) and second.pushed_nothing()

    campaign(hub, "roll-out", "sums")
    wake(second)
    second.repository.set_check("ci", second.only_pull_request().branch, "failure")
    second.configure(loop={"code": {"max_follow_ups": 0}})
    campaign(hub, "merge", "sums")
    wake(*members)
    assert [member.only_pull_request().state for member in members] == ["merged", "open"]
    (refused,) = parts(campaign(hub, "show", "sums"))[second.repository.slug]["pull_requests"]
    assert refused["refusal"] == 'the check "ci" is failing'

    campaign(hub, "close", "sums")
    wake(second)
    counts = campaign(hub, "show", "sums")["counts"]
    assert [counts[name] for name in ("merged", "closed", "declined", "open")] == [1, 1, 0, 0]
    assert list(second.repository.branches()) == ["main"] and "closed its campaign" in second.repository.comments(1)[0]
    assert [member.query("SELECT reason FROM runs") for member in members] == [[("pull-request-opened",)]] * 2


def test_a_rules_preview_counts_its_matches_and_the_most_cost_with_no_call(make_fleet_member, hub, tmp_path):
    (tmp_path / "rule.yml").write_text(f"language: python\nmessage: {RULE['message']}\n{RULE['rule']}\n")
    with ScriptedModel([], token="made-up-model-key") as model:
        member = make_fleet_member("member").use_model("codex", model, budget={"audit": 3.0, "review": 1.0})
        # The work has the default pipeline, so the loop's own does not count.
        start(hub, [member.configure(loop={"code": {"pipeline": "builtin:plan"}})])
        campaign(hub, "create", "rests", "--rule", tmp_path / "rule.yml")
        wake(member)

    (part,) = campaign(hub, "show", "rests")["members"]
    # Two tries, each of a fix, a repair and a review.
    assert (part["matches"], part["places"], part["runs"], part["most_usd"]) == (1, ["app.py:2"], 1, 14)
    assert model.requests == [] and member.pushed_nothing()


def test_a_campaigns_work_keeps_its_brief_and_its_order_to_itself(make_fleet_member, hub, tmp_path):
    agent = proposes(f'cat >&2; {COMMAND}; echo "# $(date +%N)" >> app.py')
    broken = {"source": {"kind": "sarif", "command": ["false"]}, "max_revisions": 1}
    member = make_fleet_member("member", agent, files=SUMS).configure(loop={"code": broken})
    (tmp_path / "brief.md").write_text("Make add() add, everywhere.")
    start(hub, [member])
    member("run", "code", expect=3)
    campaign(hub, "create", "sums", "--brief", tmp_path / "brief.md")
    campaign(hub, "roll-out", "sums", "--unanswered")
    member("run-due")
    assert "source-failed" in json.dumps(member.status()["repairs"])

    member.repository.request_changes(1, "Add a comment.")
    member("run-due")
    assert "everywhere" in member.transcript() and "Add a comment." in member.transcript()
    assert not member.only_pull_request().draft

    member.repository.set_check("ci", member.only_pull_request().branch, "pending")
    campaign(hub, "merge", "sums")
    member.repository.comment(1, "/touchstone reanalyze")
    for _ in range(3):
        member("run-due")
    assert [pull.state for pull in member.pull_requests()] == ["closed", "open"]
