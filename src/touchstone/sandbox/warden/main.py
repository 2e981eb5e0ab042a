"""The warden's life: start the command confined, wait, then end every process that is left."""

from __future__ import annotations

import _thread
import contextlib
import marshal
import os
import signal
import sys

from touchstone.core.lazy import LazyModule
from touchstone.sandbox.warden import NOT_CONFINED, NOT_STARTED, kernel, landlock, namespaces, seccomp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import NoReturn

    from touchstone.sandbox.warden import relay
    from touchstone.sandbox.warden.order import LandlockRules, Order
else:
    relay = LazyModule("touchstone.sandbox.warden.relay")

_LINUX = sys.platform == "linux"


def main() -> NoReturn:
    """Takes two descriptors: the order, and a pipe that closes when the runner dies."""
    order_handle, lifeline = map(int, sys.argv[1:])
    with os.fdopen(order_handle, "rb") as file:
        order: Order = marshal.loads(file.read())
    os.set_inheritable(lifeline, False)
    if _LINUX:
        kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    port = _relay_for(order["landlock"])
    command = os.fork()
    if command == 0:
        _become_command(order, port)
    _thread.start_new_thread(_stop_with_runner, (lifeline,))
    if port:
        port.start()
    signal.signal(signal.SIGTERM, lambda *_: _finish(command, 128 + signal.SIGTERM))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
    while True:
        ended, status = os.wait()
        if ended == command:
            code = os.waitstatus_to_exitcode(status)
            _finish(command, code if code >= 0 else 128 - code)


def _become_command(order: Order, port: relay.Relay | None) -> NoReturn:
    code, action = NOT_CONFINED, "confine"
    try:
        os.setsid()
        _confine(order, port)
        code, action = NOT_STARTED, "start"
        signal.pthread_sigmask(signal.SIG_SETMASK, set())
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.chdir(order["cwd"])
        os.execvpe(order["argv"][0], order["argv"], order["env"])
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        print(f"cannot {action} {order['argv'][0]}: {reason}", file=sys.stderr, flush=True)
    finally:
        os._exit(code)


def _confine(order: Order, port: relay.Relay | None) -> None:
    if (user := order["user"]) is not None:
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
        kernel.drop_privileges()
    if (rules := order["landlock"]) is not None:
        if rules["namespaces"]:
            namespaces.enter(online=rules["online"])
        if port:
            port.offer()
        kernel.drop_privileges()
        landlock.restrict(rules)
        seccomp.restrict(
            unix_sockets=rules["abi"] >= landlock.UNIX_SOCKET_ABI,
            tcp_only=not rules["online"] and not rules["namespaces"],
        )
    if _LINUX:
        kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)


def _relay_for(rules: LandlockRules | None) -> relay.Relay | None:
    port = rules["port"] if rules and rules["namespaces"] and not rules["online"] else None
    return relay.Relay(port) if port else None


def _stop_with_runner(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _finish(command: int, code: int) -> NoReturn:
    """Orphans become the warden's children, so ending its children until it has none ends them all."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(command, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while _LINUX:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            for child in _children():
                os.kill(child, signal.SIGKILL)
    os._exit(code)


def _children() -> Iterator[int]:
    newest_first = sorted((int(entry.name) for entry in os.scandir("/proc") if entry.name.isdigit()), reverse=True)
    for pid in newest_first:
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as status:
            parent = status.read().rpartition(b")")[2].split()[1]
            if int(parent) == os.getpid():
                yield pid
