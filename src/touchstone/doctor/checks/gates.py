"""Checks that a gate runs tests, and that enabled gates have their folders and programs."""

import posixpath
from collections.abc import Iterator, Mapping

from touchstone.app.services import config_at
from touchstone.config.gates import has_test_gate, targets_of
from touchstone.config.locate import CONFIG_NAME
from touchstone.config.schema import Target
from touchstone.core.errors import TouchstoneError
from touchstone.doctor.checks.programs import inspect_programs
from touchstone.doctor.results import Result, failed, from_error, warned
from touchstone.doctor.subject import Base, Subject
from touchstone.ports.sandbox import Role
from touchstone.toolchains.needs import provided_programs


def check_gates(subject: Subject) -> Iterator[Result]:
    config = subject.repository.config
    if base := subject.base:
        try:
            config = config_at(config, base.mirror, base.commit)
        except TouchstoneError as error:
            yield from from_error("gates.tests", error)
    targets = targets_of(config.settings)
    if base:
        yield from _missing_folders(targets, base)
    yield from _programs(subject, targets)
    if not has_test_gate(targets):
        file = subject.repository.config_path or CONFIG_NAME
        fix = f"add tests, or a [[target.ID.validation]] entry in {file} that runs them"
        yield warned("gates.tests", "no gate runs tests, so no change can be proven", fix)


def _missing_folders(targets: Mapping[str, Target], base: Base) -> Iterator[Result]:
    present = {".", *base.mirror.folders(base.commit)}
    for name, target in targets.items():
        starts = (posixpath.join(target.path, gate.cwd) for gate in target.validation if gate.enabled)
        for folder in sorted(set(map(posixpath.normpath, (target.path, *starts))) - present):
            summary = f'target.{name} needs the folder "{folder}", which the default branch lacks'
            yield failed(
                "gates.folders", summary, "push it, correct the path, or run `touchstone profile refresh --write`"
            )


def _programs(subject: Subject, targets: Mapping[str, Target]) -> Iterator[Result]:
    gates = [(target, gate) for target in targets.values() for gate in target.validation if gate.enabled]
    programs = {attachment.command[0]: "." for loop in subject.settings.loop.values() for attachment in loop.attachment}
    programs |= {gate.argv[0]: posixpath.join(target.path, gate.cwd) for target, gate in gates}
    installed = {gate.argv[0] for _, gate in gates if gate.preparation != "none"}
    installed |= {program for target in targets.values() for program in provided_programs(target)}
    if programs:
        yield from inspect_programs(subject, "gates.programs", programs, Role.GATE, installed)
