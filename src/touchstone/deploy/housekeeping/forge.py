"""What we put on a forge: pull requests, branches, the status issue, labels, the lease and committed files."""

import re
from collections.abc import Generator, Iterator
from functools import partial

from touchstone.core.errors import Blocked
from touchstone.deploy.actions.removal import on_actions
from touchstone.deploy.actions.workflow import WORKFLOW_PATH
from touchstone.deploy.housekeeping import files, lease
from touchstone.deploy.housekeeping.branches import Found, Repo, kind_of
from touchstone.deploy.housekeeping.steps import Item, Left, Stage, Step
from touchstone.fleet.sync.description import mark_of
from touchstone.pipeline.history import conversation
from touchstone.ports.forge import IssueWriter, LabelRemover, OwnIssue, PullRequest, Refused
from touchstone.ports.marker import faults_in, marker_in, status_marker

_REMOVAL_NOTICE = "Touchstone is being removed from this repository."
_HIDDEN_LINE = re.compile(r"^<!-- touchstone\b", re.MULTILINE)


def on_forge(repo: Repo, config: str | None, runner: str | None) -> Generator[Item, None, list[str]]:
    """Returns our paths on the default branch. Raises `Busy` while another host holds the lease."""
    leases = lease.idle_leases(repo, runner)
    paths = files.our_paths(repo.upstream.files, config, repo.settings.generated) if repo.heads else []
    if repo.settings.forge.spec.has_actions:
        yield from on_actions(repo.settings, has_workflow=WORKFLOW_PATH in paths)
    yield from _pull_requests_and_branches(repo)
    if isinstance(repo.forge, IssueWriter):
        yield from _status_issues(repo.forge)
    if isinstance(repo.forge, LabelRemover):
        yield from _labels(repo.forge)
    for each in leases:
        yield Step(Stage.FORGE, f"delete the lease, {each.ref}", partial(lease.delete, repo, each.ref, runner))
    if len({slot.runner for each in leases for slot in each.record.finished.values()} | {runner} - {None}) > 1:
        yield Left(
            "another host that has run loops here", "run `touchstone remove` there too, or it keeps running loops"
        )
    yield from files.on_default_branch(repo, paths)
    return paths


def _is_ours(pull: PullRequest) -> bool:
    """The author is not enough, as the operator's token is seldom the one that a member or a workflow had."""
    is_marked = marker_in(pull.body) or mark_of(pull.body) or (pull.ours and kind_of(pull.branch))
    return pull.internal and bool(is_marked) and not files.is_removal(pull)


def _pull_requests_and_branches(repo: Repo) -> Iterator[Item]:
    for branch in repo.examine():
        users = repo.users_of(branch.name)
        ours = [pull for pull in users if pull.branch == branch.name and _is_ours(pull)]
        others = [pull for pull in users if pull not in ours]
        if any(files.is_removal(pull) and pull.branch == branch.name for pull in others):
            continue
        if not branch.is_ours or others:
            why = f"{others[0].url} uses it" if branch.is_ours else branch.why
            closing = "".join(f"merge or close {pull.url}, and " for pull in ours)
            yield Left(f"the branch {branch.name}, as {why}", f"{closing}delete it once nobody needs it")
            continue
        what = "".join(f"close {pull.url}, and " for pull in ours) + f"delete the branch {branch.name}"
        yield Step(Stage.FORGE, f"{what} at {branch.commit[:12]}", partial(_withdraw, repo, branch, ours))
    for pull in repo.open_pulls:
        if pull.ours and _is_ours(pull) and pull.branch not in repo.heads:
            yield Step(Stage.FORGE, f"close {pull.url}", partial(_close, repo, pull))


def _withdraw(repo: Repo, branch: Found, pulls: list[PullRequest]) -> None:
    if repo.mirror.remote_commit(repo.forge.remote(), f"refs/heads/{branch.name}") not in (None, branch.commit):
        raise Blocked("branch-taken", f"someone has just pushed to {branch.name}, so it is kept")
    for pull in pulls:
        _close(repo, pull)
    repo.delete(branch)


def _close(repo: Repo, pull: PullRequest) -> None:
    """The note keeps a later installation from taking this for a maintainer's rejection."""
    if not conversation.closed_by_us(repo.forge.comments(pull.number), pull.head):
        conversation.say(repo.forge, pull.number, _REMOVAL_NOTICE, conversation.Note(did="reanalyze", head=pull.head))
    repo.forge.close_pull_request(pull.number)


def _status_issues(forge: IssueWriter) -> Iterator[Item]:
    try:
        found = [
            each for state in (True, False) for each in forge.own_issues(state) if faults_in(each.body) is not None
        ]
    except Refused as refusal:
        yield Left(f"any status issue, as issues cannot be read ({refusal.status})", "close it, if there is one")
        return
    for issue in found:
        if issue.is_open:
            yield Step(
                Stage.FORGE, f"close the status issue, number {issue.number}", partial(_close_issue, forge, issue)
            )
        yield Left(f"the closed status issue, number {issue.number}", "an administrator can delete it on its page")


def _close_issue(forge: IssueWriter, issue: OwnIssue) -> None:
    forge.edit_issue(issue.number, f"{_REMOVAL_NOTICE}\n\n{status_marker(())}", is_open=False)


def _labels(forge: LabelRemover) -> Iterator[Item]:
    for name in forge.own_labels():
        try:
            in_use = _people_use(forge, name)
        except Refused as refusal:
            yield Left(f'the label "{name}", as issues cannot be read ({refusal.status})', "delete it if it is unused")
            continue
        if in_use:
            yield _in_use(name)
        else:
            yield Step(Stage.FORGE, f'delete the label "{name}"', partial(_delete_label, forge, name))


def _people_use(forge: LabelRemover, label: str) -> bool:
    return not all(map(_HIDDEN_LINE.search, forge.labelled_texts(label)))


def _in_use(label: str) -> Left:
    return Left(f'the label "{label}", which people use', "delete it if they no longer need it")


def _delete_label(forge: LabelRemover, name: str) -> Left | None:
    if _people_use(forge, name):
        return _in_use(name)
    forge.delete_label(name)
    return None
