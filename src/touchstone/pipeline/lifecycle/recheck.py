"""Runs the gates again before a draft is approved. A process that may not run code leaves that to another."""

from dataclasses import replace

from pydantic import TypeAdapter

from touchstone.core.answers import Finding, Value
from touchstone.core.candidate import Candidate
from touchstone.core.errors import Blocked, Postponed, TouchstoneError
from touchstone.pipeline import durations
from touchstone.pipeline.access import Access
from touchstone.pipeline.desk import Desk
from touchstone.pipeline.handoffs import Admission
from touchstone.pipeline.lifecycle.case import Case
from touchstone.pipeline.loop import Loop
from touchstone.pipeline.workshops import open_workshop
from touchstone.state.ledger import Ledger
from touchstone.system.git import TIMEOUT_SECONDS as GIT_SECONDS

_FACT = "recheck"


class Recheck(Value):
    loop: str
    head: str
    candidate: Candidate
    done: bool = False
    refusal: str | None = None


_BY_FINDING = TypeAdapter(dict[str, Recheck])


def require_passing_gates(case: Case) -> None:
    """Not the proof: a person who approves a draft has seen how that went."""
    desk, name = case.site.desk, case.finding.id
    recheck = _saved(desk.ledger).get(name)
    if recheck is None or recheck.head != case.pull.head or not recheck.done:
        if not case.site.may_run_code:
            ask_for_recheck(case)
            raise Postponed("gates-pending", "the gates will run again at the next wake, and the approval then")
        recheck = _checked(desk, _recheck_of(case))
    _save(desk.ledger, name, None)
    if recheck.refusal:
        raise Blocked("safety-gate", recheck.refusal)


def ask_for_recheck(case: Case) -> None:
    _save(case.site.desk.ledger, case.finding.id, _recheck_of(case))


def waiting_rechecks(ledger: Ledger) -> dict[str, Recheck]:
    return {name: recheck for name, recheck in _saved(ledger).items() if not recheck.done}


def run_waiting_rechecks(desk: Desk, obstacle: TouchstoneError | None = None) -> None:
    """`obstacle` is why no gate can run here."""
    for name, recheck in waiting_rechecks(desk.ledger).items():
        _save(desk.ledger, name, None)
        refused = recheck.model_copy(update={"done": True, "refusal": str(obstacle)})
        _save(desk.ledger, name, refused if obstacle else _checked(desk, recheck))


def _saved(ledger: Ledger) -> dict[str, Recheck]:
    return _BY_FINDING.validate_json(ledger.fact(_FACT) or "{}")


def _save(ledger: Ledger, finding: str, recheck: Recheck | None) -> None:
    others = {name: each for name, each in _saved(ledger).items() if name != finding}
    ledger.set_fact(_FACT, _BY_FINDING.dump_json(others | ({finding: recheck} if recheck else {})).decode())


def _recheck_of(case: Case) -> Recheck:
    record, changes = case.finding, case.changes
    wording = dict.fromkeys(("title", "commit_subject", "summary", "rationale"), record.title)
    finding = Finding.model_validate({"status": "proposed", "risk": record.risk, **wording})
    candidate = Candidate(
        base=changes.base, patch=changes.patch(), finding=finding, finding_id=record.id, fingerprint=""
    )
    return Recheck(loop=record.loop, head=case.pull.head, candidate=candidate)


def _checked(desk: Desk, recheck: Recheck) -> Recheck:
    repository, settings = desk.repository, desk.repository.settings
    unproved = {recheck.loop: settings.loop[recheck.loop].model_copy(update={"require_proof": False})}
    config = replace(repository.config, settings=settings.model_copy(update={"loop": settings.loop | unproved}))
    loop = Loop(recheck.loop, config, repository.config_path)
    workshop = open_workshop(repository, loop, Access(repository, loop.name), lambda: loop.engine, lambda *_: None)
    desk.report_health(durations.of_gates(loop) + GIT_SECONDS)
    admission = Admission(base_branch="", base=recheck.candidate.base)
    try:
        workshop.verify(admission, recheck.candidate)
    except Blocked as refusal:
        if isinstance(refusal, Postponed):
            raise
        return recheck.model_copy(update={"done": True, "refusal": str(refusal)})
    return recheck.model_copy(update={"done": True})
