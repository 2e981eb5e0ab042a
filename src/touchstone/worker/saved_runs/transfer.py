"""Exports a kept run, and takes one in without replacing anything."""

import shlex
from pathlib import Path

from touchstone.config.phases.loader import load_pipeline
from touchstone.core.errors import Blocked, TouchstoneError, UsageError
from touchstone.state.backup import is_same_name
from touchstone.state.repository import Repository
from touchstone.state.saved_runs import SavedRun, keep, kept_as, pause
from touchstone.state.store import Store
from touchstone.system import folders
from touchstone.worker.saved_runs.export_file import MOST_BYTES, ExportFile, export_of, pack, unpack


def export_kept(repository: Repository, kept: SavedRun, file: Path) -> None:
    if file.exists():
        raise UsageError("file-exists", "this exists already; name a new file", path=str(file))
    if not file.parent.is_dir():
        raise UsageError("folder-missing", "its folder does not exist; create that first", path=str(file))
    folders.write_privately(file, pack(export_of(kept, repository.name)))


def read_export(repository: Repository, file: Path, renamed_from: str | None = None) -> ExportFile:
    with file.open("rb") as stream:
        export = unpack(stream.read(MOST_BYTES + 1), str(file))
    if not is_same_name(export.repository, renamed_from or repository.name):
        fix = f"import it there, or if the repository was renamed, add --renamed-from {shlex.quote(export.repository)}"
        message = f"this comes from {export.repository}, not from {renamed_from or repository.name}; {fix}"
        raise TouchstoneError("context-foreign", message, path=str(file))
    repository.check_loop_exists(export.loop)
    pipeline = load_pipeline(repository.config.files, repository.settings.loop[export.loop].pipeline)
    phases = (None, *(phase.name for phase in pipeline.file.phases))
    if export.pipeline != pipeline.digest or export.next_phase not in phases:
        message = f"the {export.loop} loop has another pipeline here; give both machines the same configuration"
        raise Blocked("pipeline-changed", message, path=str(file))
    return export


def import_export(store: Store, export: ExportFile) -> bool:
    """False if it was here already."""
    state, present, finding = export.state(), kept_as(store, export.id), store.ledger.finding(export.id)
    if present and (present.state == state or export_of(present, export.repository) == export):
        return False
    if present or (finding and finding.state not in ("failed", "shadowed")):
        command = "inspect" if present else "trace"
        message = f"another record here has the id {export.id}, and stays; see `touchstone {command} {export.id}`"
        raise Blocked("candidate-exists", message)
    if not export.paused:
        keep(store.repository.state, SavedRun(id=export.id, origin="imported", state=state))
    elif store.jobs.saved(state.job):
        message = f"the {export.loop} loop has an unfinished run here; finish or close it, then import this again"
        raise Blocked("run-unfinished", message)
    else:
        pause(store, state, state.analysis)
    return True
