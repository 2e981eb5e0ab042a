"""`touchstone eval compare`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.cli import output
from touchstone.cli.evaluation.arguments import dollars
from touchstone.cli.evaluation.envelope import answer, enveloped, hide_stages, require_extra
from touchstone.cli.options import add_json_option
from touchstone.cli.progress import working
from touchstone.core.lazy import LazyModule
from touchstone.evaluation.plans.check import PlanFile
from touchstone.evaluation.problems import refuse_errors
from touchstone.evaluation.repairs.pack import cost_limits
from touchstone.evaluation.runs.built_in import Options

if TYPE_CHECKING:
    from touchstone.evaluation import chain
else:
    chain = LazyModule("touchstone.evaluation.chain")


def configure(parser: ArgumentParser) -> None:
    summary = "the plan (default: %(default)s)"
    parser.add_argument(
        "plan", nargs="?", type=Path, default=Path("evaluation/plan.yaml"), metavar="PLAN", help=summary
    )
    summary = "the most to spend on models, over all starts of this run; needed if any model is paid for"
    parser.add_argument("--budget", type=dollars, metavar="USD", help=summary)
    summary = "grade with this card (default: one for the built-in pack)"
    parser.add_argument("-s", "--score-card", type=Path, metavar="FILE", help=summary)
    summary = "the folder for the bundle (default: run-HASH, beside the plan)"
    parser.add_argument("-o", "--out", type=Path, metavar="FOLDER", help=summary)
    parser.add_argument("--dry-run", action="store_true", help="show the most that it can spend, and run nothing")
    add_json_option(parser)


@enveloped("plan")
def execute(args: Namespace) -> int:
    require_extra()
    hide_stages()
    if args.dry_run:
        return _show_cost_limits(args)
    with working("comparing"):
        options = Options(args.budget, (lambda _: None) if args.json else output.note)
        done = chain.evaluate(args.plan, args.out, args.score_card, options)
    again = ["This plan has been run, so nothing was spent. For another run, give --out a new folder.\n"]
    chart = [f"Chart:  {done.bundle / chain.CHART}"] if done.comparison else []
    lines = [*(again if done.was_sealed else ()), *([*done.comparison.lines, ""] if done.comparison else ())]
    lines += [f"Report: {done.report}", *chart, f"Bundle: {done.bundle}"]
    comparison = done.comparison and done.comparison.model_dump()
    result = {"path": str(done.bundle), "report": str(done.report), "comparison": comparison}
    return answer(args, result, *lines, problems=done.problems)


def _show_cost_limits(args: Namespace) -> int:
    file = PlanFile.read(args.plan)
    warnings = refuse_errors(file.own_problems())
    expected = cost_limits(file.plan, args.plan)
    result = {"path": str(args.plan), "attempts": len(expected.limits), "most_usd": expected.most_usd}
    return answer(args, result, expected.sentence(args.budget), problems=warnings)
