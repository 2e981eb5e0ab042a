from datetime import UTC, datetime
from types import SimpleNamespace

from tests.support.git import write_files
from tests.support.member import FINDS_NOTHING
from touchstone.config.files import FolderFiles
from touchstone.config.loader import load_file
from touchstone.config.loop import Loop
from touchstone.config.phases.loader import DEFAULT_PIPELINE, load_pipeline
from touchstone.core.job import FollowUp
from touchstone.core.run_state import Admission, Analysis, CompetingPullRequest, Harness, Revision
from touchstone.executors.ssh.executor import SshExecutor
from touchstone.system.mirror import Mirror


def test_competing_pull_requests_a_revision_and_an_external_harness_reach_the_host(
    make_member, sshd, tmp_path, monkeypatch
):
    member = sshd.serve(make_member(f"cat - a; {FINDS_NOTHING}"))
    monkeypatch.setenv("PATH", member.env["PATH"])
    mirror, now = Mirror.create(tmp_path / "mirror.git"), datetime.now(UTC)
    base = mirror.commit(mirror.tree_with_files(None, {"a": b"first\n"}), None, "Start\n", now)
    rival = mirror.commit(mirror.tree_with_files(base, {"b": b"b\n"}), base, "Rival\n", now)
    rules = tmp_path / "rules"
    write_files(rules, {"AGENTS.md": "Be brief."})
    revision = Revision(
        follow_up=FollowUp(finding="f", loop="code", cause="conflict"),
        tree=mirror.tree_with_files(base, {"a": b"half revised\n"}),
        **dict.fromkeys(("branch", "head", "title", "description"), "x"),
        number=1,
        count=1,
        claimed_proof=False,
        risk="low",
        conflicts=(),
    )
    admission = Admission(
        base_branch="main",
        base=base,
        competing=(CompetingPullRequest(url="x", head=rival),),
        revision=revision,
        graph=load_pipeline(FolderFiles(tmp_path), DEFAULT_PIPELINE),
        harness=Harness(entrypoint=str(rules / "AGENTS.md"), folder=str(rules), revision="1" * 40),
    )
    loop, records = Loop("code", load_file(member.checkout / "touchstone.toml"), None), {}
    budget = SimpleNamespace(engine_settings=lambda: loop.engine, reserve=lambda *_: None, settle=records.__setitem__)
    executor = SshExecutor(loop, loop.config.settings.execution.ssh, mirror, budget)

    assert executor.step(admission, Analysis(base=base), []).ending.reason == "nothing-found"

    (entrypoint,) = sshd.state.glob("harness-snapshots/*/AGENTS.md")
    assert entrypoint.read_text() == "Be brief."
    assert str(entrypoint) in records["audit"].transcript and "half revised" in records["audit"].transcript
    assert Mirror(sshd.state / "mirror.git").resolve(rival) == rival
