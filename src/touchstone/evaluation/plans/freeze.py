"""Turns a plan into a lock: each image by its digest, each seed, and what each manifest lets its pack do."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from touchstone.core.lazy import LazyModule
from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.plans.check import PlanFile, as_warning
from touchstone.evaluation.plans.lock import (
    ANCHORED_HASH,
    ANCHORS,
    INPUTS,
    LOCK,
    RECEIPT,
    FrozenLock,
    Lock,
    LockedPack,
    read_lock,
    recorded_hash,
    seed_for,
)
from touchstone.evaluation.plans.schema import Manifest, Pack
from touchstone.evaluation.problems import Diagnostic, Refused, refuse_errors
from touchstone.evaluation.runs.built_in import built_in
from touchstone.evaluation.runs.ledger import LEDGER, read_events
from touchstone.system import folders

if TYPE_CHECKING:
    from touchstone.evaluation.plans import anchor
    from touchstone.evaluation.runs.containers import engine
else:
    anchor = LazyModule("touchstone.evaluation.plans.anchor")
    engine = LazyModule("touchstone.evaluation.runs.containers.engine")

CALENDARS = (
    "https://a.pool.opentimestamps.org",
    "https://b.pool.opentimestamps.org",
    "https://a.pool.eternitywall.com",
    "https://ots.btc.catallaxy.com",
)


@dataclass(frozen=True)
class Frozen:
    """`problems` are warnings."""

    lock: Lock
    sha256: str
    problems: list[Diagnostic]


def freeze_plan(plan_path: Path, out: Path, calendars: Sequence[str] = ()) -> Frozen:
    """Anchors the hash if it is given `calendars`."""
    file, folder = PlanFile.read(plan_path), Folder(out)
    warnings = refuse_errors(file.own_problems())
    folder.require_unsealed()
    plan, root_seed, packs = file.plan, file.plan.seed or 0, []
    images = [pack.image for pack in plan.packs if not pack.built_in]
    pinned = engine.pin_images(images) if images else {}
    with TemporaryDirectory(prefix="touchstone-freeze-") as scratch:
        for index, pack in enumerate(plan.packs):
            if pack.built_in:
                image = built_in.pin(pack, plan.systems_of(pack), file.folder, Path(scratch))
                manifest = built_in.manifest()
            else:
                image, manifest = pinned[pack.image]
                warnings += map(as_warning, file.mismatches(index, manifest))
            packs.append(_locked(pack, image, manifest, root_seed))
        lock = Lock(
            plan_name=plan.plan_name,
            access_tier=plan.access_tier,
            root_seed=root_seed,
            systems=plan.systems,
            packs=packs,
        )
        frozen = FrozenLock.of(lock)
        install(frozen, Folder(Path(scratch)), folder)
    if calendars:
        warnings += anchor.anchor(frozen, folder, calendars)
    return Frozen(lock, frozen.sha256, warnings)


def install(frozen: FrozenLock, source: Folder, folder: Folder) -> None:
    """Writes the lock into `folder`, with the inputs and the anchor that `source` has for it."""
    _refuse_to_lose_evidence(frozen, folder)
    is_new = not frozen.is_in(folder)
    has_inputs = frozen.lock.has_built_in and source.has(INPUTS)
    if is_new and folder.has(INPUTS):
        earlier = read_lock(folder, "plan_error")
        if earlier and earlier.has_built_in:
            folders.remove(folder.path / INPUTS)
        elif has_inputs:
            raise folder.refusal("inputs_exist", "is not from an earlier freeze; give --out another folder", INPUTS)
    frozen.write(folder)
    if has_inputs:
        _copy(source, folder, INPUTS)
    if _anchored_hash(source) == frozen.sha256 and not folder.has(RECEIPT):
        _copy(source, folder, ANCHORS)


def _refuse_to_lose_evidence(frozen: FrozenLock, folder: Folder) -> None:
    first = next(read_events(folder, "run_error"), None)
    if first and first.get("plan_hash") != frozen.sha256:
        raise folder.refusal("run_exists", "is of a run of another plan; give --out a new folder", LEDGER)
    if _anchored_hash(folder) not in (None, frozen.sha256):
        raise folder.refusal("anchor_exists", f"is for another {LOCK}; give --out a new folder", RECEIPT)


def _anchored_hash(folder: Folder) -> str | None:
    return recorded_hash(folder, ANCHORED_HASH) if folder.has(RECEIPT) else None


def _copy(source: Folder, destination: Folder, name: str) -> None:
    if (source.path / name).is_symlink():
        raise Refused(source.irregular(name, "link"))
    for entry in Folder(source.path / name).entries():
        with source.open(f"{name}/{entry}", "plan_error") as original, destination.writing(f"{name}/{entry}") as copy:
            shutil.copyfileobj(original, copy)


def _locked(pack: Pack, image: str, manifest: Manifest, root_seed: int) -> LockedPack:
    return LockedPack(
        id=pack.id,
        image=image,
        systems=pack.systems,
        params=pack.params,
        seeds=[seed_for(root_seed, pack.id, replicate) for replicate in range(pack.replicates)],
        egress=manifest.network.egress,
        resources=manifest.resources,
        calibrates=manifest.calibrates,
        emits_items=manifest.emits_items,
    )
