"""Picks the strongest confinement that proves itself on this machine."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from touchstone.core import container
from touchstone.core.errors import Postponed
from touchstone.ports.sandbox import Confinement
from touchstone.sandbox.host import Landlock, Reach, Seatbelt
from touchstone.sandbox.launcher import landlock
from touchstone.sandbox.probe import weakness
from touchstone.sandbox.sessions import ConfinedSandbox
from touchstone.sandbox.users import SeparateUsers

_ALLOW_NAMESPACES = "sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"


def probed_sandbox(work: Path, reach: Reach, max_disk_mib: int) -> ConfinedSandbox:
    cause = "this kernel has no Landlock, or one from before Linux 6.2"
    for confinement in _candidates(reach):
        found = weakness(ConfinedSandbox(confinement, work))
        if found is None:
            return ConfinedSandbox(confinement, work, max_disk_mib)
        cause = f"under {confinement.name}, {found}"
        if isinstance(confinement, Landlock):
            cause += f"; allowing user namespaces would avoid that (on Ubuntu, `{_ALLOW_NAMESPACES}`)"
    raise Postponed(
        "isolation-unavailable",
        f"agents and gates cannot be isolated here: {cause}. Run in the container that `touchstone sync "
        '--compose` describes, or accept the risk with sandbox.mode = "none" in the repository\'s touchstone.toml',
    )


def _candidates(reach: Reach) -> Iterator[Confinement]:
    if os.environ.get(container.MARKER_VARIABLE) and os.geteuid() == 0:
        yield SeparateUsers()
    elif sys.platform == "darwin":
        yield Seatbelt(reach)
    elif (abi := landlock.abi()) >= landlock.OLDEST_ABI:
        yield Landlock(reach, abi, namespaces=True)
        yield Landlock(reach, abi, namespaces=False)
