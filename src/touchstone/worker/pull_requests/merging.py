"""Merges a pull request if the result is exactly the default branch plus the reviewed change, or records why not."""

from collections.abc import Sequence
from dataclasses import replace
from zoneinfo import ZoneInfo

from touchstone.core import sanitize
from touchstone.core.errors import Postponed, TouchstoneError
from touchstone.core.outcomes import FindingRecord
from touchstone.core.patches.risk import assess
from touchstone.pipeline.history import conversation, endings
from touchstone.pipeline.history.lineage import is_ancestor
from touchstone.ports.forge import Behind, Undecided
from touchstone.state.ledger import Ledger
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
from touchstone.worker.pull_requests.open_pull_request import OpenPullRequest, PullRequestView

_REASON_CHARACTERS = 500


def merge_if_eligible(pr: OpenPullRequest) -> str | None:
    """Merge it if the policy allows. Returns a description of the problem, if there is one that needs a person."""
    settings = pr.loop.settings
    if settings.highest_level != "merge" or settings.issue_label:
        _record_waiting(pr, ())
        return None
    if unearned := _why_unearned(pr):
        _record_waiting(pr, [unearned])
        return None
    facts = _facts(pr)
    strategy = strategy_of(pr, facts.repository.strategies)
    policy = MergePolicy(strategy, settings.auto_merge_window, settings.auto_merge_max_files)
    if blockers := merge_blockers(policy, facts):
        _record_waiting(pr, blockers)
        return None
    if not (pr.lineage.merges_exactly and _fits_strategy(pr, strategy)):
        return _bring_up_to_date(pr)
    if not updating.is_verified(pr):
        _record_waiting(pr, ["the gates have yet to pass on its updated branch"])
        if problem := updating.verify_update(pr):
            return problem
    return _merge(pr, strategy)


def _why_unearned(pr: PullRequestView) -> str | None:
    store, finding = pr.store, pr.finding
    if (level := store.level(finding.loop)) is None:
        return None
    if level != "merge":
        return f"its loop's autonomy is at {level}"
    if not store.autonomy.is_by_present_author(pr.loop, finding.id):
        return "it was not made with the model and brief that earned its loop's autonomy"
    return None


def merge_on_order(pr: OpenPullRequest, strategy: str) -> str | None:
    """Merges a pull request that a person has ordered merged, and that has no blocker. Returns any problem."""
    if not (pr.lineage.merges_exactly and _fits_strategy(pr, strategy)):
        return _bring_up_to_date(pr)
    return _merge(pr, strategy)


def was_merged_by_us(ledger: Ledger, finding: FindingRecord) -> bool:
    """The forge cannot tell, as Touchstone may share its account with a person."""
    decided = (event.data.get("decision") for event in ledger.events(finding.id))
    return ledger.fact(_merging_key(finding)) is not None or "merge" in decided


def _merging_key(finding: FindingRecord) -> str:
    """The key of a fact that is set just before a merge request is sent, and dropped once its answer is known."""
    return f"merging:{finding.id}"


def strategy_of(pr: PullRequestView, allowed: frozenset[str]) -> str:
    settings = pr.loop.settings
    wanted = settings.auto_merge_strategy if "auto_merge_strategy" in settings.model_fields_set else None
    return strategy_for(wanted, allowed)


def has_requests(pr: PullRequestView) -> bool:
    return bool(
        conversation.change_requests(pr.comments)
        or conversation.asking_to_revise(pr.comments)
        or conversation.unknown_commands(pr.comments_on_head)
    )


def _fits_strategy(pr: PullRequestView, strategy: str) -> bool:
    """Whether the branch can be merged this way as it is. Rebase and fast-forward allow no merge commits."""
    if strategy in ("rebase", "fast-forward") and pr.lineage.has_merges:
        return False
    return strategy != "fast-forward" or is_ancestor(pr.mirror, pr.base.commit, pr.pull.head)


def _bring_up_to_date(pr: OpenPullRequest) -> str | None:
    _record_waiting(pr, [f"its branch must be brought up to date with {pr.base.name}"])
    return updating.rebuild(pr)


def _merge(pr: OpenPullRequest, strategy: str) -> str | None:
    if pr.base.has_moved():
        _record_waiting(pr, [f"{pr.base.name} has just moved"])
        return None
    try:
        _send_merge(pr, strategy)
    except Behind:
        if not is_ancestor(pr.mirror, pr.base.commit, pr.pull.head):
            return _bring_up_to_date(pr)
        return _retry_later(pr, "the forge has yet to see that its branch is up to date")
    except Undecided as wait:
        return _retry_later(pr, str(wait))
    except TouchstoneError as error:
        if error.code not in ("merge-refused", "forge-denied"):
            raise
        _record_waiting(pr, [f"the forge refused the merge: {error}"])
        return f"The forge refused the merge ({sanitize.line(str(error), _REASON_CHARACTERS)}); meet that rule."
    endings.record_ending(pr.store.ledger, endings.merged(pr.finding))
    pr.base.forget_commit()
    return None


def _send_merge(pr: OpenPullRequest, strategy: str) -> None:
    ledger, key = pr.store.ledger, _merging_key(pr.finding)
    ledger.set_fact(key, pr.pull.head)
    try:
        pr.forge.merge(pr.pull.number, pr.pull.head, strategy, pr.mirror.message(pr.lineage.published))
    except TouchstoneError as error:
        if error.code != "forge-unavailable":
            ledger.drop_fact(key)
        raise
    pr.record_decision("merge")
    ledger.drop_fact(key)


def _retry_later(pr: OpenPullRequest, reason: str) -> str:
    _record_waiting(pr, [reason])
    if pr.finding.waiting_for != reason:
        raise Postponed("merge-refused", f"{reason}; the next wake asks again")
    return f"It is not merged, as {reason}; look at it on the forge."


def _record_waiting(pr: OpenPullRequest, reasons: Sequence[str]) -> None:
    lines = (sanitize.line(safe_to_show(reason), _REASON_CHARACTERS) for reason in reasons)
    pr.store.ledger.save_finding(replace(pr.finding, waiting_for="\n".join(lines) or None))


def _facts(pr: PullRequestView) -> MergeFacts:
    forge, repository, pull = pr.forge, pr.store.repository, pr.pull
    rules, workflows = forge.merge_rules(pr.base.name), repository.forge_settings.required_workflows
    return MergeFacts(
        repository=RepositoryFacts(
            workflows, rules.protected, rules.allows_auto_merge, rules.strategies, rules.has_queue
        ),
        head=pr.lineage.published if pr.untouched else pull.head,
        published=pr.finding.head,
        mergeable_commit=pr.finding.mergeable_commit,
        # The paths that are protected may have changed since it was verified.
        risk="high" if assess("low", pr.changes.files, pr.loop.policy).risk == "high" else pr.finding.risk,
        draft=pull.draft,
        files=len(pr.changes.files),
        conflicts=bool(pr.conflicts),
        required={name: forge.required_check_state(name, pull.head) for name in workflows},
        checks=[(check.name, check.state) for check in pr.checks],
        changes_requested=has_requests(pr),
        now=clock.now().astimezone(ZoneInfo(repository.settings.timezone)),
    )
