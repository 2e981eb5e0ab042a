"""Turns a reason's next step into the commands that apply where its member runs."""

import shlex
from dataclasses import dataclass
from typing import Protocol

from touchstone.core.reporting import reasons

_TOKEN = "`touchstone fleet token --member OWNER/NAME`"


class Runner(Protocol):
    """Where a repository's loops run."""

    def commands(self, loop: str, finding: str) -> dict[str, str]:
        """What each placeholder of a step stands for. Both arguments are quoted for a shell."""


@dataclass(frozen=True)
class OnHost:
    def commands(self, loop: str, finding: str) -> dict[str, str]:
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
            "join": f"put what {_TOKEN} prints in the timer's secrets file, then {doctor}",
            "restore": "`touchstone restore FILE`, or with none, `touchstone restore --empty`",
            "reanalyze": f"`touchstone resume {finding} reanalyze`",
        }


@dataclass(frozen=True)
class ComposeMember:
    """The names that an operator uses for a member in commands from the fleet's folder."""

    slug: str
    service: str
    secret_file: str

    def commands(self, loop: str, finding: str) -> dict[str, str]:
        only, restart = f"--member {shlex.quote(self.slug)}", f"docker compose up -d {self.service}"
        doctor, logs = f"`touchstone fleet doctor {only}`", f"`touchstone fleet logs {only}`"
        rebuild = f"`touchstone sync --compose` and `docker compose up -d --build {self.service}`"
        inside = f"docker compose exec {self.service} touchstone"
        restore = f"docker compose exec -T {self.service} touchstone restore - < FILE"
        return {
            "run": f"`touchstone fleet run {loop} {only}`",
            "doctor": doctor,
            "validate": f"`touchstone fleet validate {only}`",
            "logs": logs,
            "secret": f"put it in {self.secret_file} with `touchstone fleet secret set NAME {only}`, then `{restart}`",
            "install": f"add it to the member's image in the project file, then {rebuild}",
            "configure": f"correct that in the project file, merge what `touchstone sync --pr` opens, then {doctor}",
            "wake": f"read {logs}, then `docker compose restart {self.service}`",
            "join": "`touchstone sync --compose`, then `docker compose up -d`",
            "restore": f"`{restore}`, or with none, `{inside} restore --empty`",
            "reanalyze": f"`{inside} resume {finding} reanalyze`",
        }


@dataclass(frozen=True)
class KubernetesMember:
    """`name` is that of its CronJob and its Secret."""

    name: str

    def commands(self, loop: str, finding: str) -> dict[str, str]:
        wake = f"`kubectl create job --from=cronjob/{self.name} {self.name}-$RANDOM`"
        logs = f"`kubectl logs -l app.kubernetes.io/instance={self.name} --tail=-1`"
        apply = "`touchstone sync --kubernetes FILE`, and apply what it names"
        return {
            **dict.fromkeys(("run", "doctor", "validate"), wake),
            "logs": logs,
            "secret": f"put it in the Secret with `kubectl edit secret {self.name}`, then {wake}",
            "install": f"add it to the member's image in the project file, build and push that, then {apply}",
            "configure": f"correct that in the project file, merge what `touchstone sync --pr` opens, then {wake}",
            "wake": f"read `kubectl describe cronjob {self.name}` and {logs}",
            "join": apply,
            "restore": "run `restore FILE`, or with none `restore --empty`, as the arguments of a Job of the member",
            "reanalyze": f"run `resume {finding} reanalyze` as the arguments of a Job of the member",
        }


@dataclass(frozen=True)
class OnActions:
    def commands(self, loop: str, finding: str) -> dict[str, str]:
        run = "`gh workflow run touchstone.yml`"
        return {
            **dict.fromkeys(("run", "doctor", "validate"), run),
            "logs": "see the log of the job that failed",
            "secret": f"`gh secret set NAME`, or `touchstone actions setup` for the App, then {run}",
            "install": f"install it in the action that actions.tools_action names, then {run}",
            "configure": f"correct that in touchstone.toml, run `touchstone actions init`, push both files, then {run}",
            "wake": f"`gh workflow enable touchstone.yml`, then {run}",
            "join": f"pipe {_TOKEN} into `gh secret set --env-file -`, then {run}",
            "restore": "delete the newest touchstone-state artifact, and the one before it is used",
            "reanalyze": f"`gh workflow run touchstone.yml -f candidate_id={finding} -f decision=reanalyze`",
        }


def next_step(cause: str, loop: str | None, finding: str | None, runner: Runner | None) -> str:
    return with_commands(reasons.reason(cause).step, runner, loop, finding)


def with_commands(step: str, runner: Runner | None, loop: str | None = None, finding: str | None = None) -> str:
    """Replaces placeholders such as `{run}` with commands. With no `runner`, they are for one host."""
    commands = (runner or OnHost()).commands(shlex.quote(loop) if loop else "LOOP", shlex.quote(finding or ""))
    discard = f"to start afresh instead, {commands['reanalyze']}" if finding else f"check it with {commands['doctor']}"
    return step.format(**commands, discard=discard)
