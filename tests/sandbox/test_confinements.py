import os
import re
import select
import socket
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.sandbox.test_isolation import OWN_SERVER
from tests.support.agents.scripted_model import ScriptedModel
from tests.support.git import write_files
from tests.support.kernels import CREATE_RULESET, UNSHARE, needs_landlock, simulated
from tests.support.member import FINDING, FIX, gates, proposes
from touchstone.ports.sandbox import Command, Role
from touchstone.sandbox import toolchains
from touchstone.sandbox.confinements import Landlock, ReadablePaths, Seatbelt, Unconfined
from touchstone.sandbox.launcher import landlock, seccomp
from touchstone.sandbox.probe import find_weakness
from touchstone.sandbox.sessions import ConfinedSandbox

# The newest Landlock ABI that is used, and whether there are user namespaces.
KERNELS = {
    "namespaces": (99, True),
    "no namespaces": (99, False),
    "Linux 6.2": (landlock.OLDEST_ABI, True),
    "Linux 6.2, no namespaces": (landlock.OLDEST_ABI, False),
    "Linux 6.7, no namespaces": (landlock.NETWORK_ABI, False),
}
PRELUDE = """
import os
from socket import *
def fails(attempt):
    try:
        attempt()
    except OSError:
        return True
"""
APPROVAL = {"verdict": "approve", "reason": "The sum is now right."}
NETSTAT = """Active Internet connections (including servers)
Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)
tcp4       0      0  192.0.2.7.50123        192.0.2.9.443          ESTABLISHED
tcp4       0      0  127.0.0.1.5432         *.*                    LISTEN
tcp46      0      0  *.7890                 *.*                    LISTEN
tcp4       0      0  127.0.0.1.4000         *.*                    LISTEN
udp6       0      0  ::1.5353               *.*
"""


@pytest.fixture(params=KERNELS)
def run(request, tmp_path):
    abi, namespaces = KERNELS[request.param]
    sandbox = ConfinedSandbox(
        Landlock(ReadablePaths([], [tmp_path]), min(abi, landlock.abi()), namespaces), tmp_path / "work"
    )
    repo = sandbox.work / "repo"
    repo.mkdir(parents=True)

    def python(code, role=Role.AGENT, **options):
        with sandbox.session(repo, role) as session:
            return session.run(Command([sys.executable, "-Ic", f"{PRELUDE}\n{code}"], 60, **options))

    python.sandbox = sandbox
    return python


@needs_landlock
def test_the_probe_passes(run):
    assert find_weakness(run.sandbox) is None


def greet(server):
    with server.accept()[0] as client:
        client.sendall(b"hello")


@needs_landlock
def test_only_the_broker_can_be_reached_and_no_other_address_at_its_port(run):
    with socket.create_server(("127.0.0.1", 0)) as broker, socket.create_server(("127.0.0.1", 0)) as other:
        port = broker.getsockname()[1]
        with socket.create_server(("127.0.0.2", port)) as elsewhere:
            attempts = f"""
assert create_connection({broker.getsockname()}).recv(5) == b'hello'
for host, port in {other.getsockname()}, {elsewhere.getsockname()}:
    assert fails(lambda: socket().connect((host, port)))
    assert fails(lambda: socket(AF_INET6).connect(('::ffff:' + host, port)))
    assert fails(lambda: socket().sendto(b'!', MSG_FASTOPEN, (host, port)))
    assert fails(lambda: socket(AF_INET, SOCK_STREAM, IPPROTO_MPTCP).connect((host, port)))
    assert fails(lambda: create_connection((host, port), source_address=('127.0.0.1', 0)))
"""
            threading.Thread(target=greet, args=[broker], daemon=True).start()
            assert run(attempts, port=port).output == ""
            assert select.select([other, elsewhere], [], [], 0)[0] == []
        assert run(f"create_connection({other.getsockname()})", Role.ONLINE_GATE).ok


@needs_landlock
def test_a_gate_talks_to_servers_of_its_own(run):
    suite = """
import asyncio, http.server, threading, urllib.request
for host in '127.0.0.1', '127.0.1.1', '':
    server = http.server.HTTPServer((host, 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(urllib.request.urlopen(f'http://{host or "localhost"}:{server.server_port}').status)
async def greet():
    server = await asyncio.start_server(lambda _, writer: (writer.write(b'hi'), writer.close()), '127.0.0.1')
    address = server.sockets[0].getsockname()
    clients = await asyncio.gather(*(asyncio.open_connection(*address) for _ in range(50)))
    print({await reader.read() for reader, _ in clients})
    server.close()
    create_server(address).close()
asyncio.run(greet())
"""
    done = run(suite, Role.GATE)

    assert (done.code, done.stdout.decode().split()) == (0, ["200", "200", "200", "{b'hi'}"]), done.output


@needs_landlock
def test_a_server_is_open_to_no_interface_but_loopback(run):
    interfaces = """
server = create_server(('127.0.0.1', 0))
fails(lambda: server.setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b''))
print(server.getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16).decode().strip('\\0') or if_nameindex()[-1][1])
"""
    assert run(interfaces).output == "lo"


