import json

import pytest

from touchstone.app.services import make_engine
from touchstone.config.schema import EngineSettings
from touchstone.core.answers import NothingFound, Verdict
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.ports.engine import Record

FINDING = {
    "status": "proposed",
    "risk": "low",
    "title": "Stale text",
    "commit_subject": "Refresh the text " * 10,
    "summary": "Refreshed.",
    "rationale": "It was old.",
}


def engine(script="true", review=None, **more):
    review_argv = review and ["sh", "-c", review]
    return make_engine(EngineSettings(name="command", argv=["sh", "-c", script], review_argv=review_argv, **more))


def writes(text, file='"$TOUCHSTONE_RESULT"'):
    return f"printf '%s' '{text}' > {file}"


def test_the_prompt_arrives_on_stdin_in_the_working_copy_and_no_json_is_no_answer(session):
    prompt = "修" * 50_000
    assert engine("cat > prompt.txt").audit(prompt, session, Record()) is None
    assert (session.repo / "prompt.txt").read_text() == prompt


@pytest.mark.parametrize("file", ['"$TOUCHSTONE_RESULT"', ".audit-finding.json"])
def test_a_finding_is_read_even_with_a_bom_and_a_long_subject(session, file):
    finding = engine(writes("\ufeff" + json.dumps(FINDING), file)).audit("", session, Record())
    assert (finding.title, finding.commit_subject) == ("Stale text", FINDING["commit_subject"].strip())


def test_nothing_found_is_an_answer(session):
    answer = engine(writes('{"status": "none", "summary": "Clean."}')).audit("", session, Record())
    assert answer == NothingFound(status="none", summary="Clean.")


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (writes("all good"), "Invalid JSON"),
        (writes(json.dumps({**FINDING, "risk": "tiny"})), "risk: "),
        ('ln -s "$PWD/app.txt" "$TOUCHSTONE_RESULT"', "regular file"),
    ],
)
def test_a_malformed_answer_is_never_a_clean_audit(session, script, cause):
    with pytest.raises(TouchstoneError, match=cause) as caught:
        engine(script).audit("", session, Record())
    assert caught.value.code == "contract-inconclusive"


def test_a_non_zero_exit_fails_despite_a_finding_and_keeps_its_output(session):
    record = Record()
    with pytest.raises(TouchstoneError, match="exited with 4: caf") as caught:
        engine(writes(json.dumps(FINDING)) + r"; printf 'caf\351' >&2; exit 4").audit("", session, record)
    assert (caught.value.code, record.transcript) == ("engine-failed", "caf\ufffd")


def test_a_timeout_is_transient(session):
    with pytest.raises(Transient) as caught:
        engine("sleep 60", timeout_seconds=1).audit("", session, Record())
    assert caught.value.code == "engine-timeout"


def test_only_an_engine_with_a_reviewer_can_review(session):
    reviewer = engine(review=writes('{"verdict": "reject", "reason": "Wrong."}'))
    assert (engine().can_review, reviewer.can_review) == (False, True)
    assert reviewer.review("", session, Record()) == Verdict(verdict="reject", reason="Wrong.")


def test_a_silent_reviewer_has_not_approved(session):
    with pytest.raises(TouchstoneError, match="wrote no verdict"):
        engine(review="true").review("", session, Record())


@pytest.mark.parametrize("program", ["no-such-fixer", "/no/such/fixer"])
def test_a_missing_reviewer_is_named_before_anything_runs(program):
    with pytest.raises(TouchstoneError, match=program) as caught:
        make_engine(EngineSettings(name="command", argv=["true"], review_argv=[program]))
    assert caught.value.code == "engine-missing"


def test_files_named_by_absolute_path_are_made_readable_but_folders_are_not(session, tmp_path):
    script = tmp_path / "fix.sh"
    script.write_text("true")
    argv = ["/bin/sh", str(script), str(tmp_path), "/" + "x" * 5000]
    make_engine(EngineSettings(name="command", argv=argv)).audit("", session, Record())
    assert list(map(str, session.confinement.commands[0].readable)) == argv[:2]
