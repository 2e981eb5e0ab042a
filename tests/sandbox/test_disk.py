"""`sandbox.max_disk_mib`, and the space that is kept for the runner."""

import os
import subprocess
import sys

import pytest

from tests.support.kernels import needs_landlock
from tests.support.member import FIX, gates, proposes
from touchstone.core.errors import TouchstoneError
from touchstone.ports.sandbox import Command, Role
from touchstone.sandbox.confinements import Landlock, ReadablePaths
from touchstone.sandbox.launcher import landlock
from touchstone.sandbox.sessions import ConfinedSandbox

LIMIT = {"max_disk_mib": 4}
# It would run until its timeout, and writes little enough to be harmless if nothing ends it.
WRITES = "head -c 9000000 /dev/urandom >{}; sleep 600"
BLOCK = "os.urandom(1 << 20)"
TOO_MUCH = {
    "many files": "for n in range(700): open(f'{n}', 'wb').write(os.urandom(9000))",
    "its home": f"open(os.environ['HOME'] + '/cache', 'wb').write({BLOCK} * 6)",
    "reserved space": "os.posix_fallocate(os.open('big', os.O_CREAT | os.O_RDWR), 0, 6 << 20)",
    "a deleted file": f"f = tempfile.TemporaryFile(); f.write({BLOCK} * 6); time.sleep(600)",
    "a detached child": f"os.fork() or (os.setsid(), open('log', 'wb').write({BLOCK} * 6)); time.sleep(600)",
}
LITTLE = {
    "a sparse file": "open('sparse', 'wb').truncate(1 << 30)",
    "hard links": f"open('a', 'wb').write({BLOCK}); [os.link('a', f'a{{n}}') for n in range(9)]",
    "a moved file": "os.renames('data', 'elsewhere/data')",
    "a link to a large folder": "os.symlink('/usr', 'usr')",
}


@pytest.fixture(params=["namespaces", "no namespaces"])
def run(request, tmp_path):
    """In a copy that is larger than the limit already."""
    confinement = Landlock(ReadablePaths([], [tmp_path]), landlock.abi(), request.param == "namespaces")
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo/data").write_bytes(os.urandom(5 << 20))

    def python(code):
        with ConfinedSandbox(confinement, tmp_path, LIMIT["max_disk_mib"]).session(
            tmp_path / "repo", Role.INSTALLER
        ) as session:
            return session.run(Command([sys.executable, "-Ic", f"import os, tempfile, time\n{code}"], 60))

    return python


@needs_landlock
@pytest.mark.parametrize("way", TOO_MUCH)
def test_an_installer_that_adds_too_much_is_ended_and_its_space_freed(run, tmp_path, way):
    with pytest.raises(TouchstoneError, match=r"an installer.* more than 4 MiB .* raise sandbox.max_disk_mib") as ended:
        run(TOO_MUCH[way])

    assert ended.value.code == "disk-limit"
    assert not list((tmp_path / "repo").iterdir())


@needs_landlock
def test_what_takes_no_new_space_does_not_count(run):
    assert run("\n".join(LITTLE.values())).ok


@pytest.mark.parametrize("who", ["the engine", "a gate"])
def test_the_limit_ends_the_run_and_nothing_is_published(arena, who):
    fill = WRITES.format("$TMPDIR/dump")
    member = arena(proposes(f"{FIX}; {fill}") if who == "the engine" else None, sandbox=LIMIT)

    said = member.configure(target={"app": gates(f"grep -q 'a - b' app.py || {{ {fill}; }}")})("run", "code").stdout

    assert "disk-limit" in said and who in said
    assert member.pushed_nothing()
    assert not list(member.state.glob("work/*/*"))


def test_a_deleted_file_counts_for_a_run(arena):
    member = arena(f"exec 3> dump; rm dump; {WRITES.format('&3')}", sandbox=LIMIT)

    assert "disk-limit" in member("run", "code").stdout


def test_the_limit_holds_with_the_sandbox_off(make_member):
    member = make_member(WRITES.format("dump"), sandbox={**LIMIT, "mode": "none"})

    member("run", "code", expect=1)

    assert member.last_run()[1] == "disk-limit"


@pytest.mark.parametrize(
    ("size", "fill"),
    [("size=5m", "yes > out; sleep 600"), ("nr_inodes=400", "seq 500 | xargs touch; sleep 600")],
    ids=["bytes", "inodes"],
)
def test_a_disk_smaller_than_the_limit_is_not_left_full(make_member, tmp_path, size, fill):
    disk = tmp_path / "small"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", size, "tmpfs", disk], capture_output=True, check=False).returncode:
        pytest.skip("needs the right to mount a file system")
    try:
        member = make_member(fill, state_dir=str(disk / "state"))
        member.state = disk / "state"

        assert "nearly full" in member("run", "code", expect=1).stdout
        assert member.last_run()[1] == "disk-limit"
        member.configure(proposes())("run", "code", expect=0)
        assert len(member.pull_requests()) == 1
    finally:
        subprocess.run(["umount", disk], check=True)
