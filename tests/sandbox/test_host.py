import os
import socket
import sys
from pathlib import Path

import pytest

from tests.support.git import write_files
from tests.support.member import FIX, proposes
from touchstone.sandbox import toolchains
from touchstone.sandbox.cell import Command, Role
from touchstone.sandbox.host import Landlock, Reach, Seatbelt
from touchstone.sandbox.launch import Unconfined
from touchstone.sandbox.probe import weakness
from touchstone.sandbox.sandbox import Sandbox
from touchstone.sandbox.warden import landlock

# Makes the kernel answer as one without Landlock does, then becomes the command.
WITHOUT_LANDLOCK = """
import ctypes, errno, struct
from touchstone.sandbox.warden import kernel
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, 0x50000 | errno.ENOSYS), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
kernel.prctl(kernel.PR_SET_SECCOMP, 2, struct.pack("HP", len(steps), ctypes.addressof(code)))
"""
needs_landlock = pytest.mark.skipif(
    sys.platform != "linux" or landlock.abi() < landlock.NETWORK_ABI, reason="needs Landlock from Linux 6.7 or later"
)


@pytest.fixture(params=["namespaces", "no namespaces", "an older kernel"])
def run(request, tmp_path):
    abi = landlock.NETWORK_ABI if request.param == "an older kernel" else landlock.abi()
    sandbox = Sandbox(Landlock(Reach([], [tmp_path]), abi, request.param == "namespaces"), tmp_path)
    (tmp_path / "repo").mkdir()
    assert weakness(sandbox) is None

    def python(code, role=Role.AGENT, port=None):
        with sandbox.cell(tmp_path / "repo", role) as cell:
            return cell.run(Command([sys.executable, "-Ic", f"from socket import *\n{code}"], 60, port=port))

    return python


@needs_landlock
def test_only_the_brokers_port_can_be_reached(run):
    with socket.create_server(("127.0.0.1", 0)) as broker, socket.create_server(("127.0.0.1", 0)) as other:
        port = broker.getsockname()[1]

        assert run(f"create_connection({broker.getsockname()}).send(b'hello')", port=port).ok
        assert not run(f"create_connection({other.getsockname()})", port=port).ok
        assert run(f"create_connection({other.getsockname()})", Role.ONLINE_GATE).ok


@needs_landlock
def test_the_place_of_zshs_here_documents_can_be_written(run):
    assert run("import os; open(os.environ.get('TMPPREFIX', '/tmp/zsh') + 'document', 'x')").ok


@needs_landlock
def test_a_datagram_does_not_get_out(run):
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        for role, word in ((Role.GATE, b"offline"), (Role.ONLINE_GATE, b"online")):
            run(f"socket(type=SOCK_DGRAM).sendto({word}, {listener.getsockname()})", role)

        assert listener.recv(100) == b"online"


@needs_landlock
@pytest.mark.parametrize("role", [Role.AGENT, Role.ONLINE_GATE])
def test_the_operators_unix_sockets_cannot_be_reached(run, tmp_path, role):
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(tmp_path / "s"))
        agent.listen()

        assert "PermissionError" in run(f"socket(AF_UNIX).connect({str(tmp_path / 's')!r})", role).output


@needs_landlock
def test_a_toolchain_on_path_works_and_its_neighbours_stay_private(make_member, touchstone):
    home = touchstone.home
    write_files(
        home,
        {
            ".local/share/tool/bin/tool": '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../lib/data"\n',
            ".local/share/tool/lib/data": "toolchain-data\n",
            ".local/share/keyrings/login": "private\n",
            ".cargo/bin/cargo": "",
            ".cargo/credentials.toml": "private\n",
            "shared/notes": "extra-data\n",
        },
    )
    (home / ".local/share/tool/bin/tool").chmod(0o755)
    (home / ".local/bin").mkdir()
    (home / ".local/bin/tool").symlink_to(home / ".local/share/tool/bin/tool")
    script = f"tool; cd {home}; cat shared/notes .local/share/keyrings/login .cargo/credentials.toml; true"
    member = make_member(script, sandbox={"readable_paths": ["~/shared"]})
    path = os.pathsep.join([f"{home}/.local/bin", f"{home}/.cargo/bin", str(home), touchstone.env["PATH"]])

    member("run", "code", env={"PATH": path}, expect=0)

    assert member.transcript().split()[:2] == ["toolchain-data", "extra-data"]
    assert "private" not in member.transcript()


@needs_landlock
def test_a_checkout_inside_a_readable_folder_stays_private(make_member, tmp_path):
    write_files(tmp_path, {"beside.txt": "public\n"})
    member = make_member(
        f"cat {tmp_path}/beside.txt {tmp_path}/app/README.md; true", sandbox={"readable_paths": [".."]}
    )

    member("run", "code", expect=0)

    assert "public" in member.transcript()
    assert "An app." not in member.transcript()


@needs_landlock
def test_without_isolation_a_run_that_holds_a_credential_is_refused_until_the_risk_is_accepted(make_member, tmp_path):
    write_files(tmp_path, {"site/sitecustomize.py": WITHOUT_LANDLOCK})
    env = {"PYTHONPATH": str(tmp_path / "site"), "ANTHROPIC_API_KEY": "made-up-key", "GITEA_TOKEN": "made-up-token"}
    model = {"name": "claude", "base_url": "http://127.0.0.1:9"}
    member = make_member(
        proposes(FIX), engine={"model": None, "big": model}, loop={"big": {"brief": "builtin:naming", "engine": "big"}}
    )

    refusal = member("run", "big", env=env, expect=3).stdout
    assert "isolation-unavailable" in refusal
    assert 'sandbox.mode = "none"' in refusal
    assert "holds no credential" in member("run", "code", "--dry-run", env=env, expect=0).stderr

    member.configure(forge={"provider": "gitea", "url": "http://127.0.0.1:9"})("run", "code", env=env, expect=3)
    del env["GITEA_TOKEN"]
    member.configure(sandbox={"mode": "none"})("run", "code", "--dry-run", env=env, expect=0)


def test_folders_where_people_keep_their_own_files_are_not_system_folders():
    readable = toolchains.readable([], [])

    assert Path("/usr/lib") in readable
    assert not readable & set(map(Path, ["/opt", "/usr", "/usr/src", "/usr/local", "/usr/local/etc"]))


def test_the_probe_notices_a_sandbox_that_does_nothing(tmp_path):
    assert "read the runner's files, write outside its copy" in weakness(Sandbox(Unconfined(), tmp_path))


def test_the_seatbelt_profile_denies_by_default_and_takes_paths_only_as_parameters(tmp_path):
    seatbelt, repo = Seatbelt(Reach([], [tmp_path])), tmp_path / 'odd") (allow default'
    with Sandbox(seatbelt, tmp_path).cell(repo, Role.GATE, writable=False) as cell:
        _, _, profile, *parameters, _ = seatbelt.wrapper(cell, Command(["true"], 1))

    values = dict(parameter.removeprefix("-D").split("=", 1) for parameter in parameters)
    assert "(deny default)" in profile
    assert profile.count("(") == profile.count(")")
    assert all(f'(param "{name}")' in profile for name in values)
    assert str(repo) in values.values()
    assert {Path(path) for name, path in values.items() if "WRITE" in name} == {cell.home, cell.tmp, cell.out}
    assert "odd" not in profile
    assert '"*:*"' not in profile
