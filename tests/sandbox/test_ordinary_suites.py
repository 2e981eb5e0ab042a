"""What ordinary test suites need works in every kind of sandbox on a Linux host."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.sandbox.test_confinements import PRELUDE
from tests.support.git import write_files
from tests.support.kernels import UNSHARE, needs_landlock, simulated
from tests.support.member import gates
from touchstone.ports.sandbox import Command, Role
from touchstone.sandbox import toolchains, without_tmp, work_folder
from touchstone.sandbox.confinements import Landlock, ReadablePaths, Unconfined
from touchstone.sandbox.launcher import landlock
from touchstone.sandbox.sessions import ConfinedSandbox

pytestmark = needs_landlock
KERNELS = {
    "namespaces": (99, True),
    "no namespaces": (99, False),
    "Linux 6.8": (landlock.NETWORK_ABI, True),
    "Linux 6.8, no namespaces": (landlock.NETWORK_ABI, False),
}
older_kernels = pytest.mark.parametrize("run", ["Linux 6.8", "Linux 6.8, no namespaces"], indirect=True)
PIDFD_GETFD = 438
SETTINGS = (
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".cargo/config.toml", "package.json", "pyproject.toml", "Cargo.toml"),
    *("node_modules/left/index.js", ".editorconfig", "go.work", "tsconfig.json", "conftest.py", ".git/HEAD"),
)
PYTHON = """
import multiprocessing, pty, pwd, getpass, subprocess, tempfile
from multiprocessing import shared_memory
if __name__ == '__main__':
    with multiprocessing.get_context('forkserver').Pool(1) as pool:
        assert pool.map(abs, [-2]) == [2]
    made = shared_memory.SharedMemory(create=True, size=1)
    made.buf[0] = 7
    assert (again := shared_memory.SharedMemory(made.name)).buf[0] == 7
    made.unlink()
    child, terminal = pty.fork()
    if not child:
        os.execvp('sh', ['sh', '-c', 'echo hello > /dev/tty'])
    assert os.read(terminal, 5) == b'hello'
    assert getpass.getuser() == os.environ['USER'] == pwd.getpwuid(os.getuid()).pw_name
    assert gethostbyname(gethostname()) and os.umask(0) == 0o022 and 'NO_COLOR' not in os.environ
    subprocess.run('git init -q && git commit -qm First --allow-empty', shell=True, check=True)
"""
UNIX_SERVERS = """
for place in [os.environ['TMPDIR'] + '/own', 'relative', *ABSTRACT]:
    with create_server(place, family=AF_UNIX) as server, socket(AF_UNIX) as client:
        client.connect(place)
        client.send(b'hi')
        assert server.accept()[0].recv(2) == b'hi'
    os.path.exists(place) and os.unlink(place)
