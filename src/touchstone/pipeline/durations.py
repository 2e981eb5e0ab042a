"""The most seconds that each step of a run can take. Any of them may have to install dependencies first."""

from touchstone.config.gates import enabled_gates
from touchstone.config.loop import Loop
from touchstone.core import limits
from touchstone.core.phase_graph import Phase

# Reruns are of a few tests, so they are counted by the batch.
_JUDGING_RUNS = 6
_REVIEWERS_TEST_RUNS = 3
_LEAD_RUNS = 10
_RULE_SECONDS = 600


def of_attachments(loop: Loop) -> int:
    return limits.INSTALL_SECONDS + len(loop.settings.attachment) * limits.ATTACHMENT_SECONDS


def of_gates(loop: Loop, rounds: int = 1) -> int:
    each = sum(placed.gate.timeout_seconds for placed in enabled_gates(loop.all_targets))
    return limits.INSTALL_SECONDS + rounds * each


def of_searching(loop: Loop) -> int:
    """For finding leads or checking one. A tool runs on the base, the change and two controls; tests are repeated."""
    source = loop.settings.source
    if source and not source.runs_a_tool:
        return of_gates(loop, _LEAD_RUNS)
    return limits.INSTALL_SECONDS + 4 * (source.timeout_seconds if source else _RULE_SECONDS)


def _of_checking_a_lead(loop: Loop) -> int:
    return of_searching(loop) - limits.INSTALL_SECONDS if loop.settings.source else 0


def of_phase(loop: Loop, phase: Phase) -> int:
    """Includes the gates on the base and the change, and their reruns. A review follows the proof, and adds a test."""
    tests = (
        of_verifying(loop) + of_gates(loop, _REVIEWERS_TEST_RUNS)
        if phase.output == "verdict"
        else of_gates(loop, _JUDGING_RUNS) + _of_checking_a_lead(loop)
    )
    return tests + loop.engine_for(phase).timeout_seconds


def of_verifying(loop: Loop) -> int:
    """The gates, the old tests on the new code, and the proof's pairs."""
    return of_gates(loop, 2 * _JUDGING_RUNS + 2 * loop.settings.proof_runs) + _of_checking_a_lead(loop)
