import shutil

import pytest

from tests.support.agents.scripted_model import ScriptedModel
from tests.support.git import git, write_files
from tests.support.member import FINDING, FINDS_NOTHING, FIX, REJECTS, gates, proposes

DRAFT_LABELS = {"touchstone:code", "touchstone:needs-review"}


def test_an_approved_low_risk_change_opens_a_ready_labelled_pull_request(make_member, forge_host):
    member = make_member(host=forge_host, target={"app": gates("grep -q 'a + b' app.py")})

    member("run", "code", expect=0)

    pull = member.only_pull_request()
    assert (pull.title, pull.draft, pull.labels) == ("Make add() add", False, ("touchstone:code",))
    assert pull.branch.startswith("touchstone/")
    assert member.changed_files(pull) == ["app.py"]
    for part in ("add() subtracted", "gave -1", "Risk: low", "grep -q", "The sum is now right.", "Cost:"):
        assert part in pull.body
    (finding,) = member.status()["findings"]
    assert (finding["state"], finding["branch"], finding["draft"]) == ("awaiting_checks", pull.branch, False)


@pytest.mark.parametrize("engine", ["claude", "codex"])
def test_a_real_agent_cli_audits_and_another_session_reviews(make_member, engine):
    verdict = {"verdict": "approve", "reason": "It adds."}
    steps = [
        {"shell": f"{FIX} # private thought"},
        {"final": FINDING},
        {"final": verdict},
    ]
    with ScriptedModel(steps, token="made-up-model-key") as model:
        member = make_member().use_model(engine, model)
        member("run", "code", expect=0)

    pull = member.only_pull_request()
    assert not pull.draft
    assert member.changed_files(pull) == ["app.py"]
    assert "3,750 tokens" in pull.body
    review_request = str(model.requests[2]["body"])
    assert "+    return a + b" in review_request
    assert "private thought" not in review_request


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"reviewer": REJECTS}, "Callers rely on the difference."),
        ({"agent": proposes(risk="medium")}, "its risk is medium"),
        ({"reviewer": None}, "The engine has no reviewer."),
        ({"loop": {"code": {"protected_paths": ["*.py"]}}}, "app.py is protected"),
        ({"loop": {"code": {"confine_to": ["docs/"]}}}, "app.py is outside the paths"),
        ({"agent": proposes("seq 20000 > numbers.txt")}, "too large to review"),
    ],
)
def test_anything_else_opens_a_labelled_draft_that_says_why(make_member, settings, why):
    member = make_member(**settings)

    member("run", "code", expect=0)

    pull = member.only_pull_request()
    assert pull.draft
    assert set(pull.labels) == DRAFT_LABELS
    assert why in pull.body
    assert member.status()["findings"][0]["state"] == "awaiting_human"


def test_a_command_that_gives_no_answer_is_titled_after_the_loop(make_member):
    member = make_member(FIX)

    member("run", "code", expect=0)

    assert member.only_pull_request().title == "Apply the fixes of the code loop"


@pytest.mark.parametrize("agent", ["true", f"{FIX}; {FINDS_NOTHING}"])
def test_nothing_found_is_a_clean_run_that_pushes_nothing(make_member, agent):
    member = make_member(agent)

    member("run", "code", expect=0)

    assert member.last_run() == ("no_change", "nothing-found")
    assert member.pushed_nothing()


@pytest.mark.parametrize(
    "settings",
    [{"agent": proposes("true")}, {"agent": f"{FIX}; exit 4"}, {"reviewer": "echo Looks good"}],
    ids=["finding without a change", "non-zero exit", "review without a verdict"],
)
def test_a_broken_contract_is_a_failure(make_member, settings):
    member = make_member(**settings)

    member("run", "code", expect=1)

    assert member.last_run()[0] == "failed"
    assert member.pushed_nothing()


def test_a_change_outside_the_required_paths_is_dropped(make_member):
    member = make_member(loop={"code": {"require_change_under": ["src/"]}})

    member("run", "code", expect=0)

    assert member.last_run() == ("no_change", "outside-scope")


