"""Merges the very commit that was reviewed, or records why not."""

from dataclasses import replace
from zoneinfo import ZoneInfo

from touchstone.core import inert
from touchstone.core.errors import TouchstoneError
from touchstone.core.merge_policy import MergeFacts, MergePolicy, RepositoryFacts, merge_blockers
from touchstone.pipeline.lifecycle import conversation, endings
from touchstone.pipeline.lifecycle.case import Case
from touchstone.system import clock
from touchstone.system.secrets import safe_to_show

_REASON_CHARACTERS = 500


def merge_if_eligible(case: Case) -> str | None:
    """Gives the trouble that a person must deal with, if the forge refuses."""
    settings, ledger = case.loop.settings, case.site.desk.ledger
    if not settings.auto_merge or settings.issue_label:
        ledger.save_finding(replace(case.finding, waiting_for=None))
        return None
    policy = MergePolicy(settings.auto_merge_strategy, settings.auto_merge_window, settings.auto_merge_max_files)
    blockers = merge_blockers(policy, _facts(case))
    if reasons := blockers or _merge(case, policy.strategy):
        lines = (inert.line(safe_to_show(reason), _REASON_CHARACTERS) for reason in reasons)
        ledger.save_finding(replace(case.finding, waiting_for="\n".join(lines)))
        return None if blockers else f"It is not merged, as {reasons[0]}; meet that rule, or merge it yourself."
    ledger.append("decision", case.finding.loop, case.finding.id, decision="merge")
    endings.record_ending(ledger, endings.merged(case.finding))
    return None


def _merge(case: Case, strategy: str) -> list[str]:
    """Gives the forge's refusal, if there is one."""
    try:
        case.site.forge.merge(case.pull.number, case.pull.head, strategy)
    except TouchstoneError as error:
        if error.code not in ("merge-refused", "forge-denied"):
            raise
        return [f"the forge refused the merge: {error}"]
    return []


def _facts(case: Case) -> MergeFacts:
    forge, repository, pull = case.site.forge, case.site.desk.repository, case.pull
    rules, workflows = forge.merge_rules(case.site.base_branch), repository.forge_settings.required_workflows
    requests = conversation.standing_requests(case.remarks) or [
        *conversation.asking_to_revise(case.remarks),
        *conversation.unclear(case.remarks_on_head),
    ]
    return MergeFacts(
        repository=RepositoryFacts(
            workflows, rules.protected, rules.allows_auto_merge, rules.strategies, rules.has_queue
        ),
        head=pull.head,
        published=case.finding.head,
        cleared=case.finding.cleared,
        risk=case.finding.risk,
        draft=pull.draft,
        files=len(case.changes.files),
        conflicts=bool(case.conflicts),
        required={name: forge.required_check_state(name, pull.head) for name in workflows},
        checks=[(check.name, check.state) for check in case.checks],
        changes_requested=bool(requests),
        now=clock.now().astimezone(ZoneInfo(repository.settings.timezone)),
    )
