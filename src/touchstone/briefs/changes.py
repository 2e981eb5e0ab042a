"""Decides what `brief propose` and `brief rollback` do, and does it. Every step can be repeated."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from string import Template
from typing import Literal

from touchstone.briefs.drafting import draft
from touchstone.briefs.edits import files_for, write_files
from touchstone.briefs.history import Version, chosen, versions_of
from touchstone.briefs.pull_requests import DefaultBranch
from touchstone.briefs.text import Brief, LoopBrief
from touchstone.core.container import in_container
from touchstone.core.errors import Blocked
from touchstone.core.outcomes import FindingRecord
from touchstone.pipeline.history.sync import sync_ledger
from touchstone.state.briefs import BriefStore
from touchstone.state.store import Store
from touchstone.system import templates
from touchstone.worker.worker import Worker

Way = Literal["pull-request", "working-tree", "dry-run"]
Outcome = Literal[
    "opened", "written", "shown", "shared", "already-open", "already-proposed", "nothing-declined", "unchanged"
]
_MOST_DECLINED = 20


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    detail: str
    new: Brief | None = None
    url: str | None = None
    changed: Sequence[str] = ()


@dataclass(frozen=True)
class Proposal:
    new: Brief
    declined: Sequence[FindingRecord]


def prepare(worker: Worker, brief: LoopBrief, way: Way) -> Proposal | Result:
    """Drafts a change. Whatever would keep it from being proposed is found before the engine is called."""
    store, name = worker.store, brief.loop.name
    assert brief.phases
    opens = way == "pull-request" and not brief.shared_as
    if opens and not store.may_write_for(name):
        cause = f"{name} is paused or in shadow, so nothing is written to the forge for it"
        raise Blocked("policy-unsupported", f"{cause}; change that first")
    base = DefaultBranch.fetch(worker, brief)
    sync_ledger(base.forge, base.mirror, store.ledger)
    if waiting := _still_open(base):
        return waiting
    answered = {finding for each in base.earlier for finding in each.mark.answers}
    declined = [finding for finding in _declined(store, name) if finding.id not in answered][:_MOST_DECLINED]
    if not declined:
        since = " since the last proposal" if answered else ""
        said = f"No maintainer has declined a pull request of {name} with a reason{since}, so no model was called."
        return Result("nothing-declined", said)
    if opens:
        base.check_can_change_brief("give --write to edit the working tree")
    new = draft(worker, brief, declined, base.commit)
    if new.text == brief.current.text:
        return Result("unchanged", "The engine found nothing in the maintainers' reasons that the brief should say.")
    for pull, mark in base.earlier:
        if mark.version == new.digest:
            return Result("already-proposed", f"The engine drafted what was proposed before: {pull.url}", new, pull.url)
    return Proposal(new, declined)


def deliver(worker: Worker, brief: LoopBrief, proposal: Proposal, way: Way, comparison: Sequence[str]) -> Result:
    new = proposal.new
    if done := _without_the_forge(worker.store, brief, new, way):
        return done
    base = DefaultBranch.fetch(worker, brief)
    if waiting := _still_open(base):
        return waiting
    base.check_can_change_brief("give --write to edit the working tree")
    current = versions_of(brief, worker.store)[0]
    body = _describe(brief, new, [("Now", current)], proposal.declined, comparison)
    answers = tuple(finding.id for finding in proposal.declined)
    pull = base.open(new, f"Revise the brief of the {brief.loop.name} loop", body, answers)
    return Result("opened", f"Opened {pull.url}", new, pull.url)


def roll_back(worker: Worker, brief: LoopBrief, to: str | None, way: Way) -> Result:
    versions = versions_of(brief, worker.store)
    version, new = chosen(versions, brief.loop.name, to)
    if version.is_current:
        return Result("unchanged", f"{brief.loop.name} has version {version.digest} already.")
    if done := _without_the_forge(worker.store, brief, new, way):
        return done
    base = DefaultBranch.fetch(worker, brief)
    if waiting := _still_open(base, new.digest):
        return waiting
    base.check_can_change_brief("leave out --pull-request to edit the working tree")
    body = _describe(brief, new, [("Now", versions[0]), ("Restored", version)], (), ())
    pull = base.open(new, f"Roll back the brief of the {brief.loop.name} loop", body)
    return Result("opened", f"Opened {pull.url}", new, pull.url)


def _declined(store: Store, loop: str) -> list[FindingRecord]:
    """Newest first. Only a maintainer's words become a `rejection`."""
    closed = (each for each in store.ledger.findings("closed") if each.loop == loop and not each.assignment)
    told = (each for each in closed if each.rejection and each.memory != "forgotten")
    return sorted(told, key=lambda finding: -(finding.number or 0))


def _still_open(base: DefaultBranch, version: str | None = None) -> Result | None:
    for pull, mark in base.earlier:
        if pull.state == "open" and version in (None, mark.version):
            return Result("already-open", f"A change to this brief awaits a person: {pull.url}", url=pull.url)
    return None


def _without_the_forge(store: Store, brief: LoopBrief, new: Brief, way: Way) -> Result | None:
    name, kept = brief.loop.name, BriefStore(store.database, brief.loop.name)
    if way == "dry-run":
        return Result("shown", f"This would be version {new.digest}. Nothing was changed.", new)
    if brief.shared_as:
        return Result("shared", _for_the_operator(store, brief, new), new)
    if way == "pull-request":
        return None
    # The present text may be in no commit.
    kept.keep(brief.current.digest, brief.current.text)
    changed = write_files(brief, files_for(brief, new, brief.loop.config.files.read))
    undo = f"`touchstone brief rollback {name} --to {brief.current.digest}` undoes it"
    said = f"{name} has version {new.digest} from its next run. Commit {' and '.join(changed)}; {undo}."
    return Result("written", said, new, changed=changed)


def _for_the_operator(store: Store, brief: LoopBrief, new: Brief) -> str:
    show = f"brief show {brief.loop.name} --digest {new.digest}"
    if in_container():
        show = f"fleet {show} --member {store.repository.name}"
    save = f"Save what `touchstone {show}` prints as {brief.shared_as} in the project's folder"
    step = f'Set the loop\'s brief to "{new.builtin}" in the project file' if new.builtin else save
    return (
        "The fleet shares this brief, and a sync would undo a change here, so none was made. "
        f"{step}, and run `touchstone sync --pr` there. Every member that has the brief then gets a pull request."
    )


def _describe(
    brief: LoopBrief,
    new: Brief,
    versions: Sequence[tuple[str, Version]],
    declined: Sequence[FindingRecord],
    comparison: Sequence[str],
) -> str:
    old, loops, path = brief.current, brief.loop.config.settings.loop, posixpath.normpath(brief.reference)
    sharing = [
        name for name, each in loops.items() if name != brief.loop.name and posixpath.normpath(each.brief) == path
    ]
    return templates.render(
        "brief-pull-request.md.j2",
        loop=brief.loop.name,
        old=old,
        new=new,
        versions=versions,
        declined=declined,
        comparison=comparison,
        sharing=[] if old.builtin or new.builtin else sharing,
        dropped=sorted(set(Template(old.text).get_identifiers()) - set(Template(new.text).get_identifiers())),
    )
