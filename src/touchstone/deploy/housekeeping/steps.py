"""A removal is a list of steps that are shown first. Each can be repeated."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from touchstone.core.errors import TouchstoneError
from touchstone.deploy.housekeeping.storage import discard


class Stage(IntEnum):
    """A stage starts only if the earlier ones succeeded, so what a second try needs is still there."""

    STOP = 1
    FORGE = 2
    DATA = 3
    SETTINGS = 4


class Step(NamedTuple):
    """`undo` carries out the step. It may return something that is left for a person to do."""

    stage: Stage
    what: str
    undo: Callable[[], "Left | None"]


class Left(NamedTuple):
    """What Touchstone cannot undo, or must not, and what a person does about it."""

    what: str
    next: str


class Failure(NamedTuple):
    what: str
    why: str


Item = Step | Left


def sort_out(items: Iterable[Item]) -> tuple[list[Step], list[Left]]:
    listed = list(items)
    steps = sorted((each for each in listed if isinstance(each, Step)), key=lambda step: step.stage)
    return steps, list(dict.fromkeys(each for each in listed if isinstance(each, Left)))


def carry_out(steps: Sequence[Step]) -> Iterator[Item | Failure]:
    """Yields each step that is done, what it left, and each failure."""
    failed: Stage | None = None
    for step in steps:
        if failed and step.stage > failed:
            return
        try:
            left = step.undo()
        except (TouchstoneError, OSError) as error:
            failed = step.stage
            yield Failure(step.what, str(error))
        else:
            yield from filter(None, (step, left))


def within(name: str, items: Iterable[Item]) -> Iterator[Item]:
    return (each._replace(what=f"{name}: {each.what}") for each in items)


def deletion(stage: Stage, path: Path, up_to: Path | None = None) -> Step:
    """Also deletes the folders that this leaves empty, as far as `up_to`, which is included."""

    def undo() -> None:
        discard(path)
        remove_empty(*(folder for folder in path.parents if up_to and folder.is_relative_to(up_to)))

    return Step(stage, f"delete {path}", undo)


def remove_empty(*paths: Path) -> None:
    for path in paths:
        with suppress(OSError):
            path.rmdir()
