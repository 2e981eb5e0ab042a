"""The status issue's text. It may be public, so it is made of fixed sentences and never of a failure's detail."""

from collections.abc import Callable, Sequence

from touchstone.core import sanitize
from touchstone.core.reporting.report import Repair
from touchstone.ports.marker import status_marker

TITLE = "Touchstone needs attention"
NextStep = Callable[[Repair], str]
_MOST_SHOWN = 20
# The first key that a reason's code starts with is used.
_CAUSES = {
    "engine-key-missing": "The model's key is not set",
    "engine-auth": "The model's provider refuses the key",
    "engine-no-credit": "The model's account has no credit",
    "engine-rate-limited": "The model's provider keeps limiting the requests",
    "engine-missing": "The agent's program is not installed",
    "engine-timeout": "The agent ran out of time",
    "engine-": "The agent or its model does not work",
    "budget-exceeded": "A model call reached its spending limit",
    "no-budget": "A budget is zero",
    "base-checks-failing": "A required workflow is failing on the default branch",
    "checks-missing": "A required workflow has no run on the default branch",
    "checks-pending": "A required workflow does not finish",
    "gate-unavailable": "A program that the tests or linters need is not installed",
    "gate-cannot-run": "The tests or linters cannot run on the default branch",
    "no-test-gate": "A loop requires a proof, and no tests are run",
    "install-failed": "The repository's dependencies cannot be installed",
    "toolchain-": "A toolchain that the repository needs is not available",
    "registry-": "A private registry's token is missing or refused",
    "submodule-": "A submodule cannot be fetched",
    "lfs-": "Files in Git LFS cannot be fetched",
    "harness-": "The project's rules for agents cannot be read",
    "push-rejected": "The forge refuses Touchstone's push",
    "push-not-allowed": "The forge's rules would refuse Touchstone's push",
    "signing-failed": "Touchstone cannot sign its commits",
    "branch-in-the-way": "A branch is in the way of its own branches",
    "forge-": "A request to the forge fails",
    "hub-": "The fleet's hub cannot be used",
    "config-": "The configuration is not valid",
    "policy-unsupported": "The configuration asks for something that this runner cannot do",
    "target-missing": "A folder that the configuration names is missing",
    "isolation-": "The runner has no sandbox",
    "ssh-": "The host that runs the agent cannot be used",
    "disk-": "There is not enough disk space",
    "state-": "The runner's saved state cannot be used",
}


def body(repairs: Sequence[Repair], next_step: NextStep) -> str:
    marker = status_marker({repair.reason for repair in repairs})
    if not repairs:
        return f"Touchstone has no fault to report now. It reopens this issue if that changes.\n\n{marker}"
    paragraphs = (
        "Touchstone cannot do all of its work in this repository until a person corrects this:",
        "\n".join(_item(repair, next_step) for repair in repairs[:_MOST_SHOWN]),
        "The details are left out, as this issue may be public. Whoever runs Touchstone has them in "
        "`touchstone status`, in the fleet's inbox, or in the summary of the workflow's last run.",
        "This issue is kept current, and closed when all is well. If you close it, it stays closed for these faults.",
        marker,
    )
    return "\n\n".join(paragraphs)


def _item(repair: Repair, next_step: NextStep) -> str:
    cause = next((text for start, text in _CAUSES.items() if repair.reason.startswith(start)), "Runs are failing")
    loops = sanitize.first_few([sanitize.code_span(name) for name in repair.loops], 10)
    place = f" in {loops}" if loops else ""
    return f"- **{cause}** ({sanitize.code_span(repair.reason)}{place}).\n  Next: {sanitize.plain(next_step(repair))}."
