"""What real runs leave for a change's page."""

import base64
from typing import get_args

from pydantic import BaseModel

from tests.support.forges.local_forge import refuse_changes
from tests.support.member import FIX, REJECTS, answer, gates, proposes
from touchstone.app.repository import open_repository
from touchstone.core.outcomes import FindingRecord, RunResult
from touchstone.core.reporting.change import DIFF_IS_CUT, LARGEST_CHANGE_BYTES, MOST_CHANGES, ChangeDetail
from touchstone.core.usage import Usage
from touchstone.pipeline.description import shown_diff, with_facts
from touchstone.state.changes import ChangeStore
from touchstone.state.ledger import Call
from touchstone.state.store import open_store
from touchstone.worker.changes import change_detail, recent_changes

TOKEN = "ghp_" + "madeUp" * 6


def store_of(member):
    return open_store(open_repository(member.checkout / "touchstone.toml"))


def changes_of(member):
    with store_of(member) as store:
        return recent_changes(store)


def test_a_draft_gives_every_reason_and_shows_a_revision_only_once_it_is_pushed(make_member):
    member = make_member(proposes(risk="medium"), REJECTS)
    member("run-due", expect=0)

    (draft,) = changes_of(member)
    assert draft.state == "awaiting_human"
    assert draft.draft_reasons == ("its risk is medium", "the reviewer rejected it")
    assert (draft.summary, draft.rationale) == ("add() subtracted its arguments.", "add(1, 2) gave -1.")
    assert draft.review.reason == "Callers rely on the difference." and draft.url.endswith("/1.json")
    assert "\n+    return a + b\n" in draft.diff and draft.documents == ()
    assert [(check.command, check.outcome) for check in draft.checks] == [("git diff --check", "passed")]

    hook = refuse_changes(member.repository)
    member.repository.comment(1, "/touchstone revise Say what it does")
    member.configure(proposes("echo Adds. >> README.md"))("run-due", expect=1)
    (refused,) = changes_of(member)
    assert (refused.diff, refused.stopped_by.partition(":")[0]) == (draft.diff, "push-rejected")

    hook.unlink()
    member("run-due", expect=0)
    (revised,) = changes_of(member)
    assert ("+Adds." in revised.diff, "a + b" in revised.diff, revised.stopped_by) == (True, True, "")


def test_a_refused_change_keeps_its_diff_and_the_gates_words_but_no_credential(make_member):
    files = {"app.py": f"def add(a, b):\n    return a - b\n# {TOKEN}\n"}
    member = make_member(
        files=files, target={"app": gates("grep -q 'a - b' app.py || { echo no difference; exit 1; }")}
    )
    member.configure(proposes(f"{FIX}; rm app.py.bak"))("run", "code", expect=3)

    (change,) = changes_of(member)

    assert (change.state, change.proof) == ("failed", None)
    assert change.stopped_by.startswith("safety-gate: ") and "no difference" in change.stopped_by
    assert "+    return a + b\n # <redacted>\n" in change.diff
    assert TOKEN not in str(member.query("SELECT content FROM changes"))


def test_a_dry_run_a_shadow_run_and_a_paused_run_each_have_a_page(make_member):
    plan = "".join(f"# {heading}\nText.\n" for heading in ("Goal", "Steps", "Risks", "Tests"))
    plans = answer({"outcome": "planned", "artifact": plan, "approval": None, "stop": None})
    loops = {
        "shadow": {"brief": "builtin:code-audit", "shadow": True},
        "careful": {"brief": "builtin:code-audit", "pipeline": "builtin:plan"},
    }
    member = make_member(loop=loops)
    member("run", "code", "--dry-run", expect=0)
    member.configure(plans)("run", "careful", expect=3)
    member.configure(proposes("echo Adds. >> README.md", risk="medium"))("run", "shadow", expect=0)

    paused, shadowed, rehearsed = changes_of(member)

    assert (paused.state, paused.waiting_for, paused.stopped_by) == ("paused", "the pipeline pauses after plan", "")
    assert paused.documents[0].text.startswith("# Goal")
    assert (shadowed.state, shadowed.draft_reasons) == ("shadowed", ("its risk is medium",))
    assert (rehearsed.state, rehearsed.title, "a + b" in rehearsed.diff) == ("rehearsed", "Make add() add", True)
    assert (member.state / f"kept-candidates/{rehearsed.saved_run}.json").exists()


