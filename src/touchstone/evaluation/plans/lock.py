"""The frozen plan, `plan.lock.json`, and its hash. The same plan and images always give the same bytes."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field, model_validator

from touchstone.evaluation.bundles.folder import Folder
from touchstone.evaluation.plans.schema import BUILT_IN, HostName, PackId, Resources, Strict, System

LOCK = "plan.lock.json"
LOCK_HASH = "PLAN.sha256"
INPUTS = "inputs"
ANCHORS = "anchors"
ANCHORED_HASH, RECEIPT = f"{ANCHORS}/{LOCK_HASH}", f"{ANCHORS}/{LOCK_HASH}.ots"
# A receipt starts with OpenTimestamps' magic, version 1 and the tag of SHA-256. The stamped file's digest follows.
RECEIPT_START = b"\x00OpenTimestamps\x00\x00Proof\x00\xbf\x89\xe2\xe8\x84\xe8\x92\x94\x01\x08"
FORMAT = 5


class LockedPack(Strict):
    """It has one seed for each replicate."""

    id: PackId
    image: str = Field(pattern=r"^[^\s]+@sha256:[0-9a-f]{64}$")
    systems: dict[str, str] = {}
    params: dict[str, Any] = {}
    seeds: list[int] = []
    egress: list[HostName] = []
    resources: Resources = Field(default_factory=Resources)
    calibrates: str | None = None
    emits_items: bool = True

    @property
    def built_in(self) -> bool:
        return self.image.startswith(f"{BUILT_IN}@")


class Lock(Strict):
    lock_format: int = Field(default=FORMAT, le=FORMAT)
    plan_name: str
    access_tier: str
    root_seed: int = 0
    systems: dict[str, System] = {}
    packs: list[LockedPack]

    @model_validator(mode="after")
    def _ids_differ(self) -> Self:
        if len({pack.id for pack in self.packs}) < len(self.packs):
            raise ValueError("two packs have the same id; correct the plan, and freeze it again")
        return self

    @property
    def has_built_in(self) -> bool:
        return any(pack.built_in for pack in self.packs)

    def to_bytes(self) -> bytes:
        return canonical(self.model_dump()) + b"\n"


@dataclass(frozen=True)
class FrozenLock:
    """A lock whose bytes have the hash that was recorded beside them."""

    lock: Lock
    content: bytes
    sha256: str

    @classmethod
    def of(cls, lock: Lock) -> Self:
        content = lock.to_bytes()
        return cls(lock, content, hashlib.sha256(content).hexdigest())

    @classmethod
    def read(cls, folder: Folder) -> Self:
        for name in (LOCK, LOCK_HASH):
            if not folder.has(name):
                raise folder.refusal("plan_not_frozen", "is missing; run `touchstone eval freeze` first", name)
        content = folder.read(LOCK, "plan_error")
        sha256 = hashlib.sha256(content).hexdigest()
        if recorded_hash(folder, LOCK_HASH) != sha256:
            message = f"no longer has the hash in {LOCK_HASH}; restore it, or change the plan and freeze that"
            if b"\r\n" in content:
                message += " (its lines now end in CRLF, as git's autocrlf leaves them)"
            raise folder.refusal("lock_changed", message, LOCK)
        return cls(folder.load(LOCK, Lock, "plan_error"), content, sha256)

    @property
    def hash_line(self) -> bytes:
        """What `sha256sum -c` reads."""
        return f"{self.sha256}  {LOCK}\n".encode()

    def is_in(self, folder: Folder) -> bool:
        return folder.has(LOCK) and folder.read(LOCK, "plan_error") == self.content

    def write(self, folder: Folder) -> None:
        folder.write(LOCK, self.content)
        folder.write(LOCK_HASH, self.hash_line)


def read_lock(folder: Folder, code: str = "bundle_error") -> Lock | None:
    """Without a check of its hash. A folder that was put together by hand may have none."""
    return folder.load(LOCK, Lock, code) if folder.has(LOCK) else None


def recorded_hash(folder: Folder, name: str) -> str:
    words = folder.read(name, "plan_error", 4096).decode("utf-8-sig", "replace").split()
    return words[0].lower() if words else ""


def canonical(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode()


def seed_for(root_seed: int, pack_id: str, replicate: int) -> int:
    """It has 53 bits, so that a JSON reader which has only floats reads it exactly."""
    return int.from_bytes(hashlib.sha256(f"{root_seed}:{pack_id}:{replicate}".encode()).digest()[:8]) >> 11
