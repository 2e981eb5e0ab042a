"""Access to the forge. No request here changes anything."""

from collections.abc import Iterator
from functools import partial

from touchstone.app.repository import connect_forge
from touchstone.config.schema import Settings
from touchstone.doctor.checks.conventions import check_conventions
from touchstone.doctor.results import Result, attempt, failed, passed, warned
from touchstone.doctor.subject import Subject
from touchstone.pipeline.conventions.preflight import check_branch_prefix
from touchstone.ports.forge import Forge
from touchstone.sources.issues import tracker_of
from touchstone.worker.pull_requests.merge_policy import RepositoryFacts, repository_obstacles, strategy_for


def labels_of(settings: Settings) -> list[str]:
    applied = [*map(settings.label_of, settings.loop), settings.forge.escalation_label, *settings.forge.labels]
    return list(dict.fromkeys([*applied, *_issue_labels(settings).values()]))


def _issue_labels(settings: Settings) -> dict[str, str]:
    return {name: loop.issue_label for name, loop in settings.loop.items() if loop.issue_label}


def check_forge(subject: Subject) -> Iterator[Result]:
    forge, settings = connect_forge(subject.repository), subject.repository.forge_settings
    if not subject.may_reach_forge:
        yield warned("forge", "there is a credential, which was not tried", "run doctor without --offline")
        return
    if not settings.spec.hosted:
        yield passed("forge", f"{forge.remote().url} is a bare repository")
    else:
        yield passed("forge", f"{settings.slug} can be read, as {forge.account()}")
    yield from attempt("forge.push", partial(_push, forge))
    yield from attempt("forge.branch", partial(_branch, subject, forge))
    yield from attempt("forge.conventions", partial(check_conventions, subject, forge))
    for name in settings.required_workflows:
        yield from attempt(f"forge.workflow.{name}", partial(_workflow, subject, forge, name))
    for name in (name for name, loop in subject.settings.loop.items() if loop.highest_level == "merge"):
        yield from attempt(f"forge.merge.{name}", partial(_merging, subject, forge, name))
    for name, label in _issue_labels(subject.settings).items():
        yield from attempt(f"forge.issues.{name}", partial(_issues, forge, name, label))
    if settings.spec.may_hide_checks:
        yield from attempt("forge.checks", partial(_checks, subject, forge))
    if settings.spec.hosted:
        yield from attempt("forge.labels", partial(_labels, subject, forge))


def _push(forge: Forge) -> Result:
    forge.check_can_push()
    return passed("forge.push", "a push would be let in")


def _branch(subject: Subject, forge: Forge) -> Result:
    branch = subject.default_branch
    if subject.mirror.remote_commit(forge.remote(), f"refs/heads/{branch}") is None:
        return failed("forge.branch", f'the forge has no branch "{branch}"', "push it, or set forge.default_branch")
    check_branch_prefix(subject.mirror, forge.remote(), subject.settings.git.branch_prefix)
    return passed("forge.branch", f'pull requests open against "{branch}"')


def _workflow(subject: Subject, forge: Forge, name: str) -> Result:
    id, branch = f"forge.workflow.{name}", subject.default_branch
    state = forge.check_state(name, branch)
    if state == "missing":
        repair = "run it there once, or correct its name in forge.required_workflows"
        return failed(id, f'"{name}" has no run on {branch}', repair)
    if state == "failure":
        return warned(id, f'"{name}" is failing on {branch}', "make it pass; until then no change is proposed")
    return passed(id, f'"{name}" {"is running" if state == "pending" else "passes"} on {branch}')


def _merging(subject: Subject, forge: Forge, loop: str) -> Result:
    id, settings = f"forge.merge.{loop}", subject.settings.loop[loop]
    rules, workflows = forge.merge_rules(subject.default_branch), subject.repository.forge_settings.required_workflows
    facts = RepositoryFacts(workflows, rules.protected, rules.allows_auto_merge, rules.strategies, rules.has_queue)
    wanted = settings.auto_merge_strategy if "auto_merge_strategy" in settings.model_fields_set else None
    strategy = strategy_for(wanted, rules.strategies)
    if obstacles := list(repository_obstacles(strategy, facts)):
        causes, fixes = (obstacle.cause for obstacle in obstacles), (obstacle.fix for obstacle in obstacles)
        return failed(id, f"nothing would be merged: {'; '.join(causes)}", "; ".join(fixes))
    return passed(id, f'the repository lets an eligible change be merged, with "{strategy}"')


def _issues(forge: Forge, loop: str, label: str) -> Result:
    waiting = tracker_of(forge, loop).labelled_issues(label)
    return passed(f"forge.issues.{loop}", f'issues can be read; open ones labelled "{label}": {len(waiting)}')


def _checks(subject: Subject, forge: Forge) -> Result:
    tip = subject.mirror.remote_commit(forge.remote(), f"refs/heads/{subject.default_branch}")
    if tip is None:
        return warned("forge.checks", "there is no commit whose checks could be read", "push the default branch")
    if hidden := [check.name for check in forge.checks(tip) if not check.readable]:
        merges = any(loop.highest_level == "merge" for loop in subject.settings.loop.values())
        summary = f"failures may go unseen, and nothing would be merged: {' and '.join(hidden)}"
        repair = "grant Checks and Commit statuses; a fine-grained token has no Checks, so use an App or a classic one"
        return (failed if merges else warned)("forge.checks", summary, repair)
    return passed("forge.checks", "commit statuses and check runs can be read")


def _labels(subject: Subject, forge: Forge) -> Result:
    labels = labels_of(subject.settings)
    if missing := forge.missing_labels(labels):
        repair = "a run makes them, or `touchstone setup` does now; on GitHub, that takes write access to Issues"
        return warned("forge.labels", f"the repository lacks {', '.join(missing)}", repair)
    return passed("forge.labels", f"a pull request can be given {', '.join(labels)}")
