"""MANIFEST.json: every file of a bundle, and one hash over that list."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from touchstone.evaluation.bundles.folder import MANIFEST, MAX_ENTRIES, Folder, is_inside

FORMAT = 1
# This has room for the most files, with names of 100 bytes.
MAX_MANIFEST_BYTES = 48 << 20
Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class FileEntry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    path: str = Field(max_length=4096)
    size: int = Field(ge=0)
    sha256: Sha256

    @field_validator("path")
    @classmethod
    def _stays_inside(cls, path: str) -> str:
        if not is_inside(path):
            raise ValueError(f"{path!r} is not a plain path inside the bundle")
        return path


class BundleManifest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    bundle_format: int = FORMAT
    touchstone_version: str
    sealed_utc: str
    run_ledger: Literal["complete", "absent"] = "absent"
    sha256: Sha256
    files: list[FileEntry] = Field(min_length=1, max_length=MAX_ENTRIES, fail_fast=True)

    @field_validator("bundle_format")
    @classmethod
    def _is_known(cls, number: int) -> int:
        if number != FORMAT:
            raise ValueError(f"is {number}, and this version of Touchstone reads only format {FORMAT}")
        return number

    @field_validator("files")
    @classmethod
    def _each_once(cls, files: list[FileEntry]) -> list[FileEntry]:
        path, count = Counter(entry.path for entry in files).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{path!r} is listed {count} times")
        return files


def entry_of(folder: Folder, name: str) -> FileEntry:
    with folder.open(name) as file:
        digest = hashlib.sha256()
        while block := file.read(1 << 20):
            digest.update(block)
        return FileEntry(path=name, size=file.tell(), sha256=digest.hexdigest())


def bundle_hash(files: Sequence[FileEntry]) -> str:
    listed = [entry.model_dump() for entry in files]
    return hashlib.sha256(
        json.dumps(listed, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()
    ).hexdigest()


def read_manifest(folder: Folder) -> BundleManifest:
    if not folder.sealed:
        message = "is not there, so this is not a bundle; `touchstone eval bundle` seals a run"
        raise folder.refusal("bundle_error", message, MANIFEST)
    return folder.load(MANIFEST, BundleManifest, limit=MAX_MANIFEST_BYTES, values=5 * MAX_ENTRIES)
