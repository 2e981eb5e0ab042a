"""A campaign through the installed command and a real hub. The test speaks for the members."""

import json

import pytest

from tests.support.waiting import wait_until
from touchstone.cli.fleet import campaign_input
from touchstone.core.errors import UsageError
from touchstone.core.hub.assignments import PATH, Progress, PullRequest, Standing
from touchstone.core.hub.campaigns import CampaignStep, NewCampaign
from touchstone.hub.campaigns import MOST_OPEN

A, B, C, D = MEMBERS = [f"acme/{name}" for name in "abcd"]
RULE = "id: no-eval\nlanguage: python\nmessage: Never evaluate text\nrule:\n  pattern: eval($A)\n"


def pull(finding, state="open", refusal=""):
    return {"finding": finding, "state": state, "refusal": refusal, "url": f"https://forge.example/pull/{finding}"}


def test_a_campaign_is_previewed_tried_rolled_out_merged_and_closed(hub):
    hub.start([*MEMBERS, "other/e"])
    (hub.folder / "rule.yml").write_text(RULE)

    def tell(member, stage=None, **progress):
        said = [{"id": identity, "stage": stage, **progress}] if stage else []
        answer = hub.request(PATH, {"owner": "forge.example/acme", "progress": said}, by=member)
        return [(order["action"], order["merge"]) for order in answer.json()["orders"]]

    def campaign(step, *more, expect=0):
        return hub.fleet("campaign", step, "no-eval", *more, expect=expect)

    def woken():
        return [member for member in (*MEMBERS, "other/e") if hub.wants_awake(member)]

    woken()
    identity = campaign("create", "--rule", "rule.yml", "--member", "acme/*", "--json").json()["id"]
    assert woken() == MEMBERS and tell(A) == [("preview", [])] and tell("other/e", "failed") == []
    assert "4 of 4 have not answered" in campaign("roll-out", expect=3).stderr

    tell(A, "previewed", matches=5, runs=2, most_usd=8, places=["app.py:3", "\x1b[2J\nacme/z  done"])
    tell(B, "previewed", matches=1, runs=1, most_usd=4.5)
    tell(C, "nothing-found", matches=0)
    hub.kill(), hub.start()
    assert campaign("try", "--count", "1").stdout == (
        "Started acme/b. Their runs wait for the fleet's queue and budget.\n\n"
        "no-eval (trial), a rule: Never evaluate text\n\n"
        "Member  State           Matches  Still to open  Most it can cost  Where, or why\n"
        "acme/a  not started     5        2              $8.00             app.py:3, acme/z done\n"
        "acme/b  starting        1        1              $4.50\n"
        "acme/c  nothing to fix  0        -              -\n"
        "acme/d  not answered    -        -              -\n\n"
        "Members: 1 not answered, 1 not started, 1 working, 1 with nothing to fix. Pull requests: none.\n"
        "Still to open: at most 3. Their cost, with every retry: at most $12.50, not counting 1 member that has not "
        "answered.\n"
        "Next: `touchstone fleet campaign roll-out no-eval` starts the other 1.\n"
    )
    assert woken() == [B] and [tell(member)[0][0] for member in (A, B)] == ["preview", "run"]

    assert campaign("roll-out", "--json").json()["ordered"] == [A]
    tell(A, "working", pull_requests=[pull("a1"), pull("a2", "draft")])
    tell(B, "done", pull_requests=[pull("b1")])
    merging = hub.touchstone.start("fleet", "campaign", "merge", "no-eval", "--wait", cwd=hub.folder, env=hub.env)
    wait_until(lambda: tell(B) == [("run", ["b1#0"])])
    assert tell(A, "working", pull_requests=[pull("a1"), pull("a2", "draft"), pull("a3")]) == [("run", ["a1#0"])]
    tell(A, "working", pull_requests=[pull("a1", "merged"), pull("a2", "draft"), pull("a3")])
    tell(B, "done", pull_requests=[pull("b1", refusal="it needs an approval")])
    said = " ".join(merging.communicate()[0].split())
    assert merging.returncode == 3 and "Drafts are left open" in said
    assert "acme/b open, to be merged https://forge.example/pull/b1 it needs an approval" in said

    closed = campaign("close", "--wait", "--timeout", "1", "--json", expect=1).json()
    assert (closed["stage"], closed["awaited"]) == ("closed", [A, B])
    assert tell(A) == tell(B, "done", pull_requests=[pull("b1", refusal="it needs an approval")]) == [("close", [])]
    assert hub.request("/operator/spread", {}).json()["campaigns"][0]["counts"]["refused"] == 0 and tell(D) == []
    assert tell(B, "done", pull_requests=[pull("b1", "closed")]) == []
    assert hub.fleet("campaign", "list").stdout.splitlines()[1] == (
        "no-eval   rule  closed  1 done, 1 with nothing to fix, 2 stopped  1 open, 1 in draft, 1 merged, 1 closed"
    )


