"""Has the loop's engine draft a brief. It works in the sandbox, can change no file, and gives only text."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from touchstone.app.services import make_engine, open_sandbox, services_for
from touchstone.briefs.text import Brief, LoopBrief
from touchstone.core import sanitize
from touchstone.core.errors import Blocked, TouchstoneError, Transient
from touchstone.core.job import Job, work_on
from touchstone.core.outcomes import FindingRecord, Outcome, RunResult
from touchstone.core.phase_graph import Phase, Transition
from touchstone.pipeline.analyze.phase_context import PHASE_VARIABLE
from touchstone.pipeline.analyze.phases import artifact_fault
from touchstone.pipeline.analyze.prompts import digest_of
from touchstone.pipeline.services import Services
from touchstone.pipeline.verify.screening import refuse_credentials_in
from touchstone.pipeline.workspace import Workspace
from touchstone.ports import engine_answers
from touchstone.ports.engine import Record
from touchstone.ports.sandbox import Role
from touchstone.state import holds
from touchstone.state.briefs import DRAFTING, BriefStore
from touchstone.system import templates
from touchstone.worker.worker import Worker

_PHASE = Phase(
    name="draft", output="markdown", transitions=[Transition(outcome="revised"), Transition(outcome="unchanged")]
)


def draft(worker: Worker, brief: LoopBrief, declined: Sequence[FindingRecord], base: str) -> Brief:
    """The current brief if the engine would change nothing. The same question is not paid for twice."""
    kept = BriefStore(worker.store.database, brief.loop.name)
    in_order = sorted(declined, key=lambda finding: finding.number or 0)
    prompt = templates.render("brief-prompt.md.j2", brief=brief.current.text, declined=in_order)
    question = digest_of(f"{brief.loop.engine.name} {brief.loop.engine.model} {prompt}")
    if (text := kept.draft(question)) is None:
        text = _as_a_run(worker, brief, prompt, base)
        with worker.store.transaction():
            kept.save_draft(question, text)
            kept.keep(digest_of(text), text)
    return Brief(text)


def _as_a_run(worker: Worker, brief: LoopBrief, prompt: str, base: str) -> str:
    """A dry run has the budgets, the fleet's turn and the pauses of any run, and leaves the loop's health alone."""
    store, loop = worker.store, brief.loop
    attempt, state = worker.start(Job(loop=loop.name, work=work_on(None), mode="dry_run"), None)
    services = services_for(store, attempt, state)
    result = RunResult(loop.name, "failed", "interrupted", "the brief was not drafted")
    try:
        holds.check_no_cooldown(loop.engine, store.schedule)
        services.turn.take(state)
        services.control.check(loop.engine.timeout_seconds)
        text = _text_of(_ask(services, brief, prompt, base), brief.current.text)
        result = RunResult(loop.name, "rehearsed", "dry-run", "the engine was asked to improve the brief")
    except TouchstoneError as error:
        if isinstance(error, Transient) and error.code in holds.COOLDOWN_CAUSES:
            holds.cool_down(loop.engine, error, store.schedule)
        outcome: Outcome = "blocked" if isinstance(error, Blocked) else "failed"
        result = RunResult(loop.name, outcome, error.code, f"the brief was not drafted: {error}")
        raise
    finally:
        store.ledger.finish_run(attempt.run, result)
        services.turn.release()
    return text


def _ask(services: Services, brief: LoopBrief, prompt: str, base: str) -> bytes:
    control, budget, record = services.control, services.budget, Record()
    budget.begin_phase(brief.loop.engine, None)
    make_engine(budget.engine_settings())  # A missing key is found before anything is booked.
    workspace = Workspace(control.mirror, open_sandbox(control.store.repository, brief.loop.engine))
    with workspace.copy(base, installed=False) as copy, workspace.session(copy, Role.AGENT, writable=False) as session:
        supplies = replace(session.supplies, env={**session.supplies.env, PHASE_VARIABLE: DRAFTING})
        budget.reserve(DRAFTING, _PHASE)
        try:
            engine, schema = make_engine(budget.engine_settings()), engine_answers.document_schema(_PHASE)
            return engine.compose(prompt, schema, replace(session, supplies=supplies), record)
        finally:
            budget.settle(DRAFTING, record)


def _text_of(answer: bytes, old: str) -> str:
    if not answer:
        raise engine_answers.inconclusive("the loop's engine gave no answer; a fixer cannot draft a brief")
    document = engine_answers.parse_document(answer, _PHASE)
    # A person must be able to read all that a brief says, so it gains no character that cannot be seen.
    seen = set(old)
    text = "".join(c for c in sanitize.printable(document.artifact) if c in seen or unicodedata.category(c) != "Cf")
    if document.outcome == "unchanged" or text.split() == old.split():
        return old
    refuse_credentials_in(text, "the drafted brief")
    if fault := artifact_fault(text, (), None):
        raise Blocked("artifact-invalid", f"the drafted brief is refused: {fault}")
    return f"{text.strip()}\n"
