"""`touchstone eval mine`"""

import os
import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from touchstone.cli import options, output
from touchstone.cli.evaluation.envelope import answer, enveloped, hide_stages
from touchstone.cli.progress import working
from touchstone.config.files import BUILTIN
from touchstone.core.errors import UsageError
from touchstone.core.sanitize import counted
from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.problems import Diagnostic, Refused
from touchstone.evaluation.repairs.collecting import Collection
from touchstone.evaluation.repairs.plan_file import PLAN, plan_text
from touchstone.evaluation.repairs.repositories import Opened, Repositories, repositories_for
from touchstone.evaluation.repairs.swe_bench import read_instances
from touchstone.evaluation.repairs.tasks import TASKS, Source
from touchstone.fleet.operations.roster import chosen
from touchstone.system.git import work_tree_root

_SYSTEMS = {"engine": "NAME", "model": "NAME", "brief": "FILE"}


def configure(parser: ArgumentParser) -> None:
    summary = "the checkouts to mine (default: the fleet or the repository of this folder)"
    parser.add_argument("paths", nargs="*", type=Path, metavar="CHECKOUT", help=summary)
    parser.add_argument("--project", type=Path, metavar="FILE", help="mine the members of this project file")
    options.add_checkouts_option(parser)
    options.add_member_option(parser)
    summary = "the tasks to find in each repository (default: 10, or every instance)"
    parser.add_argument("--tasks", type=options.whole_number(1), metavar="N", help=summary)
    summary = "take the fixes from these SWE-bench instances, in JSON or JSON lines"
    parser.add_argument("--swe-bench", type=Path, metavar="FILE", help=summary)
    for key, metavar in _SYSTEMS.items():
        summary = f"put a system with this {key} in the plan; may be repeated"
        parser.add_argument(f"--{key}", action="append", default=[], metavar=metavar, help=summary)
    summary = "the folder for the plan and the tasks (default: %(default)s)"
    parser.add_argument("-o", "--out", type=Path, default=Path("evaluation"), metavar="FOLDER", help=summary)
    options.add_json_option(parser)


@enveloped("out")
def execute(args: Namespace) -> int:
    out, others = Folder(args.out), list(_other_systems(args))
    out.require_unsealed()
    hide_stages()
    if others and out.has(PLAN):
        raise out.refusal("plan_exists", "is there already; add the system to it, or give another --out", PLAN)
    instances = read_instances(args.swe_bench) if args.swe_bench else None
    with repositories_for(args.out) as repositories, working("mining") as work:
        opened = list(_opened(args, repositories))
        collection = Collection(out, work.doing, (lambda _: None) if args.json else output.say)
        if instances:
            collection.take_instances(opened, instances, args.tasks)
        for each in () if instances else opened:
            collection.mine(each, args.tasks or 10)
    if not collection.tasks:
        raise Refused(Diagnostic("no_tasks", "no fix made a task, so no plan was written"), *collection.warnings)
    if not out.has(PLAN):
        name = opened[0].name if len(opened) == 1 else f"{len(opened)} repositories"
        out.write(PLAN, plan_text(f"Repairs in {name}", others).encode())
    count, plan = len(collection.tasks), out.place(PLAN)
    result = {"path": plan, "tasks": count, "passed_over": collection.passed_over}
    lines = f"{out.place(TASKS)}: {counted(count, 'task')}", f"Next: touchstone eval compare {shlex.quote(plan)}"
    return answer(args, result, *lines, problems=collection.warnings)


def _other_systems(args: Namespace) -> Iterator[dict[str, str]]:
    yield from ({key: value} for key in ("engine", "model") for value in getattr(args, key))
    for brief in args.brief:
        if not (brief.startswith(BUILTIN) or Path(brief).is_file()):
            raise UsageError("bad-arguments", f"--brief: there is no file {brief}")
        yield {
            "brief": brief if brief.startswith(BUILTIN) else os.path.relpath(Path(brief).resolve(), args.out.resolve())
        }


def _opened(args: Namespace, repositories: Repositories) -> Iterator[Opened]:
    is_fleet_here = not (args.paths or args.config) and options.PROJECT_FILE.exists()
    project = args.project or (options.PROJECT_FILE if is_fleet_here else None)
    if args.config and (project or len(args.paths) > 1):
        raise UsageError("bad-arguments", "--config is for one repository")
    if args.member and not project:
        raise UsageError("bad-arguments", "--member is for a fleet; name its project file with --project")
    if project:
        source = Source(project=str(project), checkouts=args.checkouts and str(args.checkouts)).resolved(Path())
        slugs = chosen(repositories.members_of(source), args.member, project)
        yield from (repositories.open(source, slug) for slug in slugs)
    for path in args.paths or ([] if project else [Path()]):
        root = work_tree_root(path) if path.is_dir() else None
        if root is None and not args.config:
            raise UsageError(
                "repository-error", "is not a git checkout; name one, or --project", path=str(path.absolute())
            )
        source = Source(checkout=str(root or path), config=args.config and str(args.config))
        yield repositories.open(source.resolved(Path()), None)
