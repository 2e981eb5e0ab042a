"""What the evaluation chain asks of the built-in pack."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import ValidationError

from touchstone import __version__
from touchstone.core.errors import TouchstoneError
from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.documents import Document, describe
from touchstone.evaluation.plans.schema import Manifest, Pack, Parameter, Plan, Stratum, System, SystemInput
from touchstone.evaluation.problems import Diagnostic
from touchstone.evaluation.repairs.benchmark import Benchmark
from touchstone.evaluation.repairs.entries import ROLE, Entry, PackParams
from touchstone.evaluation.repairs.repositories import repositories_for
from touchstone.evaluation.repairs.spending import CostLimits
from touchstone.evaluation.repairs.systems import SYSTEM_TYPE, SystemParams
from touchstone.evaluation.repairs.tasks import KINDS
from touchstone.evaluation.runs.built_in import Note, Options, Unit, UnitResult


def manifest() -> Manifest:
    return Manifest(
        name="repairs",
        version=__version__,
        description="Real fixes from a repository's history, graded by the tests that came with them.",
        input_systems=[SystemInput(name=ROLE, type=SYSTEM_TYPE)],
        input_schema=[Parameter(name="tasks", type="string"), Parameter(name="kinds", type="array")],
        strata=[Stratum(name="repository"), Stratum(name="kind", values=list(KINDS))],
    )


def check(pack: Pack, systems: Mapping[str, System], plan_folder: Path, document: Document) -> list[Diagnostic]:
    if ROLE not in systems:
        return []
    index = [each["id"] for each in document.data["packs"]].index(pack.id)
    at_pack, at_system = ("packs", index, "params"), ("systems", pack.systems[ROLE], "params")
    # The manifest's own check names a parameter that is unknown.
    params = {key: value for key, value in pack.params.items() if key in PackParams.model_fields}
    problems = []
    for model, data, keys in ((PackParams, params, at_pack), (SystemParams, systems[ROLE].params, at_system)):
        try:
            model.model_validate(data)
        except ValidationError as error:
            code = "system_error" if model is SystemParams else "parameter_error"
            faults = ((describe(fault, model), fault["loc"]) for fault in error.errors())
            problems += [document.problem(code, text, *keys, *place, subject=pack.id) for text, place in faults]
    if problems:
        return problems
    try:
        entry = Entry.of_plan(pack.id, params, systems[ROLE].params, plan_folder)
        with repositories_for(Path(document.path)) as repositories:
            entry.facts(repositories)
    except TouchstoneError as error:
        return [
            Diagnostic(**vars(each))
            if each.path
            else document.problem(each.code, each.message, *at_system, subject=pack.id)
            for each in error.problems
        ]
    if next(entry.items(), None) is None:
        message = f"{entry.tasks_file} has no task of these kinds; `touchstone eval mine` finds some"
        return [document.problem("no_tasks", message, *at_pack, subject=pack.id)]
    return []


def pin(pack: Pack, systems: Mapping[str, System], plan_folder: Path, lock_folder: Path) -> str:
    with repositories_for(lock_folder) as repositories:
        entry = Entry.of_plan(pack.id, pack.params, systems[ROLE].params, plan_folder)
        return entry.freeze(Folder(lock_folder), repositories)


def cost_limits(plan: Plan, plan_file: Path) -> CostLimits:
    limits: list[float | None] = []
    with repositories_for(plan_file) as repositories:
        for pack in (each for each in plan.packs if each.built_in):
            entry = Entry.of_plan(pack.id, pack.params, plan.systems_of(pack)[ROLE].params, plan_file.parent)
            limits += entry.limits(repositories) * pack.replicates
    return CostLimits(limits)


def run_units(units: Sequence[Unit], lock_folder: Path, out: Path, note: Note, options: Options) -> list[UnitResult]:
    with repositories_for(out) as repositories:
        entries = {
            name: Entry.of_lock(name, unit.pack.image, unit.systems[ROLE].params, Folder(lock_folder), repositories)
            for name, unit in {unit.pack.id: unit for unit in units}.items()
        }
        expected = CostLimits([limit for unit in units for limit in entries[unit.pack.id].limits(repositories)])
        if not options.finish_now:
            expected.require(options.budget_usd)
            options.progress(expected.sentence(options.budget_usd))
        return Benchmark(units, entries, repositories, Folder(out), note, options).run()
