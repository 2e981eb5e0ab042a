"""The configuration, its generated layer and its harness."""

from collections.abc import Iterator

from touchstone.app.repository import remotes_beside
from touchstone.config.loop import Loop
from touchstone.context.harness.resolve import inspect_harness, resolve_harness
from touchstone.core.errors import Blocked
from touchstone.doctor.results import Result, from_error, from_message, passed, warned
from touchstone.doctor.subject import Subject
from touchstone.pipeline.admit import check_supported
from touchstone.stacks.current import is_detecting


def check_settings(subject: Subject) -> Iterator[Result]:
    config = subject.repository.config
    yield passed("config", f"loaded {', '.join(layer.name for layer in config.stack.layers)}")
    for warning in config.warnings:
        yield from_message(f"config.{warning.code}", "WARN", str(warning), "correct that line")
    if not subject.settings.loop:
        repair = 'add a table [loop.code] with brief = "builtin:code-audit"'
        yield warned("config.loops", "there is no loop, so nothing will run", repair)
    for name in subject.settings.loop:
        try:
            check_supported(Loop(name, config, subject.repository.config_path))
        except Blocked as error:
            yield from from_error(f"config.loop.{name}", error)


def check_generated(subject: Subject) -> Iterator[Result]:
    if is_detecting(subject.repository.config):
        yield passed("generated", "each run detects the targets and their gates")
    else:
        yield passed("generated", "the configuration lists the targets, so none are detected")


def check_harness(subject: Subject) -> Iterator[Result]:
    repository, settings = subject.repository, subject.settings.harness
    if settings.mode is None:
        yield passed("harness", "none is declared")
    elif settings.mode == "embedded":
        if (base := subject.base) and (
            harness := resolve_harness(repository, remotes_beside(repository), base.mirror, base.commit)
        ):
            yield passed("harness", f"{harness.entrypoint} at {harness.revision[:12]}")
    elif subject.offline:
        yield warned("harness", f"{settings.source} was not fetched", "run doctor without --offline")
    elif harness := inspect_harness(
        repository, remotes_beside(repository), subject.scratch, subject.scratch / "harness"
    ):
        yield passed("harness", f"{settings.entrypoint} of {settings.source} at {harness.revision[:12]}")
