"""A Maven repository on disk, filled from others one file at a time."""

import shutil
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING

from touchstone.core.lazy import LazyModule
from touchstone.installers.compiled import folder_at, parse_xml, read_setting
from touchstone.installers.java.artifacts import Artifact, is_name, newest
from touchstone.installers.java.settings import Sources

if TYPE_CHECKING:
    import httpx2
else:
    httpx2 = LazyModule("httpx2")

_METADATA = "maven-metadata.xml"
_ATTEMPTS = 3
_SECONDS = 30


class Store:
    def __init__(self, folder: Path, sources: Sources, declared: Mapping[str, str]) -> None:
        self.folder, self._sources = folder, sources
        self.declared = dict(declared)
        self.added = 0
        self.resolved: dict[str, str] = {}
        self.failures: dict[str, str] = {}
        """Why an address did not answer as a repository does."""
        self._unreachable: set[str] = set()
        self._absent: set[str] = set()
        self._choosing = threading.Lock()
        self._chosen: dict[tuple[str, str], str | None] = {}

    @property
    def addresses(self) -> list[str]:
        return self._sources.addresses(self.declared)

    def get(self, artifact: Artifact, path: str | None = None) -> Path | None:
        """The artifact's file, or another one at `path` in its folder. None if no repository has it."""
        path = path or artifact.path
        file = self.folder / path
        if path not in self._absent and not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                with (partial := Path(scratch, "file")).open("wb") as stream:
                    is_found = any(self._copy(at, self._remote(at, artifact, path), stream) for at in self.addresses)
                if is_found:
                    partial.replace(file)
                    self.added += 1
                else:
                    self._absent.add(path)
        return file if file.exists() else None

    def pinned(self, artifact: Artifact) -> Artifact | None:
        """With an open version replaced by the newest that it allows. Only versions chosen so are listed on disk."""
        if not artifact.is_open:
            return artifact
        with self._choosing:
            if (key := (artifact.key, artifact.version)) not in self._chosen:
                self._chosen[key] = self._choose(artifact)
        return artifact._replace(version=version) if (version := self._chosen[key]) else None

    def _choose(self, artifact: Artifact) -> str | None:
        folder = self.folder / artifact.versions_folder
        listed = _versions(read_setting(folder / _METADATA))
        if not (version := newest(artifact.version, listed)):
            if not (version := newest(artifact.version, self._offered(artifact))):
                return None
            versions = "".join(f"<version>{each}</version>" for each in (*listed, version))
            top = newest("", [*listed, version])
            text = f"<latest>{top}</latest><release>{top}</release><versions>{versions}</versions>"
            folder.mkdir(parents=True, exist_ok=True)
            # Gradle reads the first, and Maven the second.
            for name in (_METADATA, "maven-metadata-local.xml"):
                (folder / name).write_text(f"<metadata><versioning>{text}</versioning></metadata>")
            self.added += 1
        self.resolved[artifact.key] = version
        return version

    def _offered(self, artifact: Artifact) -> list[str]:
        found = []
        for address in self.addresses:
            if local := folder_at(address):
                found += [pom.parent.name for pom in (local / artifact.versions_folder).glob("*/*.pom")]
            else:
                found += _versions(self._read(address, f"{artifact.versions_folder}/{_METADATA}"))
        return found

    def _remote(self, address: str, artifact: Artifact, path: str) -> str:
        """A server keeps each snapshot under the time at which it was built."""
        if not artifact.version.endswith("-SNAPSHOT"):
            return path
        metadata = parse_xml(self._read(address, f"{artifact.folder}/{_METADATA}"))
        time, number = (metadata.findtext(f"versioning/snapshot/{name}") for name in ("timestamp", "buildNumber"))
        if not time or not is_name(stamp := f"{time}-{number}"):
            return path
        folder, _, name = path.rpartition("/")
        return f"{folder}/{name.replace('SNAPSHOT', stamp, 1)}"

    def _read(self, address: str, path: str) -> bytes:
        with tempfile.TemporaryFile() as stream:
            is_found = self._copy(address, path, stream)
            stream.seek(0)
            return stream.read() if is_found else b""

    def _copy(self, address: str, path: str, stream: IO[bytes]) -> bool:
        if local := folder_at(address):
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError), (local / path).open("rb") as source:
                shutil.copyfileobj(source, _emptied(stream))
                return True
            return False
        for attempt in range(1, _ATTEMPTS + 1):
            if address in self._unreachable:
                break
            try:
                return self._download(address, path, _emptied(stream))
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                if attempt == _ATTEMPTS:
                    self._unreachable.add(address)
                    self.failures[address] = str(error).partition("\n")[0] or type(error).__name__
        return False

    def _download(self, address: str, path: str, stream: IO[bytes]) -> bool:
        with self._client.stream("GET", f"{address}/{path}") as response:
            if response.status_code in (401, 403):
                self.failures[address] = f"it refused with status {response.status_code}"
            if response.is_client_error and response.status_code != 429:
                return False
            stream.writelines(response.raise_for_status().iter_bytes())
            return True

    @cached_property
    def _client(self) -> "httpx2.Client":
        return httpx2.Client(follow_redirects=True, timeout=_SECONDS)


def _emptied(stream: IO[bytes]) -> IO[bytes]:
    stream.seek(0)
    stream.truncate()
    return stream


def _versions(metadata: bytes) -> list[str]:
    return [(each.text or "").strip() for each in parse_xml(metadata).findall("versioning/versions/version")]
