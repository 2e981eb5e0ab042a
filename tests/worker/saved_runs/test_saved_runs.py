import json
import re

import pytest

from tests.support.git import git
from tests.support.member import FINDING, FIX, gates, proposes
from touchstone.core.errors import TouchstoneError
from touchstone.worker.saved_runs.export import MAX_BYTES, ExportFile, pack, unpack

PAUSING = """
version = 1
start = "audit"
terminal_outcomes = ["none", "approve", "reject", "skipped"]

[[phases]]
name = "audit"
output = "finding"
mutation = "repository-write"
transitions = [{ outcome = "proposed", target = "review", pause = true }, { outcome = "none", publish = false }]

[[phases]]
name = "review"
output = "verdict"
transitions = [{ outcome = "approve" }, { outcome = "reject" }, { outcome = "skipped" }]
"""
EXPORT = {
    "version": 1,
    "repository": "acme/app",
    "id": "0123456789ab",
    "loop": "code",
    "issue": None,
    "base": "a" * 40,
    "pipeline": "b" * 64,
    "paused": False,
    "next_phase": None,
    "finished_phases": ["audit"],
    "taken": [],
    "artifacts": [],
    "change": {"finding": FINDING, "patch": "ZGlmZg=="},
}
WITH_TOKEN = {"artifacts": [{"phase": "plan", "text": "use\nghp_" + "a1" * 18}]}


def id_in(result):
    return re.search(r"touchstone inspect (\w+)", result.stdout)[1]


def rehearse(member):
    return id_in(member("run", "code", "--dry-run", expect=0))


def paused_member(make_member):
    member = make_member(files={"pausing.toml": PAUSING}, loop={"code": {"pipeline": "pausing.toml"}})
    return member, id_in(member("run", "code", expect=3))


def test_a_shadow_candidate_is_read_and_then_published_once_with_no_model_call(make_member):
    agent = proposes(f"{FIX}; printf '# \\033[2J\\n' >> app.py")
    member = make_member(agent, target={"app": gates("echo all $((1 + 1)) pass")}, loop={"code": {"shadow": True}})
    name = id_in(member("run", "code", expect=0))
    calls = member.query("SELECT * FROM usage")

    shown = member("inspect", name[:5], expect=0).stdout
    for part in ("Risk: low", "Review: approve", "  | all 2 pass", "  | +    return a + b", "+# \\x1b[2J"):
        assert part in shown
    assert member.pushed_nothing()

    member("publish", name[:5], expect=0)
    assert "already-proposed" in member("publish", name, expect=0).stdout

    pull = member.only_pull_request()
    assert not pull.draft
    assert "+    return a + b" in member.show(pull)
    assert member.query("SELECT * FROM usage") == calls


def test_publishing_answers_to_todays_gates_and_base(make_member):
    member = make_member()
    name = rehearse(member)

    member.configure(target={"app": gates("false")})
    assert "safety-gate" in member("publish", name, expect=3).stdout

    git(member.checkout, "commit", "--quiet", "--allow-empty", "-m", "Move on")
    git(member.checkout, "push", "--quiet", "origin", "HEAD:main")
    assert "base-moved" in member("publish", name, expect=3).stdout
    assert member.pushed_nothing()
    assert member.query("SELECT * FROM requests") == []


def test_another_rehearsal_gets_its_own_id_and_is_held_by_the_queue_and_as_a_repeat(make_member):
    member = make_member()
    first = rehearse(member)
    second = rehearse(member.configure(proposes(title="Mend the sum")))

    member("publish", first, expect=0)
    assert member.only_pull_request().title == FINDING["title"]
    assert "open-pull-request" in member("publish", second, expect=3).stdout

    member.repository.close(member.only_pull_request().number)
    assert "already-proposed" in member("publish", second, expect=0).stdout
    assert len(member.pull_requests()) == 1


def test_a_paused_run_outlives_a_refusal_and_is_published_as_an_unreviewed_draft(make_member):
    member, name = paused_member(make_member)
    member.configure(target={"app": gates("false")})("publish", name, expect=3)

    shown = member("inspect", name, "--json", expect=0).json()
    assert (shown["waiting_for"], shown["review"]) == ("the pipeline pauses after audit", None)
    assert shown["assessment"]["risk"] == "low"

    member.configure(target=None)("publish", name, expect=0)
    assert member.only_pull_request().draft
    assert member.query("SELECT * FROM progress") == []


def test_the_next_wake_finishes_a_publication_that_could_not_start(make_member):
    member = make_member(loop={"code": {"schedule": None}})
    name = rehearse(member)
    (member.state / "PAUSED").touch()
    member("publish", name, expect=3)
    (member.state / "PAUSED").unlink()

    member("run-due", expect=0)

    assert member.only_pull_request().title == FINDING["title"]
    assert member.audits() == 1


def test_an_imported_candidate_replaces_nothing_and_opens_as_a_draft(make_member, tmp_path):
    member, file, other = make_member(), tmp_path / "fix.json", tmp_path / "other.json"
    name = rehearse(member)
    member("context", "export", name, str(file), expect=0)
    assert "exists already" in member("context", "export", name, str(file)).stderr

    member.configure(state_dir=str(tmp_path / "elsewhere"))("context", "import", str(file), expect=0)
    for change, complaint in (({"repository": "acme/shop"}, "comes from acme/shop"), ({"base": "a" * 40}, "stays")):
        other.write_text(json.dumps(json.loads(file.read_text()) | change))
        assert complaint in member("context", "import", str(other)).stderr

    # Imported work has no issue, and takes up none.
    member.configure(loop={"code": {"issue_label": "ready"}})("publish", name, expect=0)
    assert member.only_pull_request().draft


def test_an_imported_pause_waits_for_approval_there(make_member, tmp_path):
    member, name = paused_member(make_member)
    member("context", "export", name, str(tmp_path / "run.json"), expect=0)
    member.configure(state_dir=str(tmp_path / "elsewhere"))("context", "import", str(tmp_path / "run.json"), expect=0)

    assert "awaiting-approval" in member("run", "code", expect=3).stdout
    assert member.pushed_nothing()

    member("resume", name, "approve", expect=0)
    assert member.only_pull_request().draft


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"version": 2}, "context-version"),
        ({"review": {"verdict": "approve", "reason": "Fine."}}, "context-invalid"),
        ({"id": "../state"}, "context-invalid"),
        ({"base": "main"}, "context-invalid"),
        ({"change": None}, "context-invalid"),
        ({"loop": "x" * MAX_BYTES}, "context-too-large"),
        (WITH_TOKEN, "credential-found"),
    ],
)
def test_a_file_that_is_not_as_exported_is_refused(change, code):
    with pytest.raises(TouchstoneError) as refusal:
        unpack(json.dumps(EXPORT | change).encode(), "fix.json")
    assert refusal.value.code == code


def test_a_credential_is_not_exported():
    with pytest.raises(TouchstoneError, match="credential in its artifacts"):
        pack(ExportFile.model_validate_json(json.dumps(EXPORT | WITH_TOKEN)))


def test_a_file_saved_on_windows_is_read_and_its_low_risk_is_not_believed():
    content = json.dumps(EXPORT, indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    candidate = unpack(content, "fix.json").state().analysis.candidate
    assert (candidate.patch, candidate.finding.risk) == (b"diff", "medium")
