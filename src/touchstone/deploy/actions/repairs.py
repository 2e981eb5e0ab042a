"""What needs a person. On Actions the workflow's last run is the only place where they can see it."""

import os
from pathlib import Path

from touchstone.core import sanitize
from touchstone.core.reporting import reasons
from touchstone.core.reporting.report import Repair
from touchstone.state.repository import Repository
from touchstone.worker.reporting import local_view

_RUN = "`gh workflow run touchstone.yml`"
_COMMANDS = {
    "run": _RUN,
    "doctor": _RUN,
    "logs": "see the log of the job that failed",
    "secret": f"`gh secret set NAME`, or `touchstone actions setup` for the App, then {_RUN}",
    "install": f"install it in the action that actions.tools_action names, then {_RUN}",
    "configure": f"correct that in touchstone.toml, run `touchstone actions init`, push both files, then {_RUN}",
    "restore": "delete the newest touchstone-state artifact, and the one before it is used",
}


def standing_repairs(repository: Repository) -> list[str]:
    view = local_view(repository)
    repairs = view.repairs if view.health == "failing" else ()
    return [f"Repair: {repair.problem}\n  Next: {next_step(repair)}" for repair in repairs]


def next_step(repair: Repair) -> str:
    again = f"`gh workflow run touchstone.yml -f candidate_id={repair.finding} -f decision=reanalyze`"
    discard = f"to start afresh instead, {again}" if repair.finding else f"check it with {_RUN}"
    return reasons.reason(repair.reason).step.format(**_COMMANDS, discard=discard)


def show_on_the_runs_page(repairs: list[str]) -> None:
    with Path(os.environ.get("GITHUB_STEP_SUMMARY", os.devnull)).open("a", encoding="utf-8") as summary:
        summary.writelines(f"{sanitize.code_block(repair)}\n\n" for repair in repairs)