@needs_landlock
def test_modes_and_times_change_only_in_the_copy(run, tmp_path):
    write_files(tmp_path, {"key": "private", "work/other-copy/file": ""})
    outside = [tmp_path / "key", tmp_path / "work/other-copy/file"]
    before = [(path.stat().st_mode, path.stat().st_mtime) for path in (*outside, tmp_path)]
    changes = f"""
for number, path in enumerate({[*map(str, outside), str(tmp_path)]}):
    os.symlink(path, f'link{{number}}')
    for name in path, f'link{{number}}', os.path.relpath(path):
        assert fails(lambda: os.chmod(name, 0o777)) and fails(lambda: os.utime(name, (1, 1)))
fails(lambda: os.chmod('..', 0o777))
with open(os.environ['TMPDIR'] + '/own', 'w') as own:
    os.fchmod(own.fileno(), 0o600)
import shutil
shutil.move(own.name, 'own')
os.chmod('own', 0o751)
os.utime('own', (5, 7))
"""
    work_mode = run.sandbox.work.stat().st_mode

    assert run(changes).output == ""

    own = (run.sandbox.work / "repo/own").stat()
    assert (own.st_mode & 0o777, own.st_mtime, run.sandbox.work.stat().st_mode) == (0o751, 7, work_mode)
    assert before == [(path.stat().st_mode, path.stat().st_mtime) for path in (*outside, tmp_path)]


@needs_landlock
def test_a_command_signals_only_its_own_processes(run):
    signals = f"""
import subprocess
assert fails(lambda: os.kill({os.getpid()}, 0)) and fails(lambda: os.killpg({os.getpgrp()}, 0))
for end in os.kill, os.killpg:
    child = subprocess.Popen(['sleep', '60'], start_new_session=True)
    end(child.pid, 15)
    print(child.wait())
"""
    assert run(signals).output.split() == ["-15", "-15"]


@needs_landlock
@pytest.mark.parametrize("engine", ["claude", "codex"])
def test_on_an_old_kernel_without_namespaces_a_real_agent_reaches_only_its_broker(make_member, tmp_path, engine):
    with socket.create_server(("127.0.0.1", 0)) as outside:
        send = f'python3 -c "import socket; socket.create_connection({outside.getsockname()})"'
        steps = [{"shell": f"! {send} && {OWN_SERVER} && {FIX}"}, {"final": FINDING}, {"final": APPROVAL}]
        with ScriptedModel(steps, "made-up-model-key") as model:
            member = make_member(target={"app": gates(f"! {send} && {OWN_SERVER}")}).use_model(engine, model)

            member("run", "code", env=simulated(tmp_path, UNSHARE, abi=landlock.OLDEST_ABI), expect=0)

        assert member.changed_files(member.only_pull_request()) == ["app.py"]
        assert not select.select([outside], [], [], 0)[0]


@needs_landlock
def test_where_the_network_cannot_be_closed_the_run_is_refused_with_the_fix(make_member, tmp_path):
    env = simulated(tmp_path, UNSHARE, seccomp.numbers()["seccomp"])
    with ScriptedModel([], "made-up-model-key") as model:
        refusal = make_member().use_model("claude", model)("run", "code", env=env, expect=3).stdout

    assert "isolation-unavailable" in refusal
    assert "sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0" in refusal
    assert not model.requests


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
    shared, abstract = tmp_path / "d", f"\0{tmp_path}"
    shared.mkdir()
    with ExitStack() as stack:
        places = [str(tmp_path / "s"), str(shared / "s"), abstract]
        servers = [stack.enter_context(socket.create_server(place, family=socket.AF_UNIX)) for place in places]
        log = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        log.bind(str(shared / "log"))
        attempts = f"""
assert os.path.exists({places[1]!r})
os.symlink({places[1]!r}, 'link')
for place in *{places}, 'link', os.path.relpath({places[1]!r}):
    assert fails(lambda: socket(AF_UNIX).connect(place)), place
assert fails(lambda: socket(AF_UNIX, SOCK_DGRAM).sendto(b'!', {log.getsockname()!r}))
"""
        assert run(attempts, role, readable=[shared]).output == ""
        assert select.select([*servers, log], [], [], 0)[0] == []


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
    env = {**simulated(tmp_path, CREATE_RULESET), "ANTHROPIC_API_KEY": "made-up-key", "GITEA_TOKEN": "made-up-token"}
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
    found = find_weakness(ConfinedSandbox(Unconfined(), tmp_path))

    assert "read the runner's files, write outside its copy, change the modes" in found
    assert "signal the runner, use the network, reach a loopback service" in found


def test_the_seatbelt_profile_denies_by_default_and_takes_paths_only_as_parameters(tmp_path):
    seatbelt, repo = Seatbelt(ReadablePaths([], [tmp_path])), tmp_path / 'odd") (allow default'
    with ConfinedSandbox(seatbelt, tmp_path).session(repo, Role.GATE, writable=False) as session:
        _, _, profile, *parameters, _ = seatbelt.wrapper(session, Command(["true"], 1, port=4000), NETSTAT)

    values = dict(parameter.removeprefix("-D").split("=", 1) for parameter in parameters)
    assert "(deny default)" in profile
    assert profile.count("(") == profile.count(")")
    assert all(f'(param "{name}")' in profile for name in values)
    assert str(repo) in values.values()
    assert {Path(path) for name, path in values.items() if "WRITE" in name} == {session.home, session.tmp, session.out}
    assert "odd" not in profile
    assert '"*:*"' not in profile
    assert re.findall(r'deny network-outbound .*"localhost:(.+)"', profile) == ["5353", "5432", "7890"]
