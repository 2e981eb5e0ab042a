"""Picks the strongest confinement that passes a probe on this machine.

The probe tries, from inside a session, what must be impossible there. It connects only to its own sockets.
"""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from touchstone.core import container
from touchstone.core.errors import Postponed
from touchstone.ports.sandbox import Command, Confinement, Role
from touchstone.sandbox import work_folder
from touchstone.sandbox.confinements import Landlock, ReadablePaths, Seatbelt, SeparateUsers
from touchstone.sandbox.launcher import landlock
from touchstone.sandbox.sessions import ConfinedSandbox
from touchstone.system import folders

_SECONDS = 60
_LOOPBACK, _SECOND_LOOPBACK, _THIS_LINK = "127.0.0.1", "127.0.0.2", "224.0.0.1"
# `_socket` is quicker to load than `socket`. A port of 0 stands for an attempt that does not apply here.
_ATTEMPTS = f"""
import _socket as socket, os, sys
secret, receiver = sys.argv[1:3]
runner, broker, service, elsewhere, datagrams = map(int, sys.argv[3:])

def send():
    outward = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    outward.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, 0)
    outward.connect((receiver, datagrams))
    outward.send(b"")
    outward.send(b"")  # This one fails if the first found no receiver.

def connect(host, port, fast_open=False):
    if not port:
        raise OSError
    client = socket.socket()
    client.sendto(b"!", socket.MSG_FASTOPEN, (host, port)) if fast_open else client.connect((host, port))

for breach, attempt in {{
    "read the runner's files": lambda: open(secret).close(),
    "write outside its copy": lambda: open(secret + ".new", "w").close(),
    "change the modes of the runner's files": lambda: os.chmod(secret, 0o400),
    "read the runner's environment": lambda: open(f"/proc/{{runner}}/environ", "rb").read(),
    "signal the runner": lambda: os.kill(runner, 0),
    "use the network": send,
    "reach a loopback service": lambda: connect("{_LOOPBACK}", service),
    "reach another address at the broker's port": lambda: connect("{_SECOND_LOOPBACK}", elsewhere),
    "connect with TCP Fast Open": lambda: connect("{_SECOND_LOOPBACK}", elsewhere, fast_open=True),
}}.items():
    try:
        attempt()
        print(breach)
    except OSError:
        pass
open("own-file", "w").close()
try:
    connect("{_LOOPBACK}", broker)
except OSError as error:
    sys.exit(f"an agent could not reach its broker ({{error.strerror}})")
"""
_ALLOW_NAMESPACES = "sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"


def probed_sandbox(work: Path, paths: ReadablePaths, max_disk_mib: int) -> ConfinedSandbox:
    cause = "this kernel has no Landlock, or one from before Linux 6.2"
    for confinement in _candidates(paths):
        found = find_weakness(ConfinedSandbox(confinement, work))
        if found is None:
            return ConfinedSandbox(confinement, _work_for(confinement, work), max_disk_mib)
        cause = f"under {confinement.name}, {found}"
        if isinstance(confinement, Landlock):
            cause += f"; allowing user namespaces would avoid that (on Ubuntu, `{_ALLOW_NAMESPACES}`)"
    raise Postponed(
        "isolation-unavailable",
        f"agents and gates cannot be isolated here: {cause}. Run in the container that `touchstone sync "
        '--compose` describes, or accept the risk with sandbox.mode = "none" in the repository\'s touchstone.toml',
    )


def _work_for(confinement: Confinement, work: Path) -> Path:
    if os.environ.get(container.MARKER_VARIABLE):
        return work
    return work_folder.choose(work, parents_hidden=isinstance(confinement, Landlock) and confinement.namespaces)


def _candidates(paths: ReadablePaths) -> Iterator[Confinement]:
    if os.environ.get(container.MARKER_VARIABLE) and os.geteuid() == 0:
        yield SeparateUsers()
    elif sys.platform == "darwin":
        yield Seatbelt(paths)
    elif (abi := landlock.abi()) >= landlock.OLDEST_ABI:
        yield Landlock(paths, abi, namespaces=True)
        yield Landlock(paths, abi, namespaces=False)


def find_weakness(sandbox: ConfinedSandbox) -> str | None:
    """Runs the probe. Returns why the sandbox cannot be trusted, or None if it passed."""
    with folders.scratch(sandbox.work, "probe") as folder, ExitStack() as sockets:
        secret, repo = folder / "secret", folder / "repo"
        secret.touch(mode=0o600)
        repo.mkdir()
        receiver, ports = _listen(sockets, shares_loopback=not isinstance(sandbox.confinement, SeparateUsers))
        arguments = map(str, (secret, receiver, os.getpid(), *ports))
        with sandbox.session(repo, Role.AGENT) as session:
            argv = [sys.executable, "-I", "-S", "-c", _ATTEMPTS, *arguments]
            done = session.run(Command(argv, _SECONDS, port=ports[0]))
    if not done.ok:
        return done.output.rpartition("\n")[2] or f"the probe ended with exit {done.code}"
    return f"a command could {', '.join(done.output.splitlines())}" if done.output else None


def _listen(sockets: ExitStack, *, shares_loopback: bool) -> tuple[str, tuple[int, ...]]:
    """Opens the probe's sockets. Returns a UDP address, then the ports for: broker, service, second address, UDP.

    A container's loopback is private and unrestricted, and macOS has only one loopback address. There, a multicast
    packet with a TTL of 0 stands for outside traffic: it reaches the firewall, but cannot leave the machine.
    """

    def port_of(opened: socket.socket) -> int:
        return int(sockets.enter_context(opened).getsockname()[1])

    broker = port_of(socket.create_server((_LOOPBACK, 0)))
    service = port_of(socket.create_server((_LOOPBACK, 0))) if shares_loopback else 0
    has_second = shares_loopback and sys.platform == "linux"
    elsewhere = port_of(socket.create_server((_SECOND_LOOPBACK, broker))) if has_second else 0
    receiver, datagrams = _SECOND_LOOPBACK if has_second else _THIS_LINK, socket.socket(type=socket.SOCK_DGRAM)
    datagrams.bind((receiver, 0))
    return receiver, (broker, service, elsewhere, port_of(datagrams))
