"""Runs the gates again on a published change. A process that may not run code queues that for another process."""

from dataclasses import replace

from pydantic import TypeAdapter

from touchstone.config.loop import Loop
from touchstone.core.answers import Finding, Value
from touchstone.core.candidate import Candidate
from touchstone.core.errors import Blocked, Postponed, TouchstoneError
from touchstone.core.run_state import Admission
from touchstone.pipeline import durations
from touchstone.state.ledger import Ledger
from touchstone.state.store import Store
from touchstone.system.changes import Changes
from touchstone.system.git import TIMEOUT_SECONDS as GIT_SECONDS
from touchstone.worker.pull_requests.open_pull_request import ExecutorFor, OpenPullRequest, PullRequestView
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


def require_passing_gates(pr: OpenPullRequest) -> None:
    """Raise unless the gates pass. The proof is not run again: whoever approves a draft has seen its result."""
    store, name = pr.store, pr.finding.id
    recheck = _saved(store.ledger).get(name)
    if recheck is None or recheck.head != pr.pull.head or not recheck.done:
        if pr.executor_for is None:
            queue(pr)
            raise Postponed("gates-pending", "the gates will run again at the next wake, and the approval then")
        recheck = _run_gates(store, pr.executor_for, recheck_of(pr, pr.changes))
    _save(store.ledger, name, None)
    if recheck.refusal:
        raise Blocked("safety-gate", recheck.refusal)


def queue(pr: PullRequestView) -> None:
    _save(pr.store.ledger, pr.finding.id, recheck_of(pr, pr.changes))


def take(ledger: Ledger, name: str, head: str) -> Recheck | None:
    """Remove a recheck from the queue, and return it if it is for the commit `head`."""
    if recheck := _saved(ledger).get(name):
        _save(ledger, name, None)
    return recheck if recheck and recheck.head == head else None


def run_or_queue(pr: OpenPullRequest, name: str, recheck: Recheck) -> Recheck | None:
    """The finished recheck, or None if it was queued for another process."""
    if recheck.done:
        return recheck
    if pr.executor_for:
        return _run_gates(pr.store, pr.executor_for, recheck)
    _save(pr.store.ledger, name, recheck)
    return None


def waiting_rechecks(ledger: Ledger) -> dict[str, Recheck]:
    return {name: recheck for name, recheck in _saved(ledger).items() if not recheck.done}


def run_waiting_rechecks(worker: Worker, install_error: TouchstoneError | None = None) -> None:
    """Run the queued rechecks. With an `install_error` no gate can run, so each fails with that error."""
    store = worker.store
    for name, recheck in waiting_rechecks(store.ledger).items():
        _save(store.ledger, name, None)
        refused = recheck.model_copy(update={"done": True, "refusal": str(install_error)})
        _save(store.ledger, name, refused if install_error else _run_gates(store, worker.adapters.executor, recheck))


def _saved(ledger: Ledger) -> dict[str, Recheck]:
    return _BY_FINDING.validate_json(ledger.fact(_FACT) or "{}")


def _save(ledger: Ledger, finding: str, recheck: Recheck | None) -> None:
    others = {name: each for name, each in _saved(ledger).items() if name != finding}
    ledger.set_fact(_FACT, _BY_FINDING.dump_json(others | ({finding: recheck} if recheck else {})).decode())


def recheck_of(pr: PullRequestView, changes: Changes) -> Recheck:
    record = pr.finding
    wording = dict.fromkeys(("title", "commit_subject", "summary", "rationale"), record.title)
    finding = Finding.model_validate({"status": "proposed", "risk": record.risk, **wording})
    candidate = Candidate(
        base=changes.base, patch=changes.patch(), finding=finding, finding_id=record.id, fingerprint=""
    )
    return Recheck(loop=record.loop, head=pr.pull.head, candidate=candidate)


def _run_gates(store: Store, executor_for: ExecutorFor, recheck: Recheck) -> Recheck:
    repository, settings = store.repository, store.repository.settings
    unproved = {recheck.loop: settings.loop[recheck.loop].model_copy(update={"require_proof": False})}
    config = replace(repository.config, settings=settings.model_copy(update={"loop": settings.loop | unproved}))
    loop = Loop(recheck.loop, config, repository.config_path)
    executor = executor_for(loop)
    store.report_health(durations.of_gates(loop) + GIT_SECONDS)
    admission = Admission(base_branch="", base=recheck.candidate.base)
    try:
        risk = executor.verify(admission, recheck.candidate).assessment.risk
    except Blocked as refusal:
        if isinstance(refusal, Postponed):
            raise
        return recheck.model_copy(update={"done": True, "refusal": str(refusal)})
    return recheck.model_copy(update={"done": True, "risk": risk, "independent": executor.is_independent()})
