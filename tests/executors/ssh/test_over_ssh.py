import pytest

from tests.support.agents.scripted_model import ScriptedModel
from tests.support.forges.lfs import CONTENT, FILES, STORED
from tests.support.forges.sha256 import convert_to_sha256
from tests.support.git import add_submodule, git, make_checkout, write_files
from tests.support.member import (
    FINDING,
    FIX,
    gates,
    held,
    is_running,
    lingering_child,
    proposes,
    release,
    wait_until_held,
)
from tests.support.waiting import wait_until

KEY, TOKEN = "made-up-model-key", "made-up-forge-token"


def test_a_real_agent_on_the_host_ends_in_a_pull_request_and_only_its_key_travels(make_member, sshd):
    steps = [{"shell": FIX}, {"final": FINDING}, {"final": {"verdict": "approve", "reason": "It adds."}}]
    with ScriptedModel(steps, token=KEY) as model:
        member = make_member(
            files={"briefs/own.md": "Look for wrong signs."},
            loop={"code": {"brief": "briefs/own.md"}},
            target={"app": gates("grep -q 'a + b' app.py && pwd | grep -q 'far 100% state'")},
        )
        sshd.serve(member.use_model("claude", model), command=sshd.install_tapped(), env={"PLACE": "it's far"})
        member("run", "code", env={"GH_TOKEN": TOKEN, "GITEA_TOKEN": TOKEN}, expect=0)

    pull = member.only_pull_request()
    assert not pull.draft and "3,750 tokens" in pull.body
    assert member.changed_files(pull) == ["app.py"]
    assert "Look for wrong signs." in str(model.requests[0]["body"])
    assert member.audits() == 1 and "Make add() add" in member.transcript()
    commands, seen = ((sshd.folder / name).read_text() for name in ("commands", "seen"))
    assert "worker" in commands and KEY not in commands and TOKEN not in commands
    assert KEY in seen and "PLACE=it's far" in seen and TOKEN not in seen


def test_the_hosts_copies_have_tags_submodules_and_lfs_content(make_member, sshd, tmp_path):
    check = 'test "$(git describe --tags)" = v1 && test -f lib/helper.py && grep 3,4 data.csv'
    member = sshd.serve(make_member(proposes(f"{check} || exit 1; {FIX}"), files=FILES, target={"app": gates(check)}))
    library = make_checkout(tmp_path / "library", {"helper.py": ""})
    add_submodule(member.checkout, "lib", "../library.git", git(library, "rev-parse", "HEAD"))
    git(member.checkout, "push", "--quiet", "origin", "HEAD:refs/tags/v1")
    write_files(member.checkout / ".git", {STORED: CONTENT})

    member("run", "code", expect=0)

    assert member.changed_files(member.only_pull_request()) == ["app.py"]
    assert [len(list(sshd.state.glob(f"mirror.git/{place}/*"))) for place in ("modules", "lfs")] == [1, 1]


@pytest.mark.parametrize(
    ("spoil", "reason", "words"),
    [
        (lambda sshd: sshd.trust_another_key(), "ssh-host-key", "has changed"),
        (lambda sshd: sshd.known_hosts.unlink(), "ssh-host-key", "ssh-keyscan"),
        (lambda sshd: (sshd.folder / "authorized").unlink(), "ssh-denied", "identity_file"),
        (lambda sshd: sshd.identity.unlink(), "ssh-denied", "there is no key file"),
        (lambda sshd: sshd.install("exec /absent/touchstone"), "ssh-worker-missing", "execution.ssh.command"),
        (lambda sshd: sshd.install("echo touchstone-worker 0.0.0; cat"), "ssh-worker-version", "Touchstone 0.0.0"),
    ],
)
def test_a_host_that_is_not_as_it_should_be_is_sent_nothing(make_member, sshd, spoil, reason, words):
    member = sshd.serve(make_member(), command=sshd.install_tapped())
    spoil(sshd)

    assert words in member("run", "code", expect=1).output

    assert member.last_run() == ("failed", reason)
    assert not sshd.state.exists() and not (sshd.folder / "seen").exists()


