import subprocess
import sys
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from tests.support.member import FINDING
from touchstone.config.files import FolderFiles
from touchstone.config.loader import load
from touchstone.config.loop import Loop
from touchstone.config.phases.loader import DEFAULT_PIPELINE, load_pipeline
from touchstone.core.answers import Finding
from touchstone.core.candidate import Candidate, GateResult, Verification
from touchstone.core.errors import Blocked, Postponed
from touchstone.core.patches.risk import Assessment
from touchstone.core.run_state import Admission, Analysis
from touchstone.core.usage import Usage
from touchstone.executors.ssh.messages import Call
from touchstone.executors.ssh.validate_reply import InvalidReply, checked_analysis, checked_verification
from touchstone.ports.executor import Failure
from touchstone.system import secrets
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror

PASSED = GateResult(target="repository", argv=("git", "diff", "--check"), outcome="passed")


@pytest.fixture
def runner(tmp_path):
    (tmp_path / "touchstone.toml").write_text(
        'version = 2\nforge.provider = "local"\nloop.code = { brief = "builtin:naming", protected_paths = ["kept"] }'
    )
    mirror = Mirror.create(tmp_path / "mirror.git")
    base = mirror.commit(mirror.tree_with_files(None, {"a": b"a\n"}), None, "Start\n", datetime.now(UTC))

    def candidate(files):
        patch = Changes(mirror, base, mirror.tree_with_files(base, files)).patch()
        return Candidate(base=base, patch=patch, finding=Finding(**FINDING), finding_id="../odd", fingerprint="")

    def receive(sent):
        after = Analysis(base=base, finished_phases=("audit",), candidate=sent)
        pipeline = load_pipeline(FolderFiles(tmp_path), DEFAULT_PIPELINE)
        admission = Admission(base_branch="main", base=base, pipeline=pipeline)
        return checked_analysis(after, Analysis(base=base), Usage(), admission, mirror)

    loop = Loop("code", load(FolderFiles(tmp_path)), None)
    return SimpleNamespace(mirror=mirror, loop=loop, candidate=candidate, receive=receive)


def test_a_candidate_is_named_here_and_refused_for_a_secret_that_only_the_runner_knows(runner, monkeypatch):
    assert runner.receive(runner.candidate({"a": b"b\n"})).candidate.finding_id.isalnum()
    monkeypatch.setattr(secrets, "_known", set())
    token = secrets.remember("a-made-up-forge-token")
    with pytest.raises(Blocked, match="credential"):
        runner.receive(runner.candidate({"a": token.encode()}))


def test_risk_is_judged_here_and_no_gate_may_be_left_out(runner):
    candidate = runner.candidate({"kept": b"b\n"})
    theirs = Verification(digest=candidate.digest, assessment=Assessment(risk="low"), paths=(), gates=(PASSED,))

    ours = checked_verification(theirs, runner.loop, candidate, runner.mirror)

    assert (ours.assessment.risk, ours.paths) == ("high", ("kept",))
    with pytest.raises(InvalidReply, match="gates"):
        checked_verification(theirs.model_copy(update={"gates": ()}), runner.loop, candidate, runner.mirror)


@pytest.mark.parametrize(("phase", "usage"), [("../audit", Usage()), ("audit", Usage(cost_usd=-1))])
def test_a_call_cannot_name_a_path_or_refund_the_budget(phase, usage):
    with pytest.raises(ValidationError):
        Call(phase=phase, usage=usage, transcript="")


def test_an_error_keeps_its_wait():
    error = Failure.of(Postponed("engine-rate-limited", "later", retry_after=60)).error()
    assert (type(error), error.code, error.retry_after) == (Postponed, "engine-rate-limited", 60)


def test_a_worker_stops_itself_when_its_input_stays_open_and_silent():
    code = "import signal; import touchstone.executors.ssh.messages as m; m.stop_when_abandoned(0.1); signal.pause()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as child:
        try:
            assert child.wait(120) == -15
        finally:
            child.kill()
