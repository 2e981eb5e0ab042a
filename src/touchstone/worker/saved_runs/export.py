"""Exports a saved run to a file, and imports one. The file has no review, proof, cost or issue text."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, ValidationError

from touchstone.config.phases.loader import load_pipeline
from touchstone.core import limits, sanitize
from touchstone.core.answers import Finding, Value
from touchstone.core.candidate import Candidate
from touchstone.core.credentials import find_credentials
from touchstone.core.errors import Blocked, TouchstoneError, UsageError
from touchstone.core.job import Job, work_on
from touchstone.core.run_state import Analysis, Analyzing, Artifact, Paused
from touchstone.state.backup import is_same_name
from touchstone.state.repository import Repository
from touchstone.state.saved_runs import SavedRun, find_saved_run, pause, save_run
from touchstone.state.store import Store
from touchstone.system import folders, secrets

MAX_BYTES = 16 * limits.MIB
Name = Annotated[str, Field(min_length=1, max_length=300)]
Hash = Annotated[str, Field(pattern=r"^(?:[0-9a-f]{40}|[0-9a-f]{64})$")]


class _Strict(Value):
    model_config = ConfigDict(extra="forbid", strict=True)


class Change(_Strict):
    finding: Finding
    patch: bytes = Field(min_length=1, max_length=limits.PATCH_BYTES)


class ExportFile(_Strict):
    """`next_phase` is None when the pipeline has reached its end."""

    version: Literal[1]
    repository: Name
    id: str = Field(pattern=r"^[0-9a-f]{12}$")
    loop: Name
    issue: int | None = Field(gt=0)
    base: Hash
    pipeline: Hash
    paused: bool
    next_phase: Name | None
    finished_phases: tuple[Name, ...] = Field(min_length=1, max_length=1_000)
    taken: tuple[Name, ...] = Field(max_length=1_000)
    artifacts: tuple[Artifact, ...] = Field(max_length=1_000)
    change: Change | None

    def state(self) -> Analyzing | Paused:
        analysis = Analysis(
            base=self.base,
            graph_digest=self.pipeline,
            at=self.next_phase,
            concluded=self.next_phase is None,
            waiting="it was paused on the machine that it came from" if self.paused else None,
            taken=self.taken,
            artifacts=self.artifacts,
            finished_phases=self.finished_phases,
            candidate=self._candidate(self.change) if self.change else None,
        )
        job, kind = Job(loop=self.loop, work=work_on(self.issue)), Paused if self.paused else Analyzing
        return kind(job=job, paused_id=self.id, analysis=analysis, imported=True)

    def _candidate(self, change: Change) -> Candidate:
        """Imported risk is never low, as it was not rated here. The fingerprint is computed later from the patch."""
        finding = change.finding.model_copy(update={"risk": "high" if change.finding.risk == "high" else "medium"})
        return Candidate(base=self.base, patch=change.patch, finding=finding, finding_id=self.id, fingerprint="")


def export_of(run: SavedRun, repository: str) -> ExportFile:
    analysis, candidate = run.state.analysis, run.state.analysis.candidate
    assert analysis.base and analysis.graph_digest
    return ExportFile(
        version=1,
        repository=repository,
        id=run.id,
        loop=run.state.job.loop,
        issue=run.state.job.issue,
        base=analysis.base,
        pipeline=analysis.graph_digest,
        paused=analysis.waiting is not None,
        next_phase=None if analysis.concluded else analysis.at,
        finished_phases=analysis.finished_phases,
        taken=analysis.taken,
        artifacts=analysis.artifacts,
        change=Change(finding=candidate.finding, patch=candidate.patch) if candidate else None,
    )


def pack(export: ExportFile) -> bytes:
    content = f"{export.model_dump_json(indent=2)}\n".encode()
    _check_size(content, None)
    _refuse_credentials(export, None)
    return content


def unpack(content: bytes, path: str) -> ExportFile:
    _check_size(content, path)
    try:
        export = ExportFile.model_validate_json(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise _invalid("it is not UTF-8 text", path) from None
    except ValidationError as error:
        faults = error.errors()
        if any(fault["loc"] == ("version",) and fault["type"] == "literal_error" for fault in faults):
            message = "this file's format is not version 1; use the same release of Touchstone on both machines"
            raise TouchstoneError("context-version", message, path=path) from None
        place = ".".join(map(str, faults[0]["loc"])) or "the file"
        raise _invalid(sanitize.line(f"{place}: {faults[0]['msg']}", 200), path) from None
    if export.change is None and not (export.paused and export.next_phase):
        raise _invalid("it holds neither a change nor a paused run", path)
    _refuse_credentials(export, path)
    return export


def _invalid(cause: str, path: str) -> TouchstoneError:
    message = f"this is not a whole file from `touchstone context export` ({cause}); export it again"
    return TouchstoneError("context-invalid", message, path=path)


def _check_size(content: bytes, path: str | None) -> None:
    if len(content) > MAX_BYTES:
        raise Blocked("context-too-large", f"a context file is at most {MAX_BYTES // limits.MIB} MiB", path=path)


def _refuse_credentials(export: ExportFile, path: str | None) -> None:
    for field, value in export.model_dump().items():
        if find_credentials("\n".join(_texts(value)), secrets.known()):
            message = f"there is a credential in its {field}, so it is not carried between machines"
            raise Blocked("credential-found", message, path=path)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
    else:
        yield value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def export_saved_run(repository: Repository, run: SavedRun, file: Path) -> None:
    if file.exists():
        raise UsageError("file-exists", "this exists already; name a new file", path=str(file))
    if not file.parent.is_dir():
        raise UsageError("folder-missing", "its folder does not exist; create that first", path=str(file))
    folders.write_privately(file, pack(export_of(run, repository.name)))


def read_export(repository: Repository, file: Path, renamed_from: str | None = None) -> ExportFile:
    with file.open("rb") as stream:
        export = unpack(stream.read(MAX_BYTES + 1), str(file))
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
    """Save the exported run here, replacing nothing. False if it was here already."""
    state, present, finding = export.state(), find_saved_run(store, export.id), store.ledger.finding(export.id)
    if present and (present.state == state or export_of(present, export.repository) == export):
        return False
    if present or (finding and finding.state not in ("failed", "shadowed")):
        command = "inspect" if present else "trace"
        message = f"another record here has the id {export.id}, and stays; see `touchstone {command} {export.id}`"
        raise Blocked("candidate-exists", message)
    if not export.paused:
        save_run(store.repository.state, SavedRun(id=export.id, origin="imported", state=state))
    elif store.jobs.saved(state.job):
        message = f"the {export.loop} loop has an unfinished run here; finish or close it, then import this again"
        raise Blocked("run-unfinished", message)
    else:
        pause(store, state, state.analysis)
    return True
