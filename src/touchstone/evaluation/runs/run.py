"""Runs every unit of a frozen plan, and writes the run's folder."""

import platform
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone import __version__
from touchstone.core.lazy import LazyModule
from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.items import ITEMS
from touchstone.evaluation.plans.freeze import install
from touchstone.evaluation.plans.lock import LOCK, FrozenLock
from touchstone.evaluation.problems import Diagnostic, Refused
from touchstone.evaluation.runs.built_in import RUNS, Options, Unit, UnitResult, built_in
from touchstone.evaluation.runs.containers import output
from touchstone.evaluation.runs.environment import ENVIRONMENT, Cost, Environment
from touchstone.evaluation.runs.ledger import FINISHED, Ledger, open_ledger, read_events
from touchstone.evaluation.runs.merge import Merged, merge_rows
from touchstone.evaluation.runs.settings import Containment

if TYPE_CHECKING:
    from touchstone.evaluation.runs.containers import runner
else:
    runner = LazyModule("touchstone.evaluation.runs.containers.runner")


@dataclass(frozen=True)
class Finished:
    """`failed` has the run ids of the units that failed or wrote a bad row. Each has an error in `problems`."""

    units: int
    items: int
    failed: list[str]
    problems: list[Diagnostic]


def run_plan(
    lock_dir: Path, out: Path, options: Options | None = None, containment: Containment | None = None
) -> Finished:
    """A unit's failure is recorded and the run goes on. If this raises, the ledger has no `run_finished`."""
    source, folder = Folder(lock_dir), Folder(out)
    options, containment = options or Options(), containment or Containment()
    frozen = FrozenLock.read(source)
    units = list(_units(frozen, source))
    own, contained = [unit for unit in units if unit.pack.built_in], [unit for unit in units if not unit.pack.built_in]
    _check_options(options, containment, own, contained)
    folder.require_unsealed()
    _is_resumed(folder, frozen)
    containers = runner.ContainerRunner(contained, folder, containment) if contained else None
    with open_ledger(folder) as ledger:
        # Another process may have run here while the images were being found.
        is_resumed = _is_resumed(folder, frozen)
        if source.path.resolve() != folder.path.resolve():
            install(frozen, source, folder)
        environment = _environment(frozen, own, contained)
        ledger.note(
            "run_resumed" if is_resumed else "run_started",
            **environment.model_dump(include={"plan_hash", "backend", "isolation"}),
            plan_name=frozen.lock.plan_name,
            access_tier=frozen.lock.access_tier,
            units=len(units),
        )
        results = _run_built_in(own, out, ledger, options) if own else {}
        if containers:
            environment.proxy_digests = containers.proxy_digests
            for number, unit in enumerate(contained, len(own) + 1):
                options.progress(f"{unit.run_id}, unit {number} of {len(units)}")
                _note_start(ledger, unit)
                results[unit.run_id] = containers.run(unit)
                _note_end(ledger, unit, results[unit.run_id])
        return _finish(folder, ledger, environment, [(unit, results[unit.run_id]) for unit in units], containment)


def _units(frozen: FrozenLock, source: Folder) -> Iterator[Unit]:
    systems = frozen.lock.systems
    for pack in frozen.lock.packs:
        if undefined := sorted(set(pack.systems.values()) - set(systems)):
            message = f'{pack.id}: there is no system "{undefined[0]}"; add it to the plan, and freeze that again'
            raise source.refusal("system_undefined", message, LOCK)
        for replicate in range(len(pack.seeds)):
            yield Unit(pack, replicate, {role: systems[name] for role, name in pack.systems.items()})


def _check_options(options: Options, containment: Containment, own: list[Unit], contained: list[Unit]) -> None:
    if (options.budget_usd is not None or options.finish_now) and contained and not own:
        raise Refused(Diagnostic("run_error", "--budget and --finish are for the built-in pack, which this plan lacks"))
    declared = {host.lower() for unit in contained for host in unit.pack.egress}
    if unknown := sorted(set(containment.routes) - declared):
        raise Refused(Diagnostic("run_error", f"--route names {unknown[0]}, which no pack has in network.egress"))


def _is_resumed(folder: Folder, frozen: FrozenLock) -> bool:
    """Refuses a folder in which the run would replace results."""
    events, has_finished = read_events(folder, "run_error"), False
    if first := next(events, None):
        has_finished = any(event["event"] == FINISHED for event in events)
        is_built_in = all(pack.built_in for pack in frozen.lock.packs)
        if is_built_in and not has_finished and first.get("plan_hash") == frozen.sha256:
            return True
        held = "a finished run" if has_finished else "an unfinished run that this lock cannot resume"
    elif name := next(filter(folder.has, (RUNS, ITEMS, ENVIRONMENT)), None):
        held = name
    elif folder.has(LOCK) and not frozen.is_in(folder):
        held = f"another {LOCK}"
    else:
        return False
    raise Refused(Diagnostic("run_exists", f"already holds {held}; give --out a new folder", path=str(folder.path)))


