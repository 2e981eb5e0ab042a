"""Makes a run folder a bundle, by recording every file's hash."""

import json
from dataclasses import dataclass
from pathlib import Path

from touchstone import __version__
from touchstone.evaluation.bundles.folder import MANIFEST, Folder, sealed_around
from touchstone.evaluation.bundles.manifest import MAX_MANIFEST_BYTES, BundleManifest, bundle_hash, entry_of
from touchstone.evaluation.bundles.provenance import provenance_warnings, warning
from touchstone.evaluation.problems import Diagnostic, Refused, refuse_errors
from touchstone.evaluation.runs.ledger import FINISHED, LEDGER, read_events
from touchstone.system import clock


@dataclass(frozen=True)
class Sealed:
    manifest: BundleManifest
    warnings: list[Diagnostic]


def seal(path: Path) -> Sealed:
    folder = Folder(path)
    if bundle := sealed_around(path):
        message = f"{bundle} is sealed already; to seal other contents, copy it without its {MANIFEST}"
        raise Refused(Diagnostic("bundle_sealed", message))
    names = _sealable_names(folder)
    warnings = provenance_warnings(folder)
    if has_ledger := folder.has(LEDGER):
        _require_finished(folder)
    else:
        message = "is not there, so the manifest says that this folder was put together by hand"
        warnings.append(warning(folder, "ledger_absent", message, LEDGER))
    files = [entry_of(folder, name) for name in names]
    manifest = BundleManifest(
        touchstone_version=__version__,
        sealed_utc=clock.now().strftime("%Y-%m-%dT%H:%M:%SZ"),
        run_ledger="complete" if has_ledger else "absent",
        sha256=bundle_hash(files),
        files=files,
    )
    content = f"{json.dumps(manifest.model_dump(), indent=2, sort_keys=True)}\n".encode()
    if len(content) > MAX_MANIFEST_BYTES:
        raise folder.refusal(
            "bundle_error", f"would be over {MAX_MANIFEST_BYTES >> 20} MiB; seal fewer files", MANIFEST
        )
    folder.write(MANIFEST, content)
    return Sealed(manifest, warnings)


def _sealable_names(folder: Folder) -> list[str]:
    entries = folder.entries()
    if not entries:
        raise Refused(Diagnostic("bundle_error", "has no files to seal", path=str(folder.path)))
    faults = [folder.irregular(name, kind) for name, kind in entries.items() if kind != "file"]
    faults += [
        folder.problem("bundle_error", "has a name that is not UTF-8; rename it", name)
        for name in entries
        if name.encode(errors="replace").decode() != name
    ]
    refuse_errors(faults)
    return list(entries)


def _require_finished(folder: Folder) -> None:
    """Work that started after an earlier `run_finished` must have finished too."""
    finished = False
    for event in read_events(folder):
        finished = event["event"] == FINISHED or (finished and event["event"] not in ("run_started", "unit_started"))
    if not finished:
        message = "the run did not finish, and a part of a run is never sealed; let it finish, or run it again"
        raise folder.refusal("run_unfinished", message, LEDGER)
