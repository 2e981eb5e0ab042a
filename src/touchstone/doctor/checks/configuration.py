"""The configuration, its generated layer and its harness."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from touchstone.app.repository import remotes_beside
from touchstone.config.files import CommitFiles
from touchstone.config.locate import GENERATED_PATH
from touchstone.config.loop import Loop
from touchstone.config.toml.document import parse, table
from touchstone.context.harness.resolve import inspect_harness, resolve_harness
from touchstone.core.errors import Blocked, ConfigError
from touchstone.doctor.results import Result, from_error, from_message, passed, warned
from touchstone.doctor.subject import Subject
from touchstone.pipeline.admit import check_supported
from touchstone.stacks.detect import detect
from touchstone.stacks.generated import Refresh, known_targets, plan_refresh, render_generated
from touchstone.stacks.tree import CommitTree

_REFRESH = "`touchstone profile refresh --write`"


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
    name = subject.settings.generated
    if name is None:
        if not subject.settings.target:
            repair = f'add generated = "{GENERATED_PATH}" under version, and run {_REFRESH}'
            yield warned("generated", "there are no targets, so only whitespace is checked in a change", repair)
        return
    try:
        stale = _refresh(subject, name).has_drifted
    except ConfigError as error:
        # Runs go on with the layer as it is.
        yield from (replace(result, level="WARN") for result in from_error("generated", error))
        return
    if stale:
        yield warned("generated", f"{name} no longer describes the repository", f"run {_REFRESH}, and commit it")
    else:
        yield passed("generated", f"{name} is current")


def _refresh(subject: Subject, name: str) -> Refresh:
    config = subject.repository.config
    file = Path(config.own.document.path)
    if not isinstance(config.files, CommitFiles):
        return plan_refresh(file)
    current = config.files.read(name) or b""
    written = parse(current, name).data
    tree = CommitTree(config.files.mirror, config.files.commit)
    detection = detect(tree, existing=known_targets(config.own.data, written))
    return Refresh(file, name, detection, current, render_generated(detection, table(written.get("loop"))))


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