def test_the_operator_sees_a_rule_spread_and_retires_it(hub):
    hub.start([A, B])
    rule = {"language": "python", "rule": "rule: {pattern: eval($A)}", "message": "Never\nevaluate text"}
    standing = {"owner": "forge.example/acme", "visibility": "private", "languages": ["Python"]}
    hub.request(PATH, standing | {"offers": [{"rule": rule, "finding": "3f9a"}]}, by=A)
    identity = hub.request(PATH, standing, by=B).json()["orders"][0]["assignment"]["id"]
    hub.request(PATH, standing | {"progress": [{"id": identity, "stage": "done", "pull_requests": [pull("b")]}]}, by=B)

    row = " ".join(hub.fleet("rules").stdout.splitlines()[1].split())
    assert row == f"{identity} Never evaluate text acme/a private members of forge.example/acme 1 done 1 open"
    assert hub.request("/operator/retire", {"id": identity}, by=A).status_code == 401
    assert 'no shared rule "rule-0"' in hub.fleet("rules", "--retire", "rule-0", expect=2).stderr
    retired = hub.fleet("rules", "--retire", identity, "--json").json()
    assert (retired["retired"], retired["members"][0]["state"]) == ("the operator retired it", "done")
    assert hub.request(PATH, standing, by=B).json()["orders"] == []


def step(core, request):
    reply = core.campaigns.answer(request, core.now)
    return reply.objection.code if reply.objection else list(reply.changed)


def report(core, member, stage=None, **progress):
    def ask(*said):
        return core.assignments.exchange(member, Standing(owner="", progress=said), core.now).orders

    return ask(Progress(id=ask()[0].assignment.id, stage=stage, **progress)) if stage else ask()


def test_steps_may_be_repeated_and_only_a_campaign_that_never_started_is_replaced(make_core):
    core = make_core("abcd")
    first, second = (NewCampaign(name="tidy", brief=brief, members=["acme/[ab]"]) for brief in ("One", "Two"))
    trial, everyone = CampaignStep(name="tidy", step="try", count=1), second.model_copy(update={"members": ()})

    assert step(core, first) == [A, B] and step(core, first) == []
    assert step(core, everyone) == MEMBERS and step(core, second) == []
    assert [order.assignment.brief for order in report(core, A)] == ["Two"] and report(core, C) == ()
    report(core, A, "nothing-found"), report(core, B, "working", detail="its forge is away")
    assert step(core, trial) == "campaign-not-previewed"
    report(core, B, "previewed", runs=1)
    assert step(core, trial) == [B]
    assert step(core, first) == "campaign-exists" and step(core, everyone) == [C, D]
    report(core, C, "previewed", runs=1)
    assert step(core, trial) == [] and step(core, second) == []
    assert step(core, CampaignStep(name="tidy", step="roll-out", unseen=True)) == [C, D]

    report(core, B, "done", pull_requests=[PullRequest(finding="b1", state="draft")])
    assert step(core, CampaignStep(name="tidy", step="merge")) == []
    assert step(core, CampaignStep(name="tidy", step="merge", members=["other/*"])) == "unknown-member"
    assert step(core, CampaignStep(name="tdy", step="close")) == "unknown-campaign"
    step(core, CampaignStep(name="tidy", step="close"))
    assert (step(core, trial), step(core, second)) == ("campaign-closed", "campaign-exists")

    created = [step(core, NewCampaign(name=f"c{n}", command=["true"], members=[A])) for n in range(MOST_OPEN + 1)]
    assert created == [[A]] * MOST_OPEN + ["too-many-campaigns"]


def test_a_campaign_that_is_created_again_after_a_lost_volume_finds_its_pull_requests(make_core):
    new, cores = NewCampaign(name="tidy", command=["ruff", "format"]), [make_core("a"), make_core("a")]
    for core in cores:
        step(core, new)
    before, after = (report(core, A) for core in cores)

    report(cores[1], A, "done", pull_requests=[PullRequest(finding="a1", state="open")])

    assert before == after and step(cores[1], CampaignStep(name="tidy", step="merge")) == [A]
    assert step(cores[1], new.model_copy(update={"command": ("black",)})) == "campaign-exists"


@pytest.mark.parametrize(
    ("kind", "given", "words"),
    [
        ("brief", b" \n", "the brief is empty"),
        ("brief", b"x" * 20_001, "over 20,000 characters"),
        ("brief", "text".encode("utf-16"), "not UTF-8"),
        ("rule", b"rule: [", "not one valid YAML"),
        ("rule", RULE.replace("python", "cobol").encode(), 'no language "cobol"'),
        ("command", "", "must have 1 to 200 words"),
        ("command", "sed 's/a", "check its quotes"),
        ("command", "ruff format . && ruff check --fix", "sh -c"),
        ("command", "sed -i s/a/b/ *.py", "quote it"),
    ],
    ids=lambda value: json.dumps(str(value))[:20],
)
def test_work_that_cannot_be_used_is_refused_before_any_member_is_asked(tmp_path, kind, given, words):
    if kind != "command":
        (tmp_path / "given").write_bytes(given)
    asked = {"brief": None, "command": None, "rule": None, kind: given if kind == "command" else tmp_path / "given"}

    with pytest.raises(UsageError, match=words):
        campaign_input.work(**asked)


def test_a_quoted_operator_is_an_ordinary_word_of_a_command():
    assert campaign_input.work(None, r"find . -exec tr '|' x {} \;", None) == {
        "command": ("find", ".", "-exec", "tr", "|", "x", "{}", ";")
    }
    assert campaign_input.work(None, "sh -c 'a && b'", None) == {"command": ("sh", "-c", "a && b")}