"""
SERVERS = """
import http from "node:http";
const hosts: [string | undefined, string][] = [
  [undefined, "127.0.0.1"], [undefined, "localhost"], ["localhost", "localhost"], ["0.0.0.0", "127.0.0.1"], IPV6
];
for (const [own, host] of hosts) {
  const server = http.createServer((_, answer) => answer.end("served"));
  await new Promise((done) => server.listen(0, own, done));
  console.log(await (await fetch(`http://${host}:${server.address().port}`)).text());
  server.close();
}
"""
JAVA = """
import java.nio.file.*;
class Main {
    public static void main(String[] arguments) throws Exception {
        Files.createTempFile("made", null);
        Files.createDirectory(Path.of(System.getProperty("user.home"), ".m2"));
    }
}
"""


@pytest.fixture(params=KERNELS)
def run(request, tmp_path):
    """Runs a gate whose state folder has its usual place, in a home full of settings that no tool can parse."""
    abi, namespaces = KERNELS[request.param]
    write_files(tmp_path, dict.fromkeys(SETTINGS, '["private\n'))
    usual = tmp_path / ".local/state/touchstone/work"
    usual.mkdir(parents=True)
    work = work_folder.choose(usual, parents_hidden=namespaces)
    sandbox = ConfinedSandbox(Landlock(ReadablePaths([], [tmp_path]), min(abi, landlock.abi()), namespaces), work)
    repo = work / "copy-in-use/repo"
    repo.mkdir(parents=True)

    def gate(*argv, files=None, role=Role.GATE):
        write_files(repo, files or {})
        with sandbox.session(repo, role) as session:
            done = session.run(Command(argv, 120))
        assert done.ok, done.output
        return done.stdout.decode()

    gate.python = lambda code, **options: gate(sys.executable, "t.py", files={"t.py": PRELUDE + code}, **options)
    yield gate
    shutil.rmtree(repo.parent)


def test_processes_shared_memory_terminals_names_and_git_work(run):
    before = os.umask(0o077)
    try:
        run.python(PYTHON)
    finally:
        os.umask(before)


@pytest.mark.parametrize("role", [Role.GATE, Role.ONLINE_GATE])
def test_a_gate_talks_to_its_own_unix_sockets(run, role):
    run.python(f"ABSTRACT = ['\\0own-{os.getpid()}']{UNIX_SERVERS}", role=role)


def test_they_work_in_a_pod_which_may_not_copy_descriptors(make_member, tmp_path):
    member = make_member(files={"t.py": f"{PRELUDE}ABSTRACT = []{UNIX_SERVERS}"}, target={"app": gates("python3 t.py")})

    member("validate", env=simulated(tmp_path, UNSHARE, PIDFD_GETFD, abi=landlock.NETWORK_ABI), expect=0)


def test_the_users_shared_memory_and_terminals_stay_closed(run, tmp_path):
    memory, (master, terminal) = Path("/dev/shm", f"touchstone-test-{os.getpid()}"), os.openpty()
    memory.touch()
    try:
        run.python(f"""
for path in {str(memory)!r}, {os.ttyname(terminal)!r}, '/dev/tty', '/dev/shm/../..' + {str(tmp_path / ".npmrc")!r}:
    assert fails(lambda: os.open(path, os.O_RDWR | os.O_NOCTTY | os.O_NOFOLLOW)), path
assert fails(lambda: os.unlink({str(memory)!r}))
""")
    finally:
        memory.unlink()
        os.close(master)
        os.close(terminal)


@older_kernels
def test_tsx_runs_servers_on_every_loopback_address(run):
    has_ipv6 = Path("/proc/net/if_inet6").exists()
    script = SERVERS.replace("IPV6", '["::1", "[::1]"], [undefined, "[::1]"]' if has_ipv6 else "")

    assert run("tsx", "t.mts", files={"t.mts": script}).split() == ["served"] * (6 if has_ipv6 else 4)


@older_kernels
def test_yarn_and_cargo_find_no_settings_above_the_copy(run):
    files = {
        "package.json": '{"license": "MIT", "scripts": {"test": "echo tested"}}',
        "Cargo.toml": '[package]\nname = "tiny"\nversion = "0.1.0"\nedition = "2021"\n',
        "src/lib.rs": "",
    }

    assert "tested" in run("sh", "-c", "yarn test && cargo check --offline", files=files)


@pytest.mark.parametrize(
    ("text", "shared"),
    [("prefix=/usr\n", True), ("//npm.test/:_authToken=made-up\n", False), ("registry=https://a:b@npm.test", False)],
)
def test_the_settings_beside_node_are_shared_only_without_a_credential(tmp_path, text, shared):
    write_files(tmp_path, {"bin/node": "", "etc/npmrc": text})
    (tmp_path / "bin/node").chmod(0o755)

    assert toolchains.node_settings(f"{tmp_path}/bin") == [str(tmp_path / "etc/npmrc")] * shared


@older_kernels
def test_java_has_a_temporary_folder_and_a_home(run):
    run("java", "-XX:TieredStopAtLevel=1", "Main.java", files={"Main.java": JAVA})


def test_a_gates_own_variables_win_over_those_that_stand_in_for_tmp(tmp_path):
    for program in ("java", "dotnet"):
        (tmp_path / program).touch(0o755)
    env = {"PATH": str(tmp_path), "JAVA_TOOL_OPTIONS": "-Duser.home=/own", "DOTNET_PROCESSOR_COUNT": "4"}
    with ConfinedSandbox(Unconfined(), tmp_path).session(tmp_path, Role.GATE) as session:
        added = without_tmp.variables(session, env)

        assert added.keys() == {"JAVA_TOOL_OPTIONS", "UseSharedCompilation"}
        assert added["JAVA_TOOL_OPTIONS"].endswith(" -Duser.home=/own")
        assert without_tmp.variables(session, {"PATH": "/nowhere"}) == {}


@pytest.mark.parametrize("run", ["namespaces"], indirect=True)
def test_with_namespaces_a_gate_is_not_root_has_its_own_tmp_and_links_files_from_its_home(run, tmp_path):
    run.python(f"""
