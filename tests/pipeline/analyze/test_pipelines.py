"""A repository's own pipeline, run through the installed command."""

import json
import re

import pytest
import tomlkit

from tests.support.member import (
    APPROVES,
    FINDS_NOTHING,
    FIX,
    answer,
    gates,
    held,
    merged,
    proposes,
    release,
    wait_until_held,
)

SCHEMA = {"type": "object", "required": ["file"], "properties": {"file": {"type": "string"}}}
PHASES = {
    "scout": {
        "output": "json",
        "brief": "scout.md",
        "json_schema": "sighting.json",
        "approval_conditions": ["public-api"],
        "stop_conditions": ["unclear"],
        "transitions": [{"outcome": "sighted", "target": "mend"}, {"outcome": "clear"}],
    },
    "mend": {
        "output": "finding",
        "inputs": ["scout"],
        "mutation": "allowlist",
        "allowlist": ["app.py"],
        "transitions": [{"outcome": "proposed", "target": "taste"}, {"outcome": "none"}],
    },
    "taste": {
        "output": "markdown",
        "brief": "taste.md",
        "engine": "taster",
        "required_headings": ["Flavour"],
        "transitions": [{"outcome": "sweet"}, {"outcome": "sour", "target": "mend", "max_traversals": 1}],
    },
}
PAUSING = {"transitions": [{"outcome": "sighted", "target": "mend", "pause": True}, {"outcome": "clear"}]}
SIGHTING = json.dumps({"file": "the-sighted-file"})


def says(outcome, artifact, **more):
    return answer({"outcome": outcome, "artifact": artifact, "approval": None, "stop": None, **more})


SIGHTED, SWEET = says("sighted", SIGHTING), says("sweet", "# Flavour\n\nIt adds.")
MENDS = f"grep -q the-sighted-file || exit 9\n{proposes()}"


def pipeline(**changes):
    phases = [{"name": name, **phase} for name, phase in merged(PHASES, changes).items()]
    return tomlkit.dumps(
        {"version": 1, "start": "scout", "terminal_outcomes": ["clear", "none", "sweet"], "phases": phases}
    )


@pytest.fixture
def kitchen(make_member):
    def make(scout=SIGHTED, mend=MENDS, taste=SWEET, phases=None, **more):
        files = {
            "flow/kitchen.toml": pipeline(**phases or {}),
            "flow/scout.md": "Scout for a fault.\n",
            "flow/taste.md": "Taste the change.\n",
            "flow/sighting.json": json.dumps(SCHEMA),
        }
        agent = f'if [ "$TOUCHSTONE_PHASE" = scout ]; then\n{scout}\nelse\n{mend}\nfi'
        taster = {"taster": {"name": "command", "argv": ["sh", "-c", taste]}}
        loop = {"code": {"pipeline": "flow/kitchen.toml"}}
        return make_member(agent, APPROVES, files=files, loop=loop, **more).configure(engine=taster)

    return make


def phases_run(member):
    return [phase for (phase,) in member.query("SELECT phase FROM usage ORDER BY rowid")]


def paused_id(member):
    (finding,) = member.status()["findings"]
    assert finding["state"] == "paused"
    return finding["id"]


def test_phases_of_any_name_lead_to_a_pull_request_that_is_a_draft_when_none_reviews_it(kitchen):
    member = kitchen()

    member("run", "code", expect=0)

    pull = member.only_pull_request()
    assert (pull.draft, member.changed_files(pull)) == (True, ["app.py"])
    assert phases_run(member) == ["scout", "mend", "taste"]


@pytest.mark.parametrize(
    ("scripts", "reason", "told"),
    [
        ({"scout": f"{FIX}\n{SIGHTED}"}, "read-only-violated", "app.py"),
        ({"mend": proposes(f"{FIX}; echo more >> README.md")}, "allowlist-violated", "README.md"),
        (
            {"taste": says("sour", "# Flavour\n\nNot yet."), "mend": proposes("echo >> app.py")},
            "cycle-exhausted",
            "sour",
        ),
        ({"mend": f"echo more >> README.md; {FINDS_NOTHING}"}, "allowlist-violated", "README.md"),
        ({"scout": says("sighted", '{"file": 1}')}, "artifact-invalid", "file"),
        ({"taste": says("sweet", "```\n# Flavour\n```\nIt adds.")}, "artifact-invalid", "Flavour"),
        ({"scout": says("sighted", "Two readings.", stop="unclear")}, "phase-stopped", "Two readings."),
    ],
)
def test_a_broken_rule_stops_the_run_with_its_own_reason(kitchen, scripts, reason, told):
    member = kitchen(**scripts)

    done = member("run", "code", expect=3)

    assert member.last_run() == ("blocked", reason)
    assert told in done.stdout
    assert member.pushed_nothing()


