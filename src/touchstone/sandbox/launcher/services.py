"""Starts a command's services and runs its setup. This runs confined, in the process that then becomes the command."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
import time

from touchstone.sandbox.launcher import kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from touchstone.sandbox.launcher.request import LaunchRequest, Service

_START_SECONDS, _POLL_SECONDS = 120, 0.01
_SHOWN_CHARACTERS = 2_000
_SEGMENT_LINE, _IPC_RMID = 6, 0


class NotReady(Exception):
    pass


def prepare(request: LaunchRequest) -> int:
    """Starts the services and runs the setup. If either fails, gives the code to exit with."""
    if request["services"] and not _start_services(request):
        return request["not_started_code"]
    if request["service_user"] is not None and request["landlock"]:
        kernel.drop_privileges()
    return _run_setup(request) if request["setup"] else 0


def _start_services(request: LaunchRequest) -> bool:
    """Starts the servers from a process that then ends, so that they are not the command's children."""
    if starter := os.fork():
        return os.waitpid(starter, 0)[1] == 0
    code = 1
    try:
        for service in request["services"]:
            _start_as_user(service, request)
        code = 0
    except (NotReady, OSError) as error:
        fix = "repair or reinstall the server, or take it out of the gate's services"
        print(f"cannot start the service {service['name']}; {fix}:\n{error}", file=sys.stderr, flush=True)
    finally:
        os._exit(code)


def _run_setup(request: LaunchRequest) -> int:
    """Gives the setup command's exit code. All its output comes before the command's own."""
    argv = request["setup"]
    try:
        code = subprocess.call(
            [*request["wrapper"], *argv], env=request["env"], stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT
        )
        code = code if code >= 0 else 128 - code
        cause = f"ended with exit {code}"
    except OSError as error:
        code, cause = request["not_started_code"], f"cannot start ({error.strerror})"
    if code:
        print(f"setup failed: `{shlex.join(argv)}` {cause}, so the gate did not run", file=sys.stderr, flush=True)
    return code


def _start_as_user(service: Service, request: LaunchRequest) -> None:
    if (user := request["service_user"]) is not None and os.getuid() != user:
        if not request["landlock"]:
            kernel.keep_only_change_of_user()
        kernel.become(user)
    server = service["steps"][-1]
    log, deadline = f"{service['folder']}.log", time.monotonic() + _START_SECONDS
    # The gate's own variables are for its clients: a server would take PGDATA or PGOPTIONS as meant for it.
    env = {name: value for name, value in request["env"].items() if name in ("PATH", "HOME", "TMPDIR", "LANG")}
    for step in service["steps"]:
        with open(log, "wb") as output:
            child = subprocess.Popen(
                [*request["wrapper"], *step["argv"]],
                cwd=service["folder"],
                env=env,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )
        assert child.stdin
        try:
            with child.stdin:
                child.stdin.write(step["stdin"].encode())
        except BrokenPipeError:
            pass  # Its log says why it ended.
        _wait(child, os.path.basename(step["argv"][0]), service["ready"] if step is server else None, log, deadline)
    _free_segment_at_end(service["folder"])


def _wait(child: subprocess.Popen[bytes], name: str, ready: str | None, log: str, deadline: float) -> None:
    """Waits for `ready` in the log or, without it, for success. A port that answers might be another server's."""
    while True:
        code = child.poll()
        with open(log, encoding="utf-8", errors="replace") as file:
            said = file.read()
        if (code is None and ready in said) if ready else code == 0:
            return
        if code is not None or time.monotonic() > deadline:
            cause = f"was not ready after {_START_SECONDS} seconds" if code is None else f"ended with exit {code}"
            raise NotReady(f"{name} {cause}\n{said[-_SHOWN_CHARACTERS:]}")
        time.sleep(_POLL_SECONDS)


def _free_segment_at_end(folder: str) -> None:
    """PostgreSQL will be killed, which would leave its System V memory segment until the machine restarts."""
    try:
        with open(f"{folder}/postmaster.pid", "rb") as file:
            kernel.call("shmctl", int(file.readlines()[_SEGMENT_LINE].split()[1]), _IPC_RMID, None)
    except (OSError, IndexError):
        pass
