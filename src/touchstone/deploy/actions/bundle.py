"""The encrypted bundle that carries the state between jobs and between runs. Only its own context can decrypt it."""

import io
import zipfile
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from pydantic import BaseModel

from touchstone.core.errors import TouchstoneError
from touchstone.core.reporting.report import Setback
from touchstone.core.run_state import Admission, Admitted, Analyzing, Attempt, OpenState, Proposed, SavedState, Verified
from touchstone.pipeline.stages import Stage
from touchstone.system import sealing

_MANIFEST, _STATE, _OBJECTS, _RULES = "manifest.json", "state.zip", "objects.pack", "rules/"


class RunInTransit(Attempt):
    """A run between two jobs of the workflow."""

    progress: SavedState
    admission: Admission | None = None

    @classmethod
    def of(cls, attempt: Attempt, state: OpenState) -> "RunInTransit":
        counted = {name: getattr(attempt, name) for name in Attempt.model_fields}
        if isinstance(state, Admitted | Proposed):
            return cls(**counted, progress=state.into(Analyzing), admission=state.admission)
        return cls(**counted, progress=state)

    def state_for(self, stage: Stage) -> OpenState:
        """The state to start `stage` from. If an earlier job died, this is the state of an earlier stage."""
        saved, candidate = self.progress, self.progress.analysis.candidate
        if self.admission is None:
            return saved
        if stage == "verify" and saved.analysis.concluded and candidate:
            return saved.into(Proposed, admission=self.admission, candidate=candidate)
        return saved.into(Admitted, admission=self.admission)

    @property
    def awaits_publishing(self) -> str | None:
        """The id of its change, if that has been verified."""
        return self.progress.publication.finding if isinstance(self.progress, Verified) else None


class Manifest(BaseModel):
    """`attempt` is the run that is under way. `decision` is a finding's id and the operator's decision on it.

    `setbacks` are the failures that belong to no loop, which the database does not hold.
    """

    attempt: RunInTransit | None = None
    decision: tuple[str, str] | None = None
    setbacks: dict[str, Setback] = {}


@dataclass(frozen=True)
class Bundle:
    """`state` is a backup, `objects` a git pack of what the checkout lacks, and `rules` an external harness."""

    manifest: Manifest
    state: bytes
    objects: bytes = b""
    rules: dict[str, bytes] = field(default_factory=dict)

    def sealed(self, binding: str) -> bytes:
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            archive.writestr(_MANIFEST, self.manifest.model_dump_json(), zipfile.ZIP_DEFLATED)
            archive.writestr(_STATE, self.state)
            archive.writestr(_OBJECTS, self.objects)
            for name, text in self.rules.items():
                archive.writestr(_RULES + name, text, zipfile.ZIP_DEFLATED)
        return sealing.seal(content.getvalue(), binding)

    @classmethod
    def opened(cls, envelope: bytes, binding: str, name: str) -> "Bundle":
        try:
            archive = zipfile.ZipFile(io.BytesIO(sealing.unseal(envelope, binding)))
        except TouchstoneError as error:
            if error.code != "envelope-refused":
                raise
            causes = "it was changed, comes from another job, run, repository or configuration, or has another key"
            raise refused(name, causes) from None
        rules = {
            each.removeprefix(_RULES): archive.read(each) for each in archive.namelist() if each.startswith(_RULES)
        }
        if any(PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts for path in rules):
            raise refused(name, "a path in it leads outside its folder")
        manifest = Manifest.model_validate_json(archive.read(_MANIFEST))
        return cls(manifest, archive.read(_STATE), archive.read(_OBJECTS), rules)

    def write_rules(self, folder: Path) -> None:
        for name, text in self.rules.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text)


def file_in_artifact(artifact: bytes, name: str, default: bytes | None = None) -> bytes:
    """Read one file of an artifact, which is a zip. Nothing is extracted, so its paths can do no harm."""
    try:
        with zipfile.ZipFile(io.BytesIO(artifact)) as archive:
            return archive.read(name) if default is None or name in archive.namelist() else default
    except (zipfile.BadZipFile, KeyError):
        raise refused(name, "the artifact does not hold it") from None


def refused(name: str, cause: str) -> TouchstoneError:
    fix = (
        "start a new run of the workflow; for the saved state, restore the key or delete its artifacts to start afresh"
    )
    return TouchstoneError("bundle-refused", f"{name} is refused: {cause}; {fix}")
