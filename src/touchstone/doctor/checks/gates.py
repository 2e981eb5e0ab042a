"""Checks that enabled gates have their folders, installs and programs, and lists the disabled ones."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence

from touchstone.config.locate import CONFIG_NAME
from touchstone.config.loop import enabling_lines, targets_of
from touchstone.config.schema import Target
from touchstone.core.errors import Blocked
from touchstone.core.run_state import Install
from touchstone.doctor.checks.programs import inspect_programs
from touchstone.doctor.results import Result, failed, from_error, warned
from touchstone.doctor.subject import Base, Subject
from touchstone.pipeline.prepare.installs import plan_installs
from touchstone.pipeline.prepare.managers import MANAGERS
from touchstone.ports.sandbox import Role


def check_gates(subject: Subject) -> Iterator[Result]:
    targets = targets_of(subject.settings)
    installs: list[Install] = []
    if base := subject.base:
        yield from _missing_folders(targets, base)
        try:
            installs = plan_installs(targets, base.mirror, base.commit)
        except Blocked as error:
            yield from from_error("gates.installs", error)
    # Later commands start what the first one installed.
    if installers := {install.commands[0][0]: install.folder for install in installs}:
        yield from inspect_programs(subject, "gates.installs", installers, Role.INSTALLER)
    yield from _programs(subject, targets, installs)
    if lines := list(enabling_lines(subject.settings, subject.repository.config.stack)):
        summary = f"{len(lines)} {'gate is' if len(lines) == 1 else 'gates are'} off, and will not check a change"
        file = subject.repository.config_path or CONFIG_NAME
        yield warned("gates.disabled", summary, "\n\n".join([f"add those that you want to {file}:", *lines]))


def _missing_folders(targets: Mapping[str, Target], base: Base) -> Iterator[Result]:
    present = {".", *base.mirror.folders(base.commit)}
    for name, target in targets.items():
        starts = (posixpath.join(target.path, gate.cwd) for gate in target.validation if gate.enabled)
        for folder in sorted(set(map(posixpath.normpath, (target.path, *starts))) - present):
            summary = f'target.{name} needs the folder "{folder}", which the default branch lacks'
            yield failed(
                "gates.folders", summary, "push it, correct the path, or run `touchstone profile refresh --write`"
            )


def _programs(subject: Subject, targets: Mapping[str, Target], installs: Sequence[Install]) -> Iterator[Result]:
    gates = [(target, gate) for target in targets.values() for gate in target.validation if gate.enabled]
    programs = {attachment.command[0]: "." for loop in subject.settings.loop.values() for attachment in loop.attachment}
    programs |= {gate.argv[0]: posixpath.join(target.path, gate.cwd) for target, gate in gates}
    installers = {install.commands[0][0] for install in installs}
    brings_programs = any(MANAGERS[install.manager].programs for install in installs)
    installed = {gate.argv[0] for _, gate in gates if brings_programs and gate.preparation != "none"} - installers
    if programs:
        yield from inspect_programs(subject, "gates.programs", programs, Role.GATE, installed)
