"""Enabled gates whose program a member's image is known to lack."""

from collections.abc import Iterator

from touchstone.core import debian
from touchstone.core.errors import Problem
from touchstone.fleet.project.loader import Project
from touchstone.fleet.project.member import Member


def missing_toolchains(project: Project) -> Iterator[Problem]:
    for member in project.members:
        for program in _lacking(member):
            message = f'a gate of {member.slug} needs "{program}", which its image lacks; {debian.how_to_add(program)}'
            yield Problem("missing-toolchain", message, "warning")


def _lacking(member: Member) -> list[str]:
    """What a Dockerfile or a prebuilt image holds is known only to `doctor`, in the container."""
    if member.toolchain.dockerfile or member.toolchain.prebuilt:
        return []
    installed = {package.partition("=")[0] for package in member.toolchain.packages}
    gates = (gate for target in member.settings.target.values() for gate in target.validation if gate.enabled)
    known = {gate.argv[0] for gate in gates} & {*debian.PACKAGES, *debian.UNPACKAGED}
    return sorted(program for program in known if installed.isdisjoint(debian.PACKAGES.get(program, ())))