@pytest.mark.parametrize(
    ("script", "options", "outcome"),
    [
        ("echo broken; exit 1", {}, "command-failed"),
        ("echo more >> README.md", {}, "tracked-files-changed"),
        ("sleep 600", {"timeout_seconds": 5}, "timeout"),
        ("./no-such-program", {}, "command-unavailable"),
    ],
)
def test_a_failing_gate_blocks_the_run_and_keeps_the_patch(make_member, script, options, outcome):
    member = make_member(target={"app": gates(f"grep -q 'a - b' app.py || {{ {script}; }}", **options)})

    result = member("run", "code", expect=3)

    assert outcome in result.stdout
    assert member.pushed_nothing()
    (patch,) = (member.state / "kept-patches").iterdir()
    assert "+    return a + b" in patch.read_text()


def test_gates_see_the_patch_and_nothing_else_that_the_agent_left(make_member):
    member = make_member(
        proposes(f"{FIX}; echo x > ignored.txt"),
        files={".gitignore": "ignored.txt\n"},
        target={"app": gates("test ! -e ignored.txt")},
    )

    member("run", "code", expect=0)


def test_a_change_runs_the_gates_of_its_target_and_its_dependents_only(make_member):
    targets = {
        "core": gates("test -f core.py", path="core"),
        "api": {**gates("test -f api.py", path="api"), "dependencies": ["core"]},
        "site": gates("false", path="site"),
    }
    files = {"core/core.py": "", "api/api.py": "", "site/index.html": ""}
    member = make_member(proposes("echo x = 1 > core/core.py"), files=files, target=targets)

    member("run", "code", expect=0)

    assert "test -f api.py" in member.only_pull_request().body


def test_a_dry_run_verifies_but_writes_nothing_to_the_forge(make_member):
    member = make_member()

    member("run", "code", "--dry-run", expect=0)

    assert member.last_run() == ("rehearsed", "dry-run")
    assert git(member.repository.origin, "for-each-ref", "--format=%(refname)") == "refs/heads/main"
    member("run", "code", expect=0)
    assert len(member.pull_requests()) == 1


def test_a_failed_agent_under_dry_run_exits_1(make_member):
    make_member("exit 7")("run", "code", "--dry-run", expect=1)


def test_a_dry_run_needs_no_forge_token(make_member):
    member = make_member(forge={"provider": "gitea", "url": "http://127.0.0.1:9"})

    assert "rehearsed" in member("run", "code", "--dry-run", expect=0).stdout
    assert "GITEA_TOKEN" in member("run", "code", expect=1).stdout


def test_the_base_is_the_forges_default_branch_and_the_checkout_is_untouched(make_member):
    member = make_member(branch="trunk")
    newest = member.repository.push({"later.txt": "later\n"})
    write_files(member.checkout, {"README.md": "Not committed.\n"})
    before = {path: path.read_bytes() for path in member.checkout.rglob("*") if path.is_file()}

    member("run", "code", expect=0)

    assert member.show(member.only_pull_request(), "--no-patch", "--format=%P") == newest
    assert {path: path.read_bytes() for path in member.checkout.rglob("*") if path.is_file()} == before


def test_an_open_ready_pull_request_holds_the_loop_until_it_is_merged(make_member, forge_host):
    member = make_member(host=forge_host)
    member("run", "code", expect=0)
    member.configure(proposes("echo More. >> README.md"))

    member("run", "code", expect=3)
    assert (member.last_run(), member.audits()) == (("blocked", "open-pull-request"), 1)

    member.repository.merge(member.only_pull_request().number)
    member("run", "code", expect=0)
    assert sorted(finding["state"] for finding in member.status()["findings"]) == [
        "awaiting_checks",
        "merged",
    ]


def test_drafts_hold_the_loop_only_when_they_pile_up(make_member):
    member = make_member(loop={"code": {"max_open_drafts": 2}})

    codes = [member.configure(proposes(f"echo {n} > {n}.txt", risk="high"))("run", "code").code for n in range(3)]

    assert codes == [0, 0, 3]


@pytest.mark.parametrize("state_lost", [False, True])
def test_a_declined_change_is_not_proposed_again_under_other_words(make_member, forge_host, state_lost):
    member = make_member(host=forge_host)
    member("run", "code", expect=0)
    member.repository.close(member.only_pull_request().number)
    member.repository.push({"app.py": '"""Sums."""\n\n\ndef add(a, b):\n    return a - b\n'})
    member.configure(proposes(title="Correct the operator"))
    if state_lost:
        shutil.rmtree(member.state)

    member("run", "code", expect=0)

    assert member.last_run() == ("no_change", "already-proposed")
    assert len(member.pull_requests()) == 1
    assert [finding["state"] for finding in member.status()["findings"]] == ["closed"]
    assert not member.query("SELECT 1 FROM usage WHERE phase = 'review' AND run = (SELECT max(id) FROM runs)")


