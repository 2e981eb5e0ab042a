"""Has every system try every task. A row is written as its attempt ends, so a run that is killed goes on from there."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from touchstone.core import sanitize
from touchstone.core.errors import TouchstoneError, Transient
from touchstone.core.reporting import reasons
from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.comparison.extent import EXTENT, Extent
from touchstone.evaluation.problems import Diagnostic, Refused
from touchstone.evaluation.repairs import rows
from touchstone.evaluation.repairs.attempt import Attempted, attempt
from touchstone.evaluation.repairs.entries import Entry
from touchstone.evaluation.repairs.hidden_tests import Unfit
from touchstone.evaluation.repairs.mining import MACHINE_FAULTS
from touchstone.evaluation.repairs.past import Past
from touchstone.evaluation.repairs.repositories import Repositories
from touchstone.evaluation.repairs.spending import AttemptBudget, Spending
from touchstone.evaluation.repairs.tasks import KINDS, Kind, Task
from touchstone.evaluation.runs.built_in import Note, Options, Unfinished, Unit, UnitResult
from touchstone.system.secrets import safe_to_show

_MOST_INSTALLED = 8
# With these reasons the system has failed the task. Any other failure is not its fault, and stops the run.
_SYSTEM_FAULTS = (
    *("engine-failed", "engine-timeout", "budget-exceeded", "disk-limit", "contract-inconclusive", "proof-required"),
    *("read-only-violated", "allowlist-violated", "artifact-invalid", "credential-found", "change-too-large"),
    *("change-unreadable", "gate-cannot-run"),
)


class _Work(NamedTuple):
    unit: Unit
    kind: Kind


class _BudgetSpent(Exception):
    pass


class Benchmark:
    def __init__(
        self,
        units: Sequence[Unit],
        entries: Mapping[str, Entry],
        repositories: Repositories,
        out: Folder,
        note: Note,
        options: Options,
    ) -> None:
        self._units, self._entries, self._repositories = units, entries, repositories
        self._out, self._note, self._options = out, note, options
        self._spending = Spending(out, options.budget_usd)
        self._done = {unit.run_id: rows.written(out, unit) for unit in units}
        self._total = sum(len(list(entries[unit.pack.id].items())) for unit in units)
        self._extent = out.load(EXTENT, Extent) if options.finish_now and out.has(EXTENT) else Extent()

    def run(self) -> list[UnitResult]:
        """Raises `Unfinished` if more money or another try could make more attempts."""
        extent, finish_now = self._extent, self._options.finish_now
        try:
            if not finish_now:
                self._take_tasks()
        except _BudgetSpent:
            extent.budget_ran_out = True
        finally:
            extent.planned, extent.made, extent.spent_usd = self._total, self._count, round(self._spending.spent, 6)
            self._out.write(EXTENT, f"{extent.model_dump_json(indent=2)}\n".encode())
        causes = (extent.not_installed | extent.left_out).items()
        warnings = [Diagnostic("task_not_run", f"{task}: {why}", "warning", subject=task) for task, why in causes]
        if (extent.budget_ran_out or extent.not_installed) and not finish_now:
            fix = "with a higher --budget" if extent.budget_ran_out else "once they can be"
            stop = Diagnostic("run_unfinished", f"{' '.join(extent.sentences())} Run it again {fix}, and it goes on")
            raise (Unfinished if all(self._done.values()) else Refused)(stop, *warnings)
        if not self._count:
            raise Refused(Diagnostic("no_tasks", "no task was run"), *warnings)
        return [
            UnitResult(
                unit.run_id,
                sum(row.cost["seconds"] for row in self._done[unit.run_id].values()),
                problems=[*self._early_endings(unit), *(warnings if unit is self._units[-1] else ())],
            )
            for unit in self._units
        ]

    @property
    def _count(self) -> int:
        return sum(map(len, self._done.values()))

    def _take_tasks(self) -> None:
        """The repositories take turns, so that a budget which runs out leaves some tasks of each."""
        waiting = self._waiting()
        by_repository: dict[str, list[Task]] = {}
        for task in waiting:
            by_repository.setdefault(task.repository, []).append(task)
        pasts = {name: Past(self._repositories.open(tasks[0].source, name)) for name, tasks in by_repository.items()}
        ordered = [pasts[name].opened.history.oldest_first(tasks) for name, tasks in by_repository.items()]
        for task in filter(None, itertools.chain.from_iterable(itertools.zip_longest(*ordered))):
            past = pasts[task.repository]
            if self._install(past, task):
                for work in waiting[task]:
                    self._try(past, task, work)
            if sum(each.base is not None for each in pasts.values()) > _MOST_INSTALLED:
                past.clear()

    def _waiting(self) -> dict[Task, list[_Work]]:
        waiting: dict[Task, list[_Work]] = {}
        for unit in self._units:
            for task, kind in self._entries[unit.pack.id].items():
                if rows.item_id(task, kind) not in self._done[unit.run_id]:
                    waiting.setdefault(task, []).append(_Work(unit, kind))
        # Systems follow one another on each item, so that the results come in pairs.
        return {
            task: sorted(each, key=lambda w: (KINDS.index(w.kind), w.unit.replicate)) for task, each in waiting.items()
        }

    def _install(self, past: Past, task: Task) -> bool:
        """False if the task cannot be run, and then the reason is recorded."""
        try:
            past.move_to(task)
        except (Unfit, TouchstoneError) as error:
            if isinstance(error, Transient | Refused) or getattr(error, "code", "") in MACHINE_FAULTS:
                raise
            tasks = self._extent.left_out if isinstance(error, Unfit) else self._extent.not_installed
            tasks[task.id] = sanitize.gist(safe_to_show(str(error)), 400)
            self._note("task_not_run", task=task.id, reason=tasks[task.id])
            return False
        return True

    def _try(self, past: Past, task: Task, work: _Work) -> None:
        unit, item = work.unit, rows.item_id(task, work.kind)
        loop = self._entries[unit.pack.id].system.loop_in(past.opened.repository, work.kind)
        budget = AttemptBudget(self._spending, f"{unit.run_id} {item}", loop.engine)
        self._note("attempt_started", run_id=unit.run_id, item_id=item)
        ended = attempt(past, loop, task, work.kind, budget)
        if budget.was_cut or (budget.is_lowered and ended.result.reason == "budget-exceeded"):
            raise _BudgetSpent
        _stop_unless_fair(ended, budget, unit)
        self._done[unit.run_id][item] = rows.write(self._out, unit, task, work.kind, ended, budget)
        cause = "the hidden tests fail" if ended.grade else ended.result.reason
        verdict = "resolved" if ended.is_resolved else f"not resolved ({cause})"
        spent = f"; ${self._spending.spent:,.2f} spent" if self._spending.spent else ""
        self._options.progress(f"[{self._count}/{self._total}] {unit.pack.id}, {item}: {verdict}{spent}")

    def _early_endings(self, unit: Unit) -> Iterator[Diagnostic]:
        """A system that keeps crashing or timing out has a low score that other settings might raise."""
        ends = Counter(rows.reason_of(self._out, row) for row in self._done[unit.run_id].values())
        if troubles := [f"{count} as {reason}" for reason, count in ends.most_common() if reasons.is_trouble(reason)]:
            message = f"of the {ends.total()} attempts of {unit.run_id}, some ended early: {', '.join(troubles)}"
            advice = f"their traces are in {self._out.place(unit.folder)}"
            yield Diagnostic("attempts_failed", f"{message}; {advice}", "warning", subject=unit.pack.id)


def _stop_unless_fair(ended: Attempted, budget: AttemptBudget, unit: Unit) -> None:
    result = ended.result
    never_began = (
        result.reason in ("engine-failed", "engine-timeout") and budget.engine.spec.metered and not budget.usage.tokens
    )
    is_own = result.reason in _SYSTEM_FAULTS or reasons.reason(result.reason).kind is reasons.Kind.FINE
    was_rejected = budget.was_rejected and result.reason in ("engine-failed", "contract-inconclusive")
    if never_began or was_rejected or not is_own:
        advice = "This attempt does not count. Once that is put right, the same command goes on from here"
        raise Refused(Diagnostic(result.reason, f"{unit.pack.id}: {result.detail}\n{advice}", subject=unit.pack.id))
