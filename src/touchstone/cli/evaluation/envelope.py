"""Prints an `eval` command's answer: sentences, or with --json one envelope and nothing else."""

import functools
import importlib.util
import logging
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from touchstone import __version__
from touchstone.cli import output
from touchstone.cli.options import Execute
from touchstone.core.errors import Problem, TouchstoneError
from touchstone.evaluation.problems import Diagnostic, Refused

VERSION = 1
_EXTRA = ("anyascii", "numpy", "pymupdf_fonts", "reportlab", "scipy")


def answer(args: Namespace, result: Mapping[str, object], *lines: str, problems: Sequence[Problem] = ()) -> int:
    """Returns the exit code, which is 1 if any problem is an error."""
    ok = all(problem.severity != "error" for problem in problems)
    if args.json:
        head = {"touchstone_version": __version__, "envelope": VERSION, "command": args.typed.split()[-1], "ok": ok}
        output.say_json({**head, "problems": [_fields(problem) for problem in problems], "result": result})
    else:
        if lines:
            output.say("\n".join(lines))
        output.report(problems)
    return 0 if ok else 1


def enveloped(argument: str) -> Callable[[Execute], Execute]:
    """Has a command's failures printed as its answers are. `argument` holds the path that it was given."""

    def decorate(execute: Execute) -> Execute:
        @functools.wraps(execute)
        def run(args: Namespace) -> int:
            if args.json:
                logging.getLogger("touchstone").handlers = [logging.NullHandler()]
            try:
                return execute(args)
            except BrokenPipeError:
                raise
            except Exception as error:
                failure: TouchstoneError = output.as_touchstone_error(error)
                path: Path | None = getattr(args, argument)
                answer(args, {"path": path and str(path)}, problems=failure.problems)
                return failure.exit_code

        return run

    return decorate


def hide_stages() -> None:
    """For a command that takes many runs through the pipeline, whose own lines would bury its progress."""
    for handler in logging.getLogger("touchstone").handlers:
        handler.setLevel(logging.WARNING)


def require_extra() -> None:
    """Call it before the import of a module that needs one of the extra's libraries."""
    if missing := [name for name in _EXTRA if importlib.util.find_spec(name) is None]:
        fix = "install Touchstone again from its clone, with the extra: pipx install --force '.[eval]'"
        raise Refused(Diagnostic("extra_missing", f"this command needs {', '.join(missing)}; {fix}"))


def _fields(problem: Problem) -> dict[str, object]:
    return asdict(Diagnostic(**{**asdict(problem), "code": problem.code.replace("-", "_")}))
