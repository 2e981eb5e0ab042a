"""`touchstone hosted`: runs one job of the GitHub Actions workflow."""

from argparse import ArgumentParser, Namespace
from secrets import token_hex

from touchstone.cli import output
from touchstone.deploy.actions.job import ActionsJob
from touchstone.deploy.actions.steps import install, pending_repairs, run_job, write_step_summary
from touchstone.deploy.actions.workflow import JOBS


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("stage", choices=("install", *JOBS), metavar="STAGE", help=f"install, {', '.join(JOBS)}")
    parser.add_argument("--for-stage", choices=JOBS, default="analysis", help="the job that `install` is for")


def execute(args: Namespace) -> int:
    # A runner obeys `##[command]` anywhere in a line, and our log quotes models, gates and installers.
    output.say(f"::stop-commands::{token_hex(16)}")
    if args.stage == "install":
        install(ActionsJob.open(args.for_stage, args.config))
        return 0
    job = ActionsJob.open(args.stage, args.config)
    results = run_job(job)
    repairs = pending_repairs(job.repository) if job.is_last else []
    for text in (*map(str, results), *repairs):
        output.say(text)
    write_step_summary(repairs)
    # A blocked run that needs nobody is no fault, and must not turn the workflow red.
    return int(bool(repairs) or any(result.outcome == "failed" for result in results))
