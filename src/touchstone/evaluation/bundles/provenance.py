"""Whether a folder's plan, the plan's hash and the timestamp on that hash belong together."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace

from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.plans.lock import ANCHORED_HASH, LOCK, LOCK_HASH, RECEIPT, RECEIPT_START, recorded_hash
from touchstone.evaluation.problems import Diagnostic, Refused

_SMALL = 1 << 20
_BITCOIN_ATTESTATION = bytes.fromhex("000588960d73d71901")


def plan_hash(folder: Folder) -> str | None:
    """As recorded when the plan was frozen."""
    return (recorded_hash(folder, LOCK_HASH) or None) if folder.has(LOCK_HASH) else None


def plan_warnings(folder: Folder) -> list[Diagnostic]:
    recorded = plan_hash(folder)
    if recorded and folder.has(LOCK) and hashlib.sha256(folder.read(LOCK)).hexdigest() != recorded:
        return [warning(folder, "lock_changed", f"was changed after {LOCK_HASH} was written", LOCK)]
    return []


def provenance_warnings(folder: Folder) -> list[Diagnostic]:
    """These are never errors, as a bundle's seal promises only that its files are unchanged."""
    try:
        return [*plan_warnings(folder), *_anchor_warnings(folder)]
    except Refused as refusal:
        return [replace(found, severity="warning") for found in refusal.problems if isinstance(found, Diagnostic)]


def warning(folder: Folder, code: str, message: str, name: str) -> Diagnostic:
    return replace(folder.problem(code, message, name), severity="warning")


def _anchor_warnings(folder: Folder) -> Iterator[Diagnostic]:
    if not folder.has(ANCHORED_HASH) and not folder.has(RECEIPT):
        return
    stamped, receipt = (folder.read(name, "anchor_mismatch", _SMALL) for name in (ANCHORED_HASH, RECEIPT))
    if recorded_hash(folder, ANCHORED_HASH) != plan_hash(folder):
        yield warning(folder, "anchor_mismatch", "is another plan's hash, so it does not date this plan", ANCHORED_HASH)
    elif not receipt.startswith(RECEIPT_START + hashlib.sha256(stamped).digest()):
        yield warning(folder, "anchor_mismatch", f"is not a receipt for {ANCHORED_HASH}, so it dates nothing", RECEIPT)
    elif _BITCOIN_ATTESTATION not in receipt:
        fix = "`ots upgrade` on a copy outside the bundle fetches the proof"
        message = f"names no Bitcoin block yet, so its date rests on the calendar servers; {fix}"
        yield warning(folder, "anchor_pending", message, RECEIPT)