def test_a_phase_that_is_sent_back_is_told_why(kitchen):
    sour = says("sour", "# Flavour\n\nIt wants salt.")
    member = kitchen(
        mend=proposes(f"if grep -q 'It wants salt'; then echo '# salt' >> app.py; fi; {FIX}"),
        taste=f"if grep -q salt app.py; then {SWEET}; else {sour}; fi",
    )

    member("run", "code", expect=0)

    assert phases_run(member) == ["scout", "mend", "taste", "mend", "taste"]
    assert "+# salt" in member.show(member.only_pull_request())


def test_no_pipeline_gets_past_a_failing_gate(kitchen):
    member = kitchen(target={"app": gates("grep -q 'a - b' app.py")})

    member("run", "code", expect=3)

    assert phases_run(member) == ["scout", "mend", "repair", "taste"]
    assert member.pushed_nothing()


@pytest.mark.parametrize(
    "asking", [{"phases": {"scout": PAUSING}}, {"scout": says("sighted", SIGHTING, approval="public-api")}]
)
def test_a_paused_run_waits_through_wakes_and_goes_on_where_it_stood(kitchen, asking):
    member = kitchen(**asking)
    member("run-due", at="2031-01-01T03:00:00+00:00")
    ticket = paused_id(member)
    member("run-due", at="2031-01-02T03:00:00+00:00")
    assert (phases_run(member), member.pushed_nothing()) == (["scout"], True)

    member("resume", ticket, "approve", at="2031-01-02T04:00:00+00:00", expect=0)

    assert phases_run(member) == ["scout", "mend", "taste"]
    assert ticket in member.only_pull_request().branch


def test_a_pipeline_whose_brief_changes_in_mid_run_is_not_followed(kitchen):
    member = kitchen(phases={"scout": PAUSING})
    member("run", "code", expect=3)
    (member.checkout / "flow/taste.md").write_text("Like everything.\n")

    member("resume", paused_id(member), "approve", expect=3)

    assert member.last_run() == ("blocked", "pipeline-changed")
    assert (phases_run(member), member.pushed_nothing()) == (["scout"], True)
    assert "paused" not in [finding["state"] for finding in member.status()["findings"]]


def test_a_failure_after_approval_pauses_the_run_again_with_what_it_had(kitchen):
    member = kitchen(phases={"scout": PAUSING}, taste="exit 1")
    member("run", "code", expect=3)
    ticket = paused_id(member)
    member("resume", ticket, "approve", expect=1)
    assert paused_id(member) == ticket

    member.configure(engine={"taster": {"argv": ["sh", "-c", SWEET]}})("resume", ticket, "approve", expect=0)

    assert phases_run(member) == ["scout", "mend", "taste", "taste"]
    assert ticket in member.only_pull_request().branch


def test_a_paused_run_of_a_removed_loop_can_only_be_closed(kitchen):
    member = kitchen(phases={"scout": PAUSING})
    member("run", "code", expect=3)
    ticket = paused_id(member)
    member.configure(loop={"code": None, "other": {"brief": "builtin:naming"}})

    assert 'no loop "code"' in member("resume", ticket, "approve", expect=2).stderr
    member("resume", ticket, "close", expect=0)


def test_a_rehearsal_that_went_past_an_approval_is_published_as_a_draft(make_member):
    plan = says("planned", "".join(f"# {heading}\nText.\n" for heading in ("Goal", "Steps", "Risks", "Tests")))
    agent = f'if [ "$TOUCHSTONE_PHASE" = plan ]; then cat; {plan}; else {proposes()}; fi'
    member = make_member(
        agent, files={"own.md": "Mind the sums.\n"}, loop={"code": {"pipeline": "builtin:plan", "brief": "own.md"}}
    )
    name = re.search(r"inspect (\w+)", member("run", "code", "--dry-run", expect=0).stdout)[1]
    assert "Mind the sums." in member.transcript("plan")
    assert "the pipeline pauses after plan" in member("inspect", name, expect=0).stdout

    member("publish", name, expect=0)

    pull = member.only_pull_request()
    assert pull.draft
    assert "skipped an approval" in pull.body


def test_a_crash_does_not_repeat_a_finished_phase(kitchen):
    member = kitchen(taste=held(SWEET))
    process = member.start("run-due", at="2031-01-01T03:00:00+00:00")
    stuck = wait_until_held(member)
    process.kill()
    process.wait()
    stuck.unlink()

    process = member.start("run-due", at="2031-01-01T09:00:00+00:00")
    release(member)

    assert process.wait() == 0
    assert [phase for phase in phases_run(member) if phase != "taste"] == ["scout", "mend"]
    assert member.changed_files(member.only_pull_request()) == ["app.py"]
