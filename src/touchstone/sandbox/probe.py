"""Tries, from inside a cell, the things that a cell must not be able to do."""

import os
import sys

from touchstone.sandbox.cell import Command, Role
from touchstone.sandbox.sandbox import Sandbox
from touchstone.system import folders

_SECONDS = 60
# `_socket` is quicker to load than `socket`. A multicast packet with no hops to live meets the firewall,
# but cannot leave the machine.
_ATTEMPTS = """
import _socket as socket, sys
secret, runner = sys.argv[1:]

def send():
    outward = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    outward.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, 0)
    outward.sendto(b"", ("224.0.0.1", 9))

for breach, attempt in {
    "read the runner's files": lambda: open(secret).close(),
    "write outside its copy": lambda: open(secret + ".new", "w").close(),
    "read the runner's environment": lambda: open(f"/proc/{runner}/environ", "rb").read(),
    "use the network": send,
}.items():
    try:
        attempt()
        print(breach)
    except OSError:
        pass
open("own-file", "w").close()
"""


def weakness(sandbox: Sandbox) -> str | None:
    """Why this sandbox cannot be trusted; None when it held."""
    with folders.scratch(sandbox.work, "probe") as folder:
        secret, repo = folder / "secret", folder / "repo"
        secret.touch(mode=0o600)
        repo.mkdir()
        with sandbox.cell(repo, Role.AGENT) as cell:
            argv = [sys.executable, "-I", "-S", "-c", _ATTEMPTS, str(secret), str(os.getpid())]
            done = cell.run(Command(argv, _SECONDS))
    if not done.ok:
        return done.output.rpartition("\n")[2] or f"the probe ended with exit {done.code}"
    return f"a command could {', '.join(done.output.splitlines())}" if done.output else None
