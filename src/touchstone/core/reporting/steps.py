"""Turns a reason's next step into the commands that apply where its member runs."""

import shlex
from dataclasses import dataclass

from touchstone.core.reporting import reasons


@dataclass(frozen=True)
class ComposeMember:
    """The names that an operator uses for a member in commands from the fleet's folder."""

    slug: str
    service: str
    secret_file: str


def next_step(cause: str, loop: str | None, finding: str | None, member: ComposeMember | None) -> str:
    return with_commands(reasons.reason(cause).step, member, loop, finding)


def with_commands(step: str, member: ComposeMember | None, loop: str | None = None, finding: str | None = None) -> str:
    """Replaces placeholders such as `{run}` with commands: for a fleet if `member` is given, else for one host."""
    loop = shlex.quote(loop) if loop else "LOOP"
    commands = _in_fleet(member, loop) if member else _on_host(loop)
    touchstone = f"docker compose exec {member.service} touchstone" if member else "touchstone"
    discard = f"to start afresh instead, `{touchstone} resume {shlex.quote(finding or '')} reanalyze`"
    restore = f"docker compose exec -T {member.service} touchstone restore - <" if member else "touchstone restore"
    return step.format(
        **commands,
        restore=f"`{restore} FILE`, or with none, `{touchstone} restore --empty`",
        discard=discard if finding else f"check it with {commands['doctor']}",
    )


def _on_host(loop: str) -> dict[str, str]:
    doctor = "`touchstone doctor`"
    return {
        "run": f"`touchstone run {loop}`",
        "doctor": doctor,
        "validate": "`touchstone validate`",
        "logs": "`touchstone scheduler-status` says where the log is",
        "secret": f"put it in the environment or the timer's secrets file, then {doctor}",
        "install": f"install it, then {doctor}",
        "configure": f"correct that in touchstone.toml, then {doctor}",
        "wake": "`touchstone install-scheduler`, or `touchstone run-due` to wake it once",
    }


def _in_fleet(member: ComposeMember, loop: str) -> dict[str, str]:
    only, restart = f"--member {shlex.quote(member.slug)}", f"docker compose up -d {member.service}"
    doctor, logs = f"`touchstone fleet doctor {only}`", f"`touchstone fleet logs {only}`"
    rebuild = f"`touchstone sync --compose` and `docker compose up -d --build {member.service}`"
    return {
        "run": f"`touchstone fleet run {loop} {only}`",
        "doctor": doctor,
        "validate": f"`touchstone fleet validate {only}`",
        "logs": logs,
        "secret": f"put it in {member.secret_file} with `touchstone fleet secret set NAME {only}`, then `{restart}`",
        "install": f"add it to the member's image in the project file, then {rebuild}",
        "configure": f"correct that in the project file, merge what `touchstone sync --pr` opens, then {doctor}",
        "wake": f"read {logs}, then `docker compose restart {member.service}`",
    }
