"""What `init` tells the maintainer once it has written its files."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from touchstone.config.gates import WHITESPACE_GATE, enabled_gates, targets_of
from touchstone.config.locate import CONFIG_NAME
from touchstone.config.schema import RepositoryBudget, Settings
from touchstone.config.toml.edits import toml_key, toml_value
from touchstone.core.errors import Problem, TouchstoneError
from touchstone.fleet.sync.upstream import checkout_origin
from touchstone.forges.connect import connect
from touchstone.onboarding.plan import Plan, Request
from touchstone.stacks.profiles import GENERIC


def warnings(request: Request, plan: Plan) -> Iterator[Problem]:
    yield from (*plan.detection.warnings, *plan.config.warnings)
    if plan.in_fleet and (unused := request.flags.used()):
        message = f"the fleet decides for this repository, so these were not used: {', '.join(unused)}"
        yield Problem("flag-ignored", f"{message}; to differ from it, edit {request.name}", "warning")
    if not (plan.config.settings.forge.spec.hosted or _has_bare_origin(request.checkout, plan.config.settings)):
        message = (
            "the local forge needs origin to be a bare repository on this machine; make one with "
            "`git clone --bare . PATH` and point origin at it, or name a server with --provider and --forge-url"
        )
        yield Problem("origin-unusable", message, "warning")


def describe(request: Request, plan: Plan) -> Iterator[str]:
    settings = plan.config.settings
    yield "\nFound:"
    for target in plan.detection.targets:
        stack = [name for name in (*target.profiles, *target.package_managers) if name != GENERIC]
        yield f"  {target.id} in {target.path}: {', '.join(dict.fromkeys(stack)) or 'no known stack'}"
    for name in dict.fromkeys(candidate.profile for candidate in plan.detection.candidates):
        yield f"  Left out: {name}"
    if settings.forge.spec.hosted:
        yield f"\nPull requests go to {settings.forge.server_url}/{settings.forge.slug}."
    if any(engine.spec.metered for engine in settings.engine.members.values()):
        yield _spending(settings.budget)
    yield from _gates(settings, request.name)
    yield "\nNext:"
    steps = list(_steps(request, plan))
    width = max(len(command) for command, _ in steps)
    yield from (f"  {command:<{width}}  # {purpose}" for command, purpose in steps)


def _gates(settings: Settings, file: str) -> Iterator[str]:
    gates = [placed for placed in enabled_gates(targets_of(settings)) if placed.gate.argv != WHITESPACE_GATE.argv]
    if not gates:
        yield f"\nNo tests, lint or type checks were found. To add one, give {file} a [[target.ID.validation]] entry."
        return
    yield "\nA change must pass these checks (gates), in a sandbox with no network:"
    yield from (f"  {placed.target}: {shlex.join(placed.gate.argv)}" for placed in gates)
    header, argv = toml_key(("target", gates[-1].target, "validation")), toml_value(gates[-1].gate.argv)
    yield f"\nTo turn one off, add lines like these to the end of {file}:\n"
    yield f"[[{header}]]\nargv = {argv}\nenabled = false"


def _spending(budget: RepositoryBudget) -> str:
    share = budget.fleet_share_usd
    monthly = budget.monthly_usd if share is None else min(budget.monthly_usd, share)
    daily = min(budget.daily_usd, monthly)
    return f"\nModel calls stop at ${daily:,.2f} a day and ${monthly:,.2f} a month; [budget] sets these."


def _steps(request: Request, plan: Plan) -> Iterator[tuple[str, str]]:
    settings = plan.config.settings
    touchstone = "touchstone" + ("" if request.name == CONFIG_NAME else f" --config {shlex.quote(request.name)}")
    if Path.cwd() != request.checkout:
        yield f"cd {shlex.quote(str(request.checkout))}", "the repository's root"
    if not plan.in_fleet and (key := settings.engine.key_variable):
        yield f"export {key}=...", "the model's key"
    if not plan.in_fleet and (token := settings.forge.spec.token_variable):
        yield f"export {token}=...", "a token that may push and open pull requests"
    yield f"{touchstone} validate", "install the dependencies and try the gates"
    if not plan.in_fleet:
        yield f"{touchstone} setup", "make the state folder and the labels"
        yield f"{touchstone} doctor", "check everything, at no cost"
        yield f"{touchstone} run code --dry-run", "make one change, to read before you publish it"
        if plan.config.layer_of("actions") is plan.config.own:
            yield (
                f"{touchstone} actions init --action-repository OWNER/NAME --action-sha COMMIT",
                "write the workflow, to commit with the files below",
            )
            yield f"{touchstone} actions setup", "make its GitHub App and its secrets"
        else:
            yield f"{touchstone} install-scheduler", "run the loop on its schedule"
    if plan.files:
        yield shlex.join(["git", "add", *plan.files]), "then commit and push"


def _has_bare_origin(checkout: Path, settings: Settings) -> bool:
    try:
        connect(settings.forge, checkout_origin(checkout))
    except TouchstoneError:
        return False
    return True