def test_a_strangers_pull_request_with_our_label_and_marker_does_not_hold_the_loop(make_member, forge_host):
    member = make_member(host=forge_host)
    marker = '<!-- touchstone {"loop":"code","finding":"0123456789ab","risk":"low","commit":"0"} -->'
    member.repository.open_as_stranger("touchstone/fix-0123456789ab", "Mine", marker, ["touchstone:code"])

    member("run", "code", expect=0)

    assert len(member.pull_requests()) == 2


def test_commits_carry_the_configured_author_and_co_author(make_member):
    identities = {"author_name": "Bot", "author_email": "bot@example.invalid"}
    identities |= {
        "operator_name": "Operator",
        "operator_email": "operator@example.invalid",
        "author": "operator",
    }
    member = make_member(git=identities)

    member("run", "code", expect=0)

    shown = member.show(member.only_pull_request(), "--no-patch", "--format=%ae|%(trailers:key=Co-authored-by)")
    assert shown == "operator@example.invalid|Co-authored-by: Bot <bot@example.invalid>"


def test_an_unknown_loop_names_the_known_ones(make_member):
    assert "loops are: code" in make_member()("run", "cod", expect=2).stderr


def test_status_creates_no_state(make_member):
    member = make_member()

    assert "due now" in member("status", expect=0).stdout
    assert not member.state.exists()


def test_a_nested_target_keeps_the_enclosing_targets_gates_and_the_whitespace_gate(make_member):
    targets = {"app": gates("false"), "lib": {"path": "lib"}}
    member = make_member(proposes("echo x = 1 > lib/m.py"), files={"lib/m.py": ""}, target=targets)
    assert "of app ended as command-failed" in member("run", "code", expect=3).stdout

    member.configure(proposes("echo 'x = 1 ' > lib/m.py"), target={"app": None})
    assert "trailing whitespace" in member("run", "code", expect=3).stdout


def test_a_change_that_deletes_a_target_is_refused_with_only_the_whitespace_gate(make_member):
    member = make_member(proposes("rm -r lib"), files={"lib/m.py": ""}, target={"lib": {"path": "lib"}})

    assert "ended as target-missing" in member("run", "code", "--dry-run", expect=3).stdout


def test_the_whitespace_gate_heeds_the_repositorys_attributes(make_member):
    files = {"docs/.gitattributes": "*.md whitespace=-trailing-space\n"}
    member = make_member(proposes("echo 'A hard break  ' > docs/new.md"), files=files)
    member("run", "code", "--dry-run", expect=0)

    member.configure(proposes("echo 'A hard break  ' > new.md"))
    assert "new.md:1: trailing whitespace" in member("run", "code", "--dry-run", expect=3).stdout


def test_the_same_edit_in_another_place_is_proposed_once_the_first_is_merged(make_member):
    twice = "def one():\n    return a - b\n" + "\n" * 9 + "def two():\n    return a - b\n"
    member = make_member(proposes("sed -i.bak '2s/-/+/' app.py"), files={"app.py": twice})
    member("run", "code", expect=0)
    member.repository.merge(1)

    member.configure(proposes("sed -i.bak '13s/-/+/' app.py"))("run", "code", expect=0)

    assert [pull.state for pull in member.pull_requests()] == ["merged", "open"]


def test_a_deleted_pull_request_counts_as_closed(make_member, gitea_host):
    member = make_member(host=gitea_host)
    member("run", "code", expect=0)
    member.repository.api("DELETE", "/issues/1")

    member.configure(FINDS_NOTHING)("run", "code", expect=0)

    assert member.status()["findings"][0]["state"] == "closed"


def test_a_change_whose_review_fails_is_kept_and_the_next_agent_is_told(make_member):
    member = make_member(reviewer="false")
    assert "The patch is kept at" in member("run", "code", expect=1).stdout

    member.configure("cat")("run", "code", expect=0)

    assert "failed: Make add() add" in member.transcript()