assert os.getuid() and os.listdir('/tmp') == [] and os.listdir('../..')
open('/tmp/{tmp_path.name}', 'w').close()
os.link(os.environ['HOME'] + '/.gitconfig', 'linked')
assert fails(lambda: open('../beside', 'w'))
""")

    assert not Path("/tmp", tmp_path.name).exists()


@pytest.mark.parametrize("missing", [(), (UNSHARE,)], ids=["namespaces", "no namespaces"])
def test_nothing_above_the_state_folder_shows_from_a_gate(make_member, tmp_path, missing):
    write_files(tmp_path, dict.fromkeys(SETTINGS, "private\n"))
    look = f"for name in {' '.join(SETTINGS)}; do test ! -e $name || exit 1; done"
    script = f'! cat {tmp_path}/.npmrc && while cd .. && [ "$PWD" != /tmp -a "$PWD" != /var/tmp ]; do {look}; done'
    member = make_member(target={"app": gates(script)})

    member("validate", env=simulated(tmp_path, *missing), expect=0)


@pytest.mark.parametrize("namespaces", [True, False])
def test_a_system_program_may_be_a_link_into_a_tool_cache(tmp_path, monkeypatch, namespaces):
    tool = '#!/bin/sh\ncd "$(dirname "$(readlink -f "$0")")/.."; cat pkg/tool/data ../../secret 2>/dev/null\n'
    write_files(tmp_path, {"cache/go/1.0/bin/tool": tool, "cache/go/1.0/pkg/tool/data": "data", "cache/secret": "!"})
    (tmp_path / "cache/go/1.0/bin/tool").chmod(0o755)
    for folder in ("usr/bin", "alternatives", "work/repo"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "alternatives/tool").symlink_to("../cache/go/1.0/bin/tool")
    (tmp_path / "usr/bin/tool").symlink_to(tmp_path / "alternatives/tool")
    monkeypatch.setattr(toolchains, "_SYSTEM_PROGRAMS", {*toolchains._SYSTEM_PROGRAMS, tmp_path / "usr/bin"})
    monkeypatch.setenv("PATH", f"{tmp_path}/usr/bin:/usr/bin:/bin")
    sandbox = ConfinedSandbox(Landlock(ReadablePaths([], []), landlock.abi(), namespaces), tmp_path / "work")

    with sandbox.session(tmp_path / "work/repo", Role.GATE) as session:
        assert session.run(Command(["tool"], 60)).output == "data"


@pytest.mark.parametrize("run", ["namespaces"], indirect=True)
def test_addresses_that_never_answer_lead_into_the_loopback_device(run):
    rows = [row.split()[:2] for row in run("cat", "/proc/net/route").splitlines()[1:]]

    assert ["lo", "00FFFF0A"] in rows and {device for device, _ in rows} == {"lo"}


@pytest.mark.parametrize("namespaces", [True, False])
@pytest.mark.parametrize("link", ["env/bin/tool", "env/etc/npmrc"])
def test_a_link_that_an_install_left_beside_a_program_opens_nothing(tmp_path, namespaces, link):
    repo, private = tmp_path / "work/repo", tmp_path / "home/script"
    write_files(tmp_path, {"home/script": "private\n", "work/repo/env/bin/node": f"#!/bin/sh\ncat {private}\n"})
    for file in (private, repo / "env/bin/node"):
        file.chmod(0o755)
    (repo / link).parent.mkdir(exist_ok=True)
    (repo / link).symlink_to(private)
    sandbox = ConfinedSandbox(Landlock(ReadablePaths([], []), landlock.abi(), namespaces), repo.parent)

    with sandbox.session(repo, Role.GATE) as session:
        done = session.run(Command([str(repo / "env/bin/node")], 60, env={"PATH": f"{repo}/env/bin:{os.defpath}"}))

    assert done.stdout == b"" and b"cat: " in done.stderr
