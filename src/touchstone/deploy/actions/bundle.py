"""What travels from job to job and from run to run, sealed and bound to where it belongs."""

import io
import zipfile
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from pydantic import BaseModel

from touchstone.core.errors import TouchstoneError
from touchstone.core.reporting.report import Setback
from touchstone.pipeline.record import Attempt
from touchstone.system import sealing

_MANIFEST, _STATE, _OBJECTS, _RULES = "manifest.json", "state.zip", "objects.pack", "rules/"


class Manifest(BaseModel):
    """`attempt` is the run that is under way; `decision`, an operator's, with the finding that it is about.

    `setbacks` are those that belong to no loop, which the database does not hold.
    """

    attempt: Attempt | None = None
    decision: tuple[str, str] | None = None
    setbacks: dict[str, Setback] = {}


@dataclass(frozen=True)
class Bundle:
    """`state` is a backup. `objects` are those that a checkout lacks, and `rules` an external harness's files."""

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
    """GitHub wraps an artifact in a zip. Nothing is extracted, so no name in it can lead anywhere."""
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
