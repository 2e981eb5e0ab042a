"""Takes a plan through every step, to a sealed bundle and its report. A step that is done is not done again."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.bundles.seal import seal
from touchstone.evaluation.bundles.verify import verify_bundle
from touchstone.evaluation.comparison.extent import EXTENT, Extent
from touchstone.evaluation.comparison.schema import COMPARISON, Comparison
from touchstone.evaluation.comparison.stage import compare_systems
from touchstone.evaluation.documents import Document
from touchstone.evaluation.estimates.stage import estimate_run
from touchstone.evaluation.grades.card import CARD_ERROR, CardFile
from touchstone.evaluation.grades.default import default_card
from touchstone.evaluation.grades.run import grade_run
from touchstone.evaluation.plans.freeze import freeze_plan, install
from touchstone.evaluation.plans.lock import FrozenLock, Lock
from touchstone.evaluation.problems import Diagnostic, refuse_errors
from touchstone.evaluation.report.chart import chart_svg
from touchstone.evaluation.report.write import write_report
from touchstone.evaluation.runs.built_in import Options, Unfinished
from touchstone.evaluation.runs.ledger import LEDGER, has_finished
from touchstone.evaluation.runs.run import run_plan
from touchstone.system import folders

CHART, CARD = "comparison.svg", "score-card.yaml"
_STRATA = ("repository", "kind")


@dataclass(frozen=True)
class Evaluated:
    """Only a plan of built-in packs has a comparison. `was_sealed` means that nothing was run this time."""

    bundle: Path
    report: Path
    comparison: Comparison | None
    was_sealed: bool
    problems: list[Diagnostic]


def evaluate(plan: Path, out: Path | None, card: Path | None, options: Options) -> Evaluated:
    """The default folder is named after the lock, so the same plan finds its own run, and a changed one starts anew."""
    if card:
        refuse_errors(CardFile.of(Document.read(card, CARD_ERROR)).faults)
    with TemporaryDirectory(prefix="touchstone-lock-") as scratch:
        frozen = freeze_plan(plan, Path(scratch))
        folder = Folder(out or plan.parent / f"run-{frozen.sha256[:8]}")
        was_sealed, lock = folder.sealed, FrozenLock.of(frozen.lock)
        if was_sealed and not lock.is_in(folder):
            folder.require_unsealed()
        if not was_sealed:
            _announce(folder, plan, options)
            install(lock, Folder(Path(scratch)), folder)
    problems = list(frozen.problems)
    if not (was_sealed or has_finished(folder)):
        try:
            problems += run_plan(folder.path, folder.path, options).problems
        except Unfinished as stop:
            problems.append(Diagnostic(stop.code, stop.problems[0].message, "warning"))
            folder = _copy_so_far(folder)
            if not folder.sealed:
                problems += run_plan(folder.path, folder.path, Options(finish_now=True)).problems
    if not folder.sealed:
        problems += _analyze(folder, frozen.lock, card)
        problems += seal(folder.path).warnings
    elif card and not (folder.has(CARD) and folder.read(CARD) == card.read_bytes()):
        fix = f"apply this one with `touchstone eval grade {folder.path} --score-card {card} --out DIR`"
        problems.append(Diagnostic("bundle_sealed", f"the bundle was sealed with another card; {fix}", "warning"))
    problems += refuse_errors(verify_bundle(folder.path).problems)
    comparison = folder.load(COMPARISON, Comparison) if folder.has(COMPARISON) else None
    return Evaluated(folder.path, write_report(folder.path).path, comparison, was_sealed, problems)


def _copy_so_far(run: Folder) -> Folder:
    """A sealed run cannot be resumed, so the results so far are sealed in a copy."""
    name = run.path.resolve().name
    copy = Folder(run.path.with_name(f"{name}-first-{run.load(EXTENT, Extent).made}"))
    if not copy.sealed:
        folders.remove(copy.path)
        folders.copy(run.path.resolve(), copy.path)
    return copy


def _announce(folder: Folder, plan: Path, options: Options) -> None:
    options.progress(f"{'Going on with' if folder.has(LEDGER) else 'Starting'} the run in {folder.path}.")
    for other in (Folder(each) for each in sorted(plan.parent.glob("run-*/")) if each != folder.path):
        if other.has(LEDGER) and not (other.sealed or folder.has(LEDGER)):
            options.progress(f"{other.path} is unfinished too, and is left as it is.")


def _analyze(folder: Folder, lock: Lock, card: Path | None) -> list[Diagnostic]:
    is_benchmark = all(pack.built_in for pack in lock.packs)
    estimated = estimate_run(folder.path, by=_STRATA if is_benchmark else (), seed=lock.root_seed)
    # Several systems are always pooled in estimates.json, and the report shows none of those figures.
    warnings = [each for each in estimated.warnings if not (is_benchmark and each.code == "packs_pooled")]
    if is_benchmark:
        comparison = compare_systems(folder.path)
        folder.write(COMPARISON, f"{comparison.model_dump_json(indent=2)}\n".encode())
        folder.write(CHART, chart_svg(comparison).encode())
    if card:
        folder.write(CARD, card.read_bytes())
        warnings += grade_run(folder.path, card).warnings
    elif is_benchmark:
        kinds = sorted({cell.stratum["kind"] for cell in estimated.estimates.estimates if "kind" in cell.stratum})
        # Its warnings name inconclusive grades, which the report shows, and with this card many are.
        grade_run(folder.path, folder.write(CARD, default_card([each.id for each in lock.packs], kinds).encode()))
    return warnings
