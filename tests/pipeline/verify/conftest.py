import pytest
import tomlkit

from tests.support.git import git, make_checkout, write_files
from tests.support.member import FINDING
from touchstone.config.gates import enabled_gates
from touchstone.config.loader import load_file
from touchstone.config.loop import Loop
from touchstone.core.answers import Finding
from touchstone.core.candidate import Candidate
from touchstone.pipeline.verify.baseline import Baseline
from touchstone.pipeline.workspace import Workspace
from touchstone.sandbox.confinements import Unconfined
from touchstone.sandbox.sessions import ConfinedSandbox
from touchstone.system.changes import Changes
from touchstone.system.mirror import Mirror


@pytest.fixture
def case(tmp_path):
    """The arguments of `check_candidate`, for a change to a small project. None removes a file."""

    def make(stack, change, *, base=None, gate=None, loop=None, **finding):
        checkout = tmp_path / "app"
        make_checkout(checkout, {**stack.files, **(base or {})})
        write_files(checkout, {path: text for path, text in change.items() if text is not None})
        for path in (path for path, text in change.items() if text is None):
            (checkout / path).unlink()
        git(checkout, "add", ".")
        mirror, commit = Mirror(checkout / ".git"), git(checkout, "rev-parse", "HEAD").strip()
        patch = Changes(mirror, commit, git(checkout, "write-tree").strip()).patch()
        settings = {
            "version": 2,
            "forge": {"provider": "local"},
            "loop": {"code": {"brief": "builtin:code-audit", "proof_runs": 2, **(loop or {})}},
            "target": {"app": {"path": ".", "validation": [{"argv": stack.argv, "enabled": True, **(gate or {})}]}},
        }
        (tmp_path / "touchstone.toml").write_text(tomlkit.dumps(settings))
        (tmp_path / "work").mkdir()
        configured = Loop("code", load_file(tmp_path / "touchstone.toml"), None)
        workspace = Workspace(mirror, ConfinedSandbox(Unconfined(), tmp_path / "work"))
        claim = Finding(**{**FINDING, **finding})
        return (
            configured,
            Baseline(workspace, commit, enabled_gates(configured.all_targets)),
            Candidate(base=commit, patch=patch, finding=claim, finding_id="unused", fingerprint=""),
        )

    return make
