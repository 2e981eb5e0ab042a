"""The most seconds that each step of a run can take. Any of them may have to install dependencies first."""

from touchstone.config.gates import enabled_gates
from touchstone.config.loop import Loop
from touchstone.core import limits
from touchstone.core.phase_graph import Phase


def of_attachments(loop: Loop) -> int:
    return limits.INSTALL_SECONDS + len(loop.settings.attachment) * limits.ATTACHMENT_SECONDS


def of_gates(loop: Loop, rounds: int = 1) -> int:
    each = sum(placed.gate.timeout_seconds for placed in enabled_gates(loop.all_targets))
    return limits.INSTALL_SECONDS + rounds * each


def of_phase(loop: Loop, phase: Phase) -> int:
    """Includes the gates, which may run on the base and on the change, and then on both again."""
    return of_gates(loop, 4) + loop.engine_for(phase).timeout_seconds


def of_verifying(loop: Loop) -> int:
    """The gates on the change and on its base, and then the proof's pairs."""
    return of_gates(loop, 5 + 2 * loop.settings.proof_runs)