def _run_built_in(units: Sequence[Unit], out: Path, ledger: Ledger, options: Options) -> dict[str, UnitResult]:
    for unit in units:
        _note_start(ledger, unit)
    results = {result.run_id: result for result in built_in.run_units(units, out, out, ledger.note, options)}
    for unit in units:
        _note_end(ledger, unit, results[unit.run_id])
    return results


def _note_start(ledger: Ledger, unit: Unit) -> None:
    ledger.note("unit_started", run_id=unit.run_id, image=unit.pack.image, seed=unit.seed)


def _note_end(ledger: Ledger, unit: Unit, result: UnitResult) -> None:
    seconds = round(result.wall_seconds, 3)
    if result.error:
        ledger.note("unit_failed", run_id=unit.run_id, error=result.error, wall_seconds=seconds)
        return
    ledger.note(
        "unit_finished",
        run_id=unit.run_id,
        exit_code=result.exit_code,
        image_digest=unit.pack.image,
        termination=result.termination,
        egress_enforced=result.egress_enforced,
        wall_seconds=seconds,
    )


def _environment(frozen: FrozenLock, own: list[Unit], contained: list[Unit]) -> Environment:
    return Environment(
        touchstone_version=__version__,
        python=platform.python_version(),
        platform=platform.platform(),
        backend="builtin+docker" if own and contained else "builtin" if own else "docker",
        isolation="sandbox" if own else "container",
        plan_hash=frozen.sha256,
    )


def _finish(
    folder: Folder,
    ledger: Ledger,
    environment: Environment,
    ended: Sequence[tuple[Unit, UnitResult]],
    containment: Containment,
) -> Finished:
    merged = merge_rows([unit for unit, _ in ended], folder)
    problems, failed = [], []
    for unit, result in ended:
        cost = merged.costs[unit.pack.id]
        cost.units, cost.wall_seconds = cost.units + 1, round(cost.wall_seconds + round(result.wall_seconds, 3), 3)
        if failure := _failure(unit, result, merged, containment):
            failed.append(unit.run_id)
            problems.append(Diagnostic(failure[0], f"{unit.run_id}: {failure[1]}", subject=unit.run_id))
        elif missing := _missing_results(unit, merged, folder):
            problems.append(Diagnostic("no_results", f"{unit.run_id}: {missing}", "warning", subject=unit.run_id))
        problems += result.problems
    enforced = [result.egress_enforced for _, result in ended if result.egress_enforced is not None]
    costs = list(merged.costs.values())
    environment.egress_enforced = all(enforced) if enforced else None
    environment.image_digests = sorted({unit.pack.image for unit, result in ended if not result.error})
    environment.cost = Cost(wall_seconds=round(sum(cost.wall_seconds for cost in costs), 3), packs=costs)
    folder.write(ENVIRONMENT, environment.to_bytes())
    if merged.renamed:
        ledger.note("pack_id_overwritten", records=merged.renamed)
    if merged.left_out:
        ledger.note("rows_unreadable", units=dict(merged.left_out))
    items = merged.kept.total()
    ledger.note(FINISHED, items=items, failures=len(failed), egress_enforced=environment.egress_enforced)
    return Finished(len(ended), items, failed, [*problems, *merged.problems])


def _failure(unit: Unit, result: UnitResult, merged: Merged, containment: Containment) -> tuple[str, str] | None:
    """Its code and its cause."""
    if result.error:
        return "unit_failed", f"it could not be run: {result.error}"
    if result.termination == "timeout":
        return "timeout", f"it was killed after {containment.timeout_seconds} s; allow more with --timeout"
    if result.termination == "out_of_memory":
        fix = "raise resources.memory_mb in its manifest"
        return "out_of_memory", f"it needed more than its {unit.pack.resources.memory_mb} MiB of memory; {fix}"
    if result.termination == "cancelled":
        limits = f"{containment.output_mb} MiB (see --output-limit) or {output.MAX_ENTRIES:,} files"
        return "output_too_large", f"it was stopped, as it wrote more than {limits}"
    if result.exit_code:
        return "unit_failed", f"it exited with code {result.exit_code}"
    if count := merged.left_out[unit.run_id]:
        return "rows_unreadable", f"{count} of its {count + merged.kept[unit.run_id]} rows were left out"
    return None


def _missing_results(unit: Unit, merged: Merged, folder: Folder) -> str | None:
    if unit.pack.emits_items:
        return None if merged.kept[unit.run_id] else f"it wrote no row to {ITEMS}"
    return None if folder.has(f"{unit.folder}/{output.SUMMARY}") else f"it wrote no {output.SUMMARY}"
