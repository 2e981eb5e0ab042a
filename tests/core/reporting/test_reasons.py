"""Every reason that a run or a wake can end with has a class, a next step and a line in the manual."""

import ast
import re

import pytest

from tests.docs.pages import ROOT
from tests.docs.test_pages import listed_reasons
from touchstone.core.reporting.reasons import REASONS, is_trouble, needs_person
from touchstone.core.reporting.steps import ComposeMember, next_step

SOURCE = ROOT / "src/touchstone"
# No run or wake executes these.
COMMAND_PACKAGES = ("onboarding", "cli", "dashboard", "demo", "doctor", "fleet", "deploy", "stacks", "config", "briefs")
RUN_PACKAGES_AMONG_THEM = ("deploy/actions",)
# Only a command that a person has typed raises these, and it tells that person.
COMMAND_CODES = {
    *("backup-damaged", "backup-foreign", "state-missing", "candidate-exists", "run-unfinished", "superseded"),
    *("context-foreign", "context-invalid", "context-too-large", "context-version", "not-parked"),
    *("cannot-listen", "hub-unusable", "setup-incomplete", "parser-failed", "lock-not-held"),
    *("campaign-exists", "campaign-closed", "campaign-not-previewed", "campaign-has-no-work", "too-many-campaigns"),
}
CODE = re.compile(r"[a-z]+(-[a-z]+)*")


def run_modules():
    for file in SOURCE.rglob("*.py"):
        name = file.relative_to(SOURCE).as_posix()
        if name.startswith(RUN_PACKAGES_AMONG_THEM) or not name.startswith(COMMAND_PACKAGES):
            yield ast.parse(file.read_text())


def error_classes(modules):
    classes = [node for module in modules for node in ast.walk(module) if isinstance(node, ast.ClassDef)]
    names = {"TouchstoneError"}
    for _ in range(3):
        names |= {each.name for each in classes if any(ast.unparse(base) in names for base in each.bases)}
    return names - {"UsageError", "ConfigError"}


def literals(node):
    if isinstance(node, ast.IfExp):
        return [*literals(node.body), *literals(node.orelse)]
    return [node.value] if isinstance(node, ast.Constant) and isinstance(node.value, str) else []


def codes_at(node, errors):
    """What is given as an error's code, its cause or a result's reason, or assigned to a name for one."""
    if isinstance(node, ast.Call):
        called = ast.unparse(node.func).rpartition(".")[2]
        place = 0 if called in {*errors, "caused_by"} else {"result": 1, "no_change": 1, "RunResult": 2}.get(called)
        given = node.args[place : place + 1] if place is not None else []
        given += [each.value for each in node.keywords if called == "Ending" and each.arg == "reason"]
        return [code for each in given for code in literals(each)]
    if isinstance(node, ast.Assign):
        target, value = node.targets[0], node.value
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            target, value = target.elts[0], value.elts[0]
        if isinstance(target, ast.Name) and target.id in ("code", "reason"):
            return [text for text in literals(value) if CODE.fullmatch(text)]
    return []


def test_every_reason_in_the_source_has_a_class():
    modules = list(run_modules())
    errors = error_classes(modules)
    used = {code for module in modules for node in ast.walk(module) for code in codes_at(node, errors)}

    assert {"engine-no-credit", "nothing-found", "covered", "lease-held", "draft-opened", "gate-cannot-run"} <= used
    assert used - COMMAND_CODES - set(REASONS) == set(), "class it in core/reporting/reasons.py"


def test_every_class_is_in_the_manual():
    assert set(REASONS) - listed_reasons() == set(), "list it in docs/troubleshooting.md"


@pytest.mark.parametrize("member", [None, ComposeMember("acme/api", "acme-api", "secrets/acme-api.env")])
def test_whatever_can_need_a_person_names_a_command(member):
    steps = {cause: next_step(cause, "code", None, member) for cause in REASONS if is_trouble(cause)}

    assert [cause for cause, step in steps.items() if not re.search(r"`(touchstone|docker|gh) [^`]+`", step)] == []


def test_a_reason_from_a_newer_version_needs_a_person():
    assert needs_person("never-heard-of")
