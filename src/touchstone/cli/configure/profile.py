"""`touchstone profile`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.cli import options, output
from touchstone.cli.configure import detection
from touchstone.config.locate import find_config
from touchstone.core.errors import Blocked, UsageError
from touchstone.core.lazy import LazyModule
from touchstone.stacks.detect import detect
from touchstone.stacks.tree import CheckoutTree
from touchstone.system.git import work_tree_root

if TYPE_CHECKING:
    from touchstone.stacks import refresh as refreshing
else:
    # It brings pydantic and tomlkit, which `profile detect` does without.
    refreshing = LazyModule("touchstone.stacks.refresh")


def configure(parser: ArgumentParser) -> None:
    add = options.Subcommands(parser).add
    add("detect", _detect, "show the targets, stacks and gates; needs no configuration").add_argument(
        "--path", type=Path, default=Path(), metavar="FOLDER", help="a folder in the repository (default: this one)"
    )
    diff = add("diff", _refresh, "show how the generated layer differs from the repository; exit 3 if it does")
    diff.set_defaults(write=False, show_diff=True)
    refresh = add("refresh", _refresh, "bring the generated layer up to date")
    refresh.set_defaults(show_diff=False)
    mode = refresh.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="write nothing, and exit 3 on drift (the default)")
    mode.add_argument("--write", action="store_true", help="replace the generated layer")


def _detect(args: Namespace) -> int:
    folder = args.path.expanduser().absolute()
    if not folder.is_dir():
        raise UsageError("path-missing", "there is no such folder; correct --path", path=str(folder))
    found = detect(CheckoutTree(work_tree_root(folder) or folder))
    if args.json:
        return output.answer(args, detection.as_json(found))
    output.say(detection.as_text(found))
    detection.warn(found)
    return 0


def _refresh(args: Namespace) -> int:
    refresh = refreshing.plan_refresh(find_config(args.config))
    detection.warn(refresh.detection)
    if not refresh.has_drifted:
        return output.answer(args, {"changed": [], "diff": ""}, f"{refresh.name} is current.")
    diff = refresh.diff()
    if args.write:
        refresh.write()
        return output.answer(args, {"changed": [refresh.name], "diff": diff}, f"Wrote {refresh.name}.")
    advice = f"{refresh.name} has drifted from the repository; run `touchstone profile refresh --write`."
    lines = [diff, advice] if args.show_diff else [advice]
    return output.answer(args, {"changed": [], "diff": diff}, *lines, code=Blocked.exit_code)
