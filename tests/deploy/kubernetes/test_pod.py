import subprocess
import sys

import pytest

from tests.support.member import FINDS_NOTHING, gates
from touchstone.deploy.kubernetes import pod

# `python -P -m touchstone` then finds this command, while the pod's process keeps the real package.
START = f"import os, sys; from {pod.__name__} import main; os.environ['PYTHONPATH'] = sys.argv[1];"


@pytest.mark.parametrize(
    ("command", "ending", "expected"),
    [
        ("run-due", "sys.exit(0)", 0),
        ("run-due", "sys.exit(3)", 0),
        ("run-due", "sys.exit(1)", 1),
        ("run-due", "sys.exit(78)", 78),
        ("run-due", "os.kill(os.getpid(), 9)", 137),
        ("run", "sys.exit(3)", 3),
    ],
)
def test_only_a_blocked_wake_has_its_exit_code_changed(tmp_path, command, ending, expected):
    (tmp_path / "touchstone.py").write_text(f"import os, sys; {ending}")
    argv = [sys.executable, "-c", f"{START} sys.exit(main(sys.argv[2:]))", tmp_path, command]

    done = subprocess.run(argv, env={"TOUCHSTONE_STATE": str(tmp_path)}, capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (expected, "")


def test_every_wake_fails_while_a_loop_needs_a_person(make_member, touchstone):
    missing = {"path": ".", "validation": [{"argv": ["no-such-compiler"], "enabled": True}]}
    member = make_member(FINDS_NOTHING, target={"app": missing})
    env = {**touchstone.env, **member.environment(), "TOUCHSTONE_STATE": str(member.state)}

    def wake():
        argv = [sys.executable, "-m", "touchstone.backends.kubernetes_pod", "run-due"]
        return subprocess.run(argv, cwd=member.checkout, env=env, capture_output=True, text=True)

    for done in wake(), wake():
        assert done.returncode == 1
        assert "loop code needs a person (gate-unavailable)" in done.stderr
    member.configure(target={"app": gates("true")})("run", "code", expect=0)
    assert wake().returncode == 0