def test_a_dropped_connection_ends_the_agent_and_is_retried(make_member, sshd):
    linger, marker = lingering_child()
    member = sshd.serve(make_member(f"{linger}\n{held(proposes())}"))
    with member.start("run-due", at="2030-01-01T03:00:00Z") as runner:
        wait_until_held(sshd)
        wait_until(lambda: is_running(marker))
        sshd.drop_connection()
        runner.communicate(timeout=120)

    assert member.last_run() == ("failed", "ssh-unavailable")
    assert member.query("SELECT phase, cost_usd FROM usage") == [("audit", None)]
    wait_until(lambda: not is_running(marker) and not any(sshd.state.glob("work/c*")))

    with member.start("run-due", at="2030-01-01T05:00:00Z") as runner:
        release(sshd)
        runner.communicate(timeout=300)
    assert member.only_pull_request().title == FINDING["title"]


def test_sigterm_ends_the_agent_and_its_call_is_still_recorded(make_member, sshd):
    linger, marker = lingering_child()
    member = sshd.serve(make_member(f"{linger}\n{held('')}"))
    with member.start("run", "code") as runner:
        wait_until(lambda: is_running(marker))
        runner.terminate()
        runner.communicate(timeout=120)

    assert member.last_run() == ("failed", "interrupted")
    assert member.audits() == 1
    wait_until(lambda: not is_running(marker))


def test_a_timeout_ends_what_runs_on_the_host(make_member, sshd):
    ended = sshd.folder / "ended"
    member = sshd.serve(make_member(), command=sshd.install(f"cat > /dev/null; touch {ended}"), timeout_seconds=1)

    member("run", "code", expect=1)

    assert member.last_run() == ("failed", "ssh-timeout")
    wait_until(ended.exists)


def test_a_failure_keeps_its_kind_its_code_and_its_transcript(make_member, sshd):
    member = sshd.serve(make_member(proposes(f"echo thinking; {FIX}"), target={"app": gates("false")}))

    member("run", "code", "--dry-run", expect=3)

    assert member.last_run() == ("blocked", "safety-gate")
    assert "thinking" in member.transcript()


def test_doctor_examines_the_host_and_validate_runs_nothing_here(make_member, sshd):
    member = sshd.serve(make_member())

    assert "is ready on ssh://" in member("doctor", expect=0).output
    assert "TOUCHSTONE_TARGET=local" in member("validate", expect=3).output


def test_a_host_that_looks_like_an_option_is_refused(make_member, sshd):
    member = sshd.serve(make_member(), host="-V")

    assert "never an option" in member("run", "code", expect=78).output


def test_an_approval_runs_its_gates_on_the_host(make_member, sshd):
    member = sshd.serve(make_member(proposes(risk="medium"), target={"app": gates("pwd | grep -q 'far 100% state'")}))
    member("run", "code", expect=0)
    assert member.only_pull_request().draft

    member("resume", member.status()["findings"][0]["id"], "approve", expect=0)

    assert not member.only_pull_request().draft


def test_the_hosts_mirror_mends_itself_and_takes_sha256(make_member, sshd):
    member = sshd.serve(make_member(proposes(f"{FIX}; mkdir -p tests/data; echo x > tests/data/a.log; touch run.log")))
    convert_to_sha256(member)
    member("run", "code", "--dry-run", expect=0)
    for file in sshd.state.glob("mirror.git/objects/??/*"):
        file.chmod(0o644)
        file.write_bytes(b"")

    member("run", "code", expect=0)

    assert member.changed_files(member.only_pull_request()) == ["app.py", "tests/data/a.log"]


def test_the_host_finds_a_lead_and_checks_its_fix(make_member, sshd):
    loop = {"code": {"source": {"kind": "ruff", "args": ["--select=F401"]}}}
    member = sshd.serve(make_member(proposes(": > unused.py"), files={"unused.py": "import os\n"}, loop=loop))

    member("run", "code", expect=0)

    pull = member.only_pull_request()
    assert not pull.draft and "F401 in unused.py" in pull.body and "no longer reports this" in pull.body
