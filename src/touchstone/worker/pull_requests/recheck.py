"""Runs the gates again on a published change. A process that may not run code leaves that to another."""

from dataclasses import replace

from pydantic import TypeAdapter

from touchstone.config.loop import Loop
from touchstone.core.answers import Finding, Value
from touchstone.core.candidate import Candidate
from touchstone.core.errors import Blocked, Postponed, TouchstoneError
from touchstone.core.run_state import Admission
from touchstone.pipeline import durations
from touchstone.state.ledger import Ledger
from touchstone.system.changes import Changes
from touchstone.system.git import TIMEOUT_SECONDS as GIT_SECONDS
from touchstone.worker.pull_requests.open_pull_request import OpenPullRequest, Site
from touchstone.worker.runner import Worker

_FACT = "recheck"


class Recheck(Value):
    loop: str
    head: str
    candidate: Candidate
    done: bool = False
    refusal: str | None = None
    risk: str | None = None
    independent: bool = False


_BY_FINDING = TypeAdapter(dict[str, Recheck])


def require_passing_gates(case: OpenPullRequest) -> None:
    """Not the proof: a person who approves a draft has seen how that went."""
    store, name = case.site.store, case.finding.id
    recheck = _saved(store.ledger).get(name)
    if recheck is None or recheck.head != case.pull.head or not recheck.done:
        if not case.site.may_run_code:
            ask_for_recheck(case)
            raise Postponed("gates-pending", "the gates will run again at the next wake, and the approval then")
        recheck = _checked(case.site.worker, recheck_of(case, case.changes))
    _save(store.ledger, name, None)
    if recheck.refusal:
        raise Blocked("safety-gate", recheck.refusal)


def ask_for_recheck(case: OpenPullRequest) -> None:
    _save(case.site.store.ledger, case.finding.id, recheck_of(case, case.changes))


def take(ledger: Ledger, name: str, head: str) -> Recheck | None:
    """Remove the one that was left to another process, and give it if it is of this commit."""
    if recheck := _saved(ledger).get(name):
        _save(ledger, name, None)
    return recheck if recheck and recheck.head == head else None


def finish(site: Site, name: str, recheck: Recheck) -> Recheck | None:
    """None when it is left to another process."""
    if recheck.done:
        return recheck
    if site.may_run_code:
        return _checked(site.worker, recheck)
    _save(site.store.ledger, name, recheck)
    return None


def waiting_rechecks(ledger: Ledger) -> dict[str, Recheck]:
    return {name: recheck for name, recheck in _saved(ledger).items() if not recheck.done}


def run_waiting_rechecks(worker: Worker, obstacle: TouchstoneError | None = None) -> None:
    """`obstacle` is why no gate can run here."""
    store = worker.store
    for name, recheck in waiting_rechecks(store.ledger).items():
        _save(store.ledger, name, None)
        refused = recheck.model_copy(update={"done": True, "refusal": str(obstacle)})
        _save(store.ledger, name, refused if obstacle else _checked(worker, recheck))


def _saved(ledger: Ledger) -> dict[str, Recheck]:
    return _BY_FINDING.validate_json(ledger.fact(_FACT) or "{}")


def _save(ledger: Ledger, finding: str, recheck: Recheck | None) -> None:
    others = {name: each for name, each in _saved(ledger).items() if name != finding}
    ledger.set_fact(_FACT, _BY_FINDING.dump_json(others | ({finding: recheck} if recheck else {})).decode())


def recheck_of(case: OpenPullRequest, changes: Changes) -> Recheck:
    record = case.finding
    wording = dict.fromkeys(("title", "commit_subject", "summary", "rationale"), record.title)
    finding = Finding.model_validate({"status": "proposed", "risk": record.risk, **wording})
    candidate = Candidate(
        base=changes.base, patch=changes.patch(), finding=finding, finding_id=record.id, fingerprint=""
    )
    return Recheck(loop=record.loop, head=case.pull.head, candidate=candidate)


def _checked(worker: Worker, recheck: Recheck) -> Recheck:
    store = worker.store
    repository, settings = store.repository, store.repository.settings
    unproved = {recheck.loop: settings.loop[recheck.loop].model_copy(update={"require_proof": False})}
    config = replace(repository.config, settings=settings.model_copy(update={"loop": settings.loop | unproved}))
    loop = Loop(recheck.loop, config, repository.config_path)
    executor = worker.adapters.executor(loop)
    store.report_health(durations.of_gates(loop) + GIT_SECONDS)
    admission = Admission(base_branch="", base=recheck.candidate.base)
    try:
        risk = executor.verify(admission, recheck.candidate).assessment.risk
    except Blocked as refusal:
        if isinstance(refusal, Postponed):
            raise
        return recheck.model_copy(update={"done": True, "refusal": str(refusal)})
    return recheck.model_copy(update={"done": True, "risk": risk, "independent": executor.is_independent()})
