"""The warden's life: start the command confined, wait, then end every process that is left."""

from __future__ import annotations

import _thread
import marshal
import os
import sys

from touchstone.sandbox.warden import NOT_CONFINED, NOT_STARTED, kernel, landlock, namespaces, seccomp

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Iterator
    from typing import NoReturn

    from touchstone.sandbox.warden.order import LandlockRules, Order
    from touchstone.sandbox.warden.relay import Relay
else:
    import _signal as signal  # The same, without the enums that take as long to load as all the rest.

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


def _become_command(order: Order, port: Relay | None) -> NoReturn:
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


def _confine(order: Order, port: Relay | None) -> None:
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


def _relay_for(rules: LandlockRules | None) -> Relay | None:
    port = rules["port"] if rules and rules["namespaces"] and not rules["online"] else None
    if not port:
        return None
    from touchstone.sandbox.warden.relay import Relay  # noqa: PLC0415 - only an agent has a port

    return Relay(port)


def _stop_with_runner(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _finish(command: int, code: int) -> NoReturn:
    """Orphans become the warden's children, so ending its children until it has none ends them all."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        os.killpg(command, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):
        pass
    try:
        while _LINUX:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            for child in _children():
                os.kill(child, signal.SIGKILL)
    except ChildProcessError:
        pass
    os._exit(code)


def _children() -> Iterator[int]:
    newest_first = sorted((int(entry.name) for entry in os.scandir("/proc") if entry.name.isdigit()), reverse=True)
    return (pid for pid in newest_first if _parent_of(pid) == os.getpid())


def _parent_of(pid: int) -> int | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as status:
            return int(status.read().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return None
