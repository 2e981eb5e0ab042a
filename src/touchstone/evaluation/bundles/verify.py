"""Checks that a bundle holds the files that were sealed, and no others."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from touchstone.evaluation.bundles.folder import MANIFEST, MAX_BYTES, Folder
from touchstone.evaluation.bundles.manifest import BundleManifest, FileEntry, bundle_hash, entry_of, read_manifest
from touchstone.evaluation.bundles.provenance import provenance_warnings
from touchstone.evaluation.problems import Diagnostic, Refused

MOST_PROBLEMS = 1000


@dataclass(frozen=True)
class Verification:
    manifest: BundleManifest
    problems: list[Diagnostic]

    @property
    def ok(self) -> bool:
        return all(problem.severity != "error" for problem in self.problems)


def verify_bundle(path: Path) -> Verification:
    """Raises `Refused` only if there is no manifest to check against, or the folder cannot be listed."""
    folder = Folder(path)
    manifest = read_manifest(folder)
    faults = list(islice(_faults(folder, manifest), MOST_PROBLEMS + 1))
    if len(faults) > MOST_PROBLEMS:
        faults[-1] = Diagnostic("bundle_error", f"the check stopped after {MOST_PROBLEMS:,} faults", path=str(path))
    return Verification(manifest, faults or provenance_warnings(folder))


def _faults(folder: Folder, manifest: BundleManifest) -> Iterator[Diagnostic]:
    if bundle_hash(manifest.files) != manifest.sha256:
        yield folder.problem("bundle_hash_mismatch", "its list of files was changed after sealing", MANIFEST)
    # Only a name that the listing has is opened, so the manifest cannot choose what is read.
    found = folder.entries()
    yield from (folder.irregular(name, kind) for name, kind in found.items() if kind != "file")
    for entry in manifest.files:
        if entry.path not in found:
            yield folder.problem("file_missing", "was sealed, and is missing", entry.path)
        elif found[entry.path] == "file" and (fault := _compare(folder, entry)):
            yield fault
    recorded = {MANIFEST, *(entry.path for entry in manifest.files)}
    for name, kind in found.items():
        if kind == "file" and name not in recorded:
            yield folder.problem("file_not_recorded", "was added after sealing", name)


def _compare(folder: Folder, sealed: FileEntry) -> Diagnostic | None:
    changed = folder.problem("file_hash_mismatch", "was changed after sealing", sealed.path)
    try:
        with folder.open(sealed.path) as file:
            size = os.fstat(file.fileno()).st_size
        if size != sealed.size and size > MAX_BYTES:
            return changed
        now = entry_of(folder, sealed.path)
    except Refused as refusal:
        return folder.problem(refusal.code, refusal.args[0], sealed.path)
    if now.sha256 != sealed.sha256:
        return changed
    if now.size != sealed.size:
        message = f"has {now.size:,} bytes, and the manifest says {sealed.size:,}"
        return folder.problem("file_size_mismatch", message, sealed.path)
    return None
