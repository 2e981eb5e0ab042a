"""Classifies each reason code that a run can end with: whether it needs a person, and that person's next step."""

from dataclasses import dataclass
from enum import Enum, auto


class Kind(Enum):
    FINE = auto()
    """The loop works, whether or not this run had anything to publish."""
    NOT_TRIED = auto()
    """The run stopped before it could tell, so the loop's health is unchanged."""
    WAITING = auto()
    """The problem goes away by itself, perhaps after hours."""
    RETRIED = auto()
    """The next try usually works."""
    SET_UP = auto()
    """A person must fix the set-up. The scheduled run stays due until then."""
    FAULT = auto()
    """A person must look, and the scheduled run counts as done."""


RUNS_BEFORE_ALERT = {Kind.WAITING: 24, Kind.RETRIED: 3, Kind.SET_UP: 1, Kind.FAULT: 1}
"""How many runs in a row must end this way before a person is needed."""


@dataclass(frozen=True)
class Reason:
    """A reason's kind and next step. `step` names commands by placeholders, such as `{run}`."""

    kind: Kind
    step: str = ""


_CHECK = "then {doctor}"
_RUN = "then {run}"
_CLASSES: dict[str, Reason] = {
    "pull-request-opened pull-request-revised draft-opened dry-run shadow nothing-found pipeline-ended covered "
    "already-proposed competing-pull-request outside-scope no-issue no-lead issue-withdrawn open-pull-request "
    "awaiting-approval already-ran": Reason(Kind.FINE),
    # These refuse one change, which the inbox lists by itself.
    "safety-gate proof-required branch-taken pull-request-gone issue-refused policy-changed pipeline-changed "
    "phase-stopped cycle-exhausted base-moved nothing-to-publish patch-invalid head-changed merge-refused "
    "gates-pending base-rewritten lead-not-fixed rule-private rule-invalid": Reason(Kind.FINE),
    "paused budget-spent already-running lease-lost engine-cooldown fleet-busy fleet-queue-full hub-needed "
    "lock-deferred": Reason(Kind.NOT_TRIED),
    "lock-held": Reason(Kind.WAITING, f"see why the work of the lock's holder does not end, {_RUN}"),
    "lock-unavailable": Reason(Kind.RETRIED, f"start the relays, or correct their addresses, {_CHECK}"),
    "lock-key-missing": Reason(Kind.SET_UP, "set a key for the locks: {secret}"),
    "hub-unavailable": Reason(Kind.RETRIED, f"start the hub, or correct its address, {_CHECK}"),
    "hub-denied": Reason(Kind.SET_UP, "give it the hub's address and its own token: {join}"),
    "hub-refused": Reason(Kind.SET_UP, f"run one version of Touchstone in the hub and the members, {_CHECK}"),
    "checks-pending": Reason(Kind.WAITING, f"cancel or finish the workflow on the forge, {_RUN}"),
    "lease-held ssh-busy": Reason(Kind.WAITING, f"see why the other host's run does not end, {_RUN}"),
    "engine-rate-limited": Reason(Kind.WAITING, "raise the account's rate limit, or use another key: {secret}"),
    "forge-rate-limited": Reason(Kind.WAITING, "use a token that nothing else uses: {secret}"),
    "forge-unavailable harness-unavailable engine-unavailable ssh-unavailable ssh-timeout": Reason(
        Kind.RETRIED, f"check that the server is up and its address is right, {_CHECK}"
    ),
    "mirror-damaged": Reason(Kind.RETRIED, f"check the disk of the state folder, and delete its mirror.git, {_RUN}"),
    "interrupted": Reason(Kind.RETRIED, "find what stops the runner, such as a lack of memory: {logs}"),
    "contract-inconclusive read-only-violated allowlist-violated artifact-invalid": Reason(
        Kind.RETRIED, f"read the engine's log in the state folder's run-logs/, and correct the brief, {_RUN}"
    ),
    "credential-found": Reason(Kind.RETRIED, f"if it is real, replace it and take it out of the repository, {_RUN}"),
    "change-too-large": Reason(Kind.RETRIED, f"put build output in .gitignore, or narrow the brief, {_RUN}"),
    "bundle-refused environment-unattested": Reason(
        Kind.RETRIED, "run the workflow again: `gh workflow run touchstone.yml`"
    ),
    "engine-key-missing engine-auth": Reason(Kind.SET_UP, "set a key that works: {secret}"),
    "registry-token-missing registry-token-refused": Reason(Kind.SET_UP, "set a token that works: {secret}"),
    "engine-no-credit": Reason(Kind.SET_UP, "add credit to the account, or use another key: {secret}"),
    "forge-token-missing forge-token-malformed forge-app-incomplete forge-app-malformed forge-denied "
    "harness-denied": Reason(Kind.SET_UP, "set a token that may use the repository: {secret}"),
    "state-key-missing envelope-refused": Reason(Kind.SET_UP, "correct the secret: {secret}"),
    "gate-unavailable engine-missing git-missing ssh-missing": Reason(Kind.SET_UP, "{install}"),
    "toolchain-unavailable source-failed": Reason(Kind.SET_UP, f"correct that, {_RUN}"),
    "install-failed": Reason(Kind.SET_UP, "make that command work on a new clone, and try it with {validate}"),
    "gate-cannot-run submodule-unavailable lfs-unavailable": Reason(
        Kind.SET_UP, "correct that, and try it with {validate}"
    ),
    "no-budget policy-unsupported target-missing checks-missing branch-missing engine-endpoint-invalid "
    "forge-unnamed forge-rejected other-repository secret-misplaced harness-entrypoint-missing "
    "harness-checkout-missing harness-identity-mismatch harness-source-missing harness-ref-missing "
    "harness-too-large harness-unusable": Reason(Kind.SET_UP, "{configure}"),
    "config-refused isolation-unavailable engine-login-unusable network-misconfigured origin-unusable proposal-damaged "
    "lease-damaged ssh-host-key ssh-denied ssh-worker-missing ssh-worker-version ssh-bad-reply "
    "ssh-push-failed state-unwritable state-too-new state-elsewhere lock-misconfigured "
    "push-not-allowed signing-failed": Reason(Kind.SET_UP, f"correct that, {_CHECK}"),
    "branch-in-the-way": Reason(Kind.SET_UP, f"rename or delete that branch, or set git.branch_prefix, {_RUN}"),
    "forge-untrusted": Reason(Kind.SET_UP, f"renew the forge's certificate, or trust its authority, {_CHECK}"),
    "disk-full": Reason(Kind.SET_UP, f"make room on the disk of the state folder, {_CHECK}"),
    "state-damaged": Reason(Kind.SET_UP, "restore a backup: {restore}"),
    "push-rejected": Reason(
        Kind.SET_UP, "change the forge's rule or git.subject_template, and the next wake publishes it; {discard}"
    ),
    "base-checks-failing": Reason(Kind.FAULT, "make the workflow pass, and wait for a wake or {run}"),
    "no-test-gate": Reason(Kind.FAULT, f"add a gate that runs the tests, or remove require_proof, {_RUN}"),
    "engine-failed": Reason(Kind.FAULT, f"read the engine's log in the state folder's run-logs/, {_RUN}"),
    "files-unread": Reason(Kind.FAULT, f"choose a model that reads its files, or correct the brief, {_RUN}"),
    "engine-timeout": Reason(Kind.FAULT, f"raise engine.timeout_seconds or narrow the brief, {_RUN}"),
    "budget-exceeded": Reason(Kind.FAULT, f"raise that limit or narrow the brief, {_RUN}"),
    "change-unreadable": Reason(Kind.FAULT, f"tell the agent in the brief to leave that path alone, {_RUN}"),
    "publication": Reason(Kind.FAULT, f"delete the stale branches, {_RUN}"),
    "disk-limit": Reason(Kind.FAULT, f"make that command write less, or give it more space, {_RUN}"),
    "system-error git-failed candidate-damaged": Reason(Kind.FAULT, f"correct that, {_CHECK}"),
    "runner-exception": Reason(Kind.FAULT, "report it, with the traceback: {logs}"),
}
REASONS = {code: reason for codes, reason in _CLASSES.items() for code in codes.split()}
_UNKNOWN = Reason(Kind.FAULT, f"correct that, {_CHECK}")


FLEET_WAITS = ("fleet-busy", "fleet-queue-full", "hub-needed")
"""Waiting for the fleet uses up none of a slot's tries, as every phase that was paid for is saved."""


def reason(cause: str) -> Reason:
    """Looks a reason code up. An unknown one, as from a member with a newer version, counts as a fault."""
    return REASONS.get(cause, _UNKNOWN)


def causes_of(kind: Kind) -> list[str]:
    return [code for code, each in REASONS.items() if each.kind is kind]


def is_trouble(cause: str) -> bool:
    return reason(cause).kind in RUNS_BEFORE_ALERT


def is_set_up_fault(cause: str) -> bool:
    return reason(cause).kind is Kind.SET_UP


def needs_person(cause: str, times: int = 1) -> bool:
    return is_trouble(cause) and times >= RUNS_BEFORE_ALERT[reason(cause).kind]
