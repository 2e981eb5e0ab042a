"""Says what is wrong with an open pull request, and what a person can do about it."""

from dataclasses import replace

from touchstone.core import sanitize
from touchstone.pipeline.history import conversation
from touchstone.system.secrets import safe_to_show
from touchstone.worker.pull_requests.open_pull_request import OpenPullRequest

_NAMES_SHOWN = 3
_NAME_CHARACTERS = 80
_TROUBLE_CHARACTERS = 700
START_AGAIN = "comment `/touchstone reanalyze`"


def trouble_of(case: OpenPullRequest, *, repair_due: bool = False) -> str | None:
    base = case.site.base_branch
    if case.pull.base != base:
        return f"It targets {case.pull.base}, but the default branch is {base}; change its target, or {START_AGAIN}."
    if case.lineage.has_strays:
        cause = f"Merging it would bring in commits that {base} does not have, as after a force push"
        fix = f"rebase its own change onto {base}, or {START_AGAIN}"
    elif case.conflicts:
        cause, fix = f"It conflicts with {base} in {_some(case.conflicts)}", f"resolve that, or {START_AGAIN}"
    elif case.own_failures:
        cause = f"Checks are failing on it ({_some([check.name for check in case.own_failures])})"
        fix = "push a fix to its branch, or close it"
    elif conversation.standing_requests(case.comments):
        cause, fix = "A maintainer has asked for changes", "make them, withdraw the request, or close it"
    elif failing := [check.name for check in case.checks if check.state == "failure"]:
        return f"Checks are failing on it and on {base} ({_some(failing)}); fix {base}, then run them again."
    else:
        return None
    return f"{cause}; {'wait for the follow-up that is due, or ' if repair_due else ''}{fix}."


def note(case: OpenPullRequest, trouble: str | None) -> None:
    ledger = case.site.store.ledger
    finding = ledger.finding(case.finding.id)
    if finding and finding.state == case.finding.state:
        said = trouble and sanitize.shorten(" ".join(safe_to_show(trouble).split()), _TROUBLE_CHARACTERS)
        ledger.save_finding(replace(finding, trouble=said))


def _some(names: list[str]) -> str:
    shown = ", ".join(sanitize.line(name, _NAME_CHARACTERS) for name in names[:_NAMES_SHOWN])
    return shown + (f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else "")
