"""`touchstone eval grade`."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from touchstone.cli.evaluation.arguments import existing_file, existing_folder
from touchstone.cli.evaluation.envelope import answer, enveloped
from touchstone.cli.options import add_json_option
from touchstone.evaluation.bundles.folder import escaped
from touchstone.evaluation.grades.figures import stratum_text
from touchstone.evaluation.grades.run import grade_run
from touchstone.evaluation.grades.schema import GradedIndicator, Measured


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("run_dir", type=existing_folder, metavar="RUN_DIR", help="the run folder or bundle")
    parser.add_argument(
        "-s", "--score-card", type=existing_file, required=True, metavar="FILE", help="the levels and their thresholds"
    )
    parser.add_argument("-a", "--audit", type=existing_file, metavar="FILE", help="an assessor's responses")
    parser.add_argument(
        "-p", "--prior", type=existing_folder, metavar="FOLDER", help="an earlier run, to grade the change"
    )
    parser.add_argument(
        "-o",
        "--out",
        type=Path,
        metavar="FOLDER",
        help="for scorecard.json (default: RUN_DIR, unless sealed)",
    )
    add_json_option(parser)


@enveloped("run_dir")
def execute(args: Namespace) -> int:
    graded = grade_run(args.run_dir, args.score_card, audit=args.audit, prior=args.prior, out=args.out)
    card = graded.scorecard
    result = {
        "path": str(graded.path),
        "estimates": str(graded.estimates),
        "indicators": len(card.indicators),
        "access_tier": card.access_tier,
        "verdicts": Counter(grade.verdict for grade in card.indicators),
    }
    lines = [
        f"{graded.path}: {graded.estimates} graded with {card.score_card_name}, at access tier {card.access_tier}",
        *(line for grade in card.indicators for line in grade_lines(grade)),
    ]
    # The text already says which grades are inconclusive.
    problems = [warning for warning in graded.warnings if args.json or warning.code != "indeterminate"]
    return answer(args, result, *map(escaped, lines), problems=problems)


def grade_lines(grade: GradedIndicator) -> Iterator[str]:
    """Not yet escaped for a terminal."""
    level = grade.level or "ungraded"
    if grade.between:
        level = f"inconclusive, {' or '.join([*grade.between, 'no grade'][:2])}"
    elif grade.ceiling and grade.level != grade.uncapped_level:
        level += f", held down from {grade.uncapped_level} by the {str(grade.ceiling_reason).replace('_', ' ')} ceiling"
    yield ""
    yield f"{grade.id}: {level}" + (f" ({grade.name})" if grade.name else "")
    if grade.expression and grade.value is not None:
        yield f"  {' '.join(grade.expression.split())} = {grade.value:.4g}"
    yield from (f"  {_figure(measured)}" for measured in grade.measured if measured.value is not None)
    if note := grade.reason or (grade.audit and grade.audit.evidence) or (grade.rule and grade.rule.description):
        yield f"  {' '.join(note.split())}"


def _figure(measured: Measured) -> str:
    ref = measured.ref
    kind = [] if ref.source == "estimate" else [ref.source.replace("_", " ")]
    where = [*kind, *(["prior run"] if ref.bundle == "prior" else []), *filter(None, [stratum_text(measured.stratum)])]
    text = f"{ref.name}{' [' + ', '.join(where) + ']' if where else ''}: {measured.value:.4g}"
    interval = "" if measured.low is None else f"95% interval {measured.low:.4g} to {measured.high:.4g}, "
    change = measured.difference
    return f"{text} ({interval}n={measured.n})" + (f"; {change.comparison}, as {change.reason}" if change else "")