def test_only_recent_changes_are_kept_and_an_open_one_outlasts_them(make_member):
    with store_of(make_member()) as store, store.transaction():
        for number in range(MOST_CHANGES + 20):
            name = f"{number:04x}"
            ChangeStore(store.database).save(ChangeDetail(id=name, loop="code", title="", summary="Kept."), number)
            store.ledger.save_finding(FindingRecord(name, "code", "merged" if number else "awaiting_human", "T", "low"))

        changes = recent_changes(store)

        assert [change.id for change in changes[:2]] == ["0000", name]
        assert [change.summary for change in changes] == ["Kept."] * MOST_CHANGES
        assert recent_changes(store) == changes
        assert len(store.database.rows("SELECT 1 FROM changes")) == MOST_CHANGES + 1
        assert (change_detail(store, "0001").summary, change_detail(store, "../absent")) == ("", None)


def test_the_cost_has_the_revisions_but_not_a_run_that_found_the_change_again(make_member):
    with store_of(make_member()) as store:
        store.ledger.save_finding(FindingRecord("ab", "code", "awaiting_checks", "T", "low"))

        def spend(outcome, reason, dollars):
            run = store.ledger.start_run("code", dry_run=False)
            booking = store.ledger.book_call(run, "code", Call("audit", "claude", None, None), tokens=9, dollars=9)
            store.ledger.settle_call(booking, Usage(input_tokens=100, cost_usd=dollars))
            store.ledger.finish_run(run, RunResult("code", outcome, reason, "", "ab"))
            change = change_detail(store, "ab")
            return change.tokens, change.cost_usd

        assert spend("completed", "pull-request-opened", 1.5) == (100, 1.5)
        assert spend("no_change", "already-proposed", 4) == (100, 1.5)
        assert spend("completed", "pull-request-revised", 0.25) == (200, 1.75)
        assert spend("completed", "pull-request-revised", None) == (300, None)


def largest(annotation):
    """Too much of the widest character, in every field that takes text."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields.items()
        return {name: largest(field.annotation) for name, field in fields if name != "found_at"}
    if arguments := get_args(annotation):
        return [largest(arguments[0])] * 50 if Ellipsis in arguments else largest(arguments[0])
    return ("\U0001f600" * 999 + "\n") * 60 if annotation is str else 10**11


def test_any_change_fits_its_limit_and_says_where_its_diff_is_cut():
    change = ChangeDetail.model_validate(largest(ChangeDetail))

    assert LARGEST_CHANGE_BYTES / 2 < len(change.model_dump_json().encode()) <= LARGEST_CHANGE_BYTES
    assert change.diff.endswith(f"\n{DIFF_IS_CUT}")
    assert ChangeDetail.model_validate_json(change.model_dump_json()) == change
    assert TOKEN[:12] not in with_facts(change, title="x" * 180 + f" {TOKEN}").title


def test_a_diff_shows_hidden_characters_and_leaves_out_keys_and_binary_data():
    key = base64.b64encode(b"made up" * 7).decode()
    patch = (
        "diff --git a/logo b/logo\nGIT binary patch\nliteral 4\nLcmZQzU|;|M00aO5\n\n"
        f"diff --git a/a b/a\n@@ -1,2 +1 @@\n------BEGIN PRIVATE KEY-----\n-{key}\n+é \u202e\x1b[2J\n"
    )

    assert shown_diff(patch.encode()).splitlines() == [
        *("diff --git a/logo b/logo", "Binary file", "diff --git a/a b/a", "@@ -1,2 +1 @@"),
        *("------BEGIN PRIVATE KEY-----", " <redacted>", r"+é \u202e\x1b[2J"),
    ]
    assert shown_diff(b"+line\n" * 100_000).endswith(f"+line\n{DIFF_IS_CUT}")
