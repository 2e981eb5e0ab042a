"""`touchstone eval estimate`: rates and means with their intervals, from a run's rows."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.cli import progress
from touchstone.cli.evaluation.arguments import existing_folder
from touchstone.cli.evaluation.envelope import answer, enveloped, require_extra
from touchstone.cli.options import add_json_option, whole_number
from touchstone.core.lazy import LazyModule
from touchstone.evaluation.estimates.wording import lines

if TYPE_CHECKING:
    from touchstone.evaluation.estimates import stage
else:
    stage = LazyModule("touchstone.evaluation.estimates.stage")

MAX_RESAMPLES = 1_000_000


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("run_dir", type=existing_folder, metavar="RUN_DIR", help="a folder that has an items.jsonl")
    summary = "split each figure by this stratum key; repeat it for each key alone and all of them crossed"
    parser.add_argument("-b", "--by", action="append", default=[], metavar="KEY", help=summary)
    summary = "check the rows' confidence against this outcome, in place of those that the lock names; repeatable"
    parser.add_argument("-c", "--calibrate", action="append", default=[], metavar="OUTCOME", help=summary)
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="the bootstrap's seed (default: %(default)s)")
    summary = "how often the bootstrap resamples each score (default: %(default)s)"
    parser.add_argument("--resamples", type=whole_number(1, MAX_RESAMPLES), default=2000, metavar="N", help=summary)
    summary = "the folder for estimates.json (default: RUN_DIR, unless it is sealed)"
    parser.add_argument("-o", "--out", type=Path, metavar="FOLDER", help=summary)
    add_json_option(parser)


@enveloped("run_dir")
def execute(args: Namespace) -> int:
    require_extra()
    with progress.working("Estimating", logged=not args.json):
        done = stage.estimate_run(
            args.run_dir, by=args.by, calibrate=args.calibrate, seed=args.seed, resamples=args.resamples, out=args.out
        )
    found = done.estimates
    result = {"path": str(done.path), "estimates": len(found.estimates), "items": found.items, "packs": found.packs}
    notes = [f"{pack} gives only a summary, which has no rows to estimate from." for pack in done.summary_only]
    head = f"Wrote {done.path}. Rows: {found.items:,}. Estimates: {len(found.estimates):,}."
    return answer(args, result, head, *(f"  {line}" for line in (*lines(found), *notes)), problems=done.warnings)
