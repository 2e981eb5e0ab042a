"""The launcher's entry point: starts the command confined, waits for it, then ends every process that is left."""

from __future__ import annotations

import _thread
import marshal
import os
import sys
import time

from touchstone.sandbox.launcher import NOT_CONFINED, kernel, landlock, namespaces, seccomp
from touchstone.sandbox.launcher.disk import DiskWatch

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
    from typing import NoReturn

    from touchstone.sandbox.launcher.relay import Relay
    from touchstone.sandbox.launcher.request import LandlockRules, LaunchRequest
    from touchstone.sandbox.launcher.supervisor import Supervisor
else:
    import _signal as signal  # The same, without the enums that take as long to load as all the rest.

_LINUX = sys.platform == "linux"
_USUAL_UMASK = 0o022


def main() -> NoReturn:
    """Takes three descriptors: the request, a pipe that closes when the runner dies, and a pipe to report on."""
    request_handle, runner_alive, report = map(int, sys.argv[1:])
    with os.fdopen(request_handle, "rb") as file:
        request: LaunchRequest = marshal.loads(file.read())
    for handle in (runner_alive, report):
        os.set_inheritable(handle, False)
    if _LINUX:
        kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    port, supervisor = _relay_for(request["landlock"]), _supervisor_for(request)
    disk = DiskWatch(request["disk"], request["user"])
    command = os.fork()
    if command == 0:
        _exec_command(request, port, supervisor)
    _thread.start_new_thread(_stop_with_runner, (runner_alive,))
    _thread.start_new_thread(_stop_at_disk_limit, (disk, report))
    for helper in (port, supervisor):
        if helper:
            helper.start()

    def finish(code: int) -> NoReturn:
        _end_processes(command)
        os.write(report, disk.check_after_end() or b"")
        os._exit(code)

    signal.signal(signal.SIGTERM, lambda *_: finish(128 + signal.SIGTERM))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
    finish(kernel.exit_code_of(command))


def _exec_command(request: LaunchRequest, port: Relay | None, supervisor: Supervisor | None) -> NoReturn:
    code, action = NOT_CONFINED, "confine"
    try:
        os.setsid()
        os.umask(_USUAL_UMASK)
        # Once confined, this process may be unable to read Touchstone's modules.
        prepare = _preparation_for(request)
        _confine(request, port, supervisor)
        code, action = request["not_started_code"], "start"
        signal.pthread_sigmask(signal.SIG_SETMASK, set())
        os.chdir(request["cwd"])
        if prepare and (failure := prepare(request)):
            os._exit(failure)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        argv = [*request["wrapper"], *request["argv"]]
        os.execvpe(argv[0], argv, request["env"])
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        print(f"cannot {action} {request['argv'][0]}: {reason}", file=sys.stderr, flush=True)
    finally:
        os._exit(code)


def _confine(request: LaunchRequest, port: Relay | None, supervisor: Supervisor | None) -> None:
    if (user := request["user"]) is not None:
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
        kernel.drop_privileges()
    if (rules := request["landlock"]) is not None:
        if rules["view"]:
            namespaces.enter(rules["view"], request["disk"]["max_bytes"], online=rules["online"])
        if port:
            port.send_to_launcher()
        (kernel.drop_privileges if request["service_user"] is None else kernel.keep_only_change_of_user)()
        landlock.restrict(rules)
        listener = seccomp.restrict(rules)
        if supervisor and listener is not None:
            supervisor.send_to_launcher(listener)
    if _LINUX:
        kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)


def _relay_for(rules: LandlockRules | None) -> Relay | None:
    port = rules["port"] if rules and rules["view"] and not rules["online"] else None
    if not port:
        return None
    from touchstone.sandbox.launcher.relay import Relay  # noqa: PLC0415 - only an agent has a port

    return Relay(port)


def _supervisor_for(request: LaunchRequest) -> Supervisor | None:
    if not (rules := request["landlock"]) or not seccomp.is_supervised(rules):
        return None
    from touchstone.sandbox.launcher.supervisor import Supervisor  # noqa: PLC0415 - the newest kernels need none

    return Supervisor(rules, has_two_users=request["service_user"] is not None)


def _preparation_for(request: LaunchRequest) -> Callable[[LaunchRequest], int] | None:
    if not request["services"] and not request["setup"]:
        return None
    from touchstone.sandbox.launcher.services import prepare  # noqa: PLC0415 - few commands have either

    return prepare


def _stop_at_disk_limit(disk: DiskWatch, report: int) -> None:
    try:
        while not (reason := disk.check()):
            time.sleep(disk.pause)
        os.write(report, reason)
    finally:
        # Also when the check itself failed: no command runs unwatched.
        os.kill(os.getpid(), signal.SIGTERM)


def _stop_with_runner(runner_alive: int) -> None:
    os.read(runner_alive, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _end_processes(command: int) -> None:
    """Kills all of the command's processes. Orphans become the launcher's children, so none can be missed."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        os.killpg(command, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):
        pass
    try:
        while _LINUX:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            for child in kernel.children():
                os.kill(child, signal.SIGKILL)
    except ChildProcessError:
        pass
