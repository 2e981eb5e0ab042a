"""Merges the default branch plus the change that was reviewed, or records why not."""

from collections.abc import Sequence
from dataclasses import replace
from zoneinfo import ZoneInfo

from touchstone.core import sanitize
from touchstone.core.errors import Postponed, TouchstoneError
from touchstone.core.events import Decided
from touchstone.core.patches.risk import assess
from touchstone.pipeline.history import conversation, endings
from touchstone.pipeline.history.lineage import is_ancestor
from touchstone.ports.forge import Behind, Undecided
from touchstone.system import clock
from touchstone.system.secrets import safe_to_show
from touchstone.worker.pull_requests import updating
from touchstone.worker.pull_requests.merge_policy import (
    MergeFacts,
    MergePolicy,
    RepositoryFacts,
    merge_blockers,
    strategy_for,
)
from touchstone.worker.pull_requests.open_pull_request import OpenPullRequest

_REASON_CHARACTERS = 500


def merge_if_eligible(case: OpenPullRequest) -> str | None:
    """Gives the trouble, if only a person can take it further."""
    settings, site = case.loop.settings, case.site
    if not settings.auto_merge or settings.issue_label:
        _wait(case, ())
        return None
    facts = _facts(case)
    wanted = settings.auto_merge_strategy if "auto_merge_strategy" in settings.model_fields_set else None
    strategy = strategy_for(wanted, facts.repository.strategies)
    policy = MergePolicy(strategy, settings.auto_merge_window, settings.auto_merge_max_files)
    if blockers := merge_blockers(policy, facts):
        _wait(case, blockers)
        return None
    if not (case.lineage.merges_exactly and _suits(case, strategy)):
        return _bring_up_to_date(case)
    if not updating.is_cleared(case):
        _wait(case, ["the gates have yet to pass on its updated branch"])
        if trouble := updating.verify_update(case):
            return trouble
    if site.base_has_moved():
        _wait(case, [f"{site.base_branch} has just moved"])
        return None
    return _merge(case, strategy)


def _suits(case: OpenPullRequest, strategy: str) -> bool:
    """Those who choose these two strategies want a history without merge commits."""
    if strategy in ("rebase", "fast-forward") and case.lineage.has_merges:
        return False
    return strategy != "fast-forward" or is_ancestor(case.site.mirror, case.site.base, case.pull.head)


def _bring_up_to_date(case: OpenPullRequest) -> str | None:
    _wait(case, [f"its branch must be brought up to date with {case.site.base_branch}"])
    return updating.rebuild(case)


def _merge(case: OpenPullRequest, strategy: str) -> str | None:
    site, ledger = case.site, case.site.store.ledger
    try:
        site.forge.merge(case.pull.number, case.pull.head, strategy, site.mirror.message(case.lineage.published))
    except Behind:
        if not is_ancestor(site.mirror, site.base, case.pull.head):
            return _bring_up_to_date(case)
        return _ask_again(case, "the forge has yet to see that its branch is up to date")
    except Undecided as wait:
        return _ask_again(case, str(wait))
    except TouchstoneError as error:
        if error.code not in ("merge-refused", "forge-denied"):
            raise
        _wait(case, [f"the forge refused the merge: {error}"])
        return f"The forge refused the merge ({sanitize.line(str(error), _REASON_CHARACTERS)}); meet that rule."
    ledger.append(Decided(case.finding.loop, case.finding.id, "merge"))
    endings.record_ending(ledger, endings.merged(case.finding))
    site.forget_base()
    return None


def _ask_again(case: OpenPullRequest, reason: str) -> str:
    _wait(case, [reason])
    if case.finding.waiting_for != reason:
        raise Postponed("merge-refused", f"{reason}; the next wake asks again")
    return f"It is not merged, as {reason}; look at it on the forge."


def _wait(case: OpenPullRequest, reasons: Sequence[str]) -> None:
    lines = (sanitize.line(safe_to_show(reason), _REASON_CHARACTERS) for reason in reasons)
    case.site.store.ledger.save_finding(replace(case.finding, waiting_for="\n".join(lines) or None))


def _facts(case: OpenPullRequest) -> MergeFacts:
    forge, repository, pull = case.site.forge, case.site.store.repository, case.pull
    rules, workflows = forge.merge_rules(case.site.base_branch), repository.forge_settings.required_workflows
    requests = conversation.standing_requests(case.comments) or [
        *conversation.asking_to_revise(case.comments),
        *conversation.unclear(case.comments_on_head),
    ]
    return MergeFacts(
        repository=RepositoryFacts(
            workflows, rules.protected, rules.allows_auto_merge, rules.strategies, rules.has_queue
        ),
        head=case.lineage.published if case.untouched else pull.head,
        published=case.finding.head,
        cleared=case.finding.mergeable_commit,
        # The paths that are protected may have changed since it was verified.
        risk="high" if assess("low", case.changes.files, case.loop.policy).risk == "high" else case.finding.risk,
        draft=pull.draft,
        files=len(case.changes.files),
        conflicts=bool(case.conflicts),
        required={name: forge.required_check_state(name, pull.head) for name in workflows},
        checks=[(check.name, check.state) for check in case.checks],
        changes_requested=bool(requests),
        now=clock.now().astimezone(ZoneInfo(repository.settings.timezone)),
    )
