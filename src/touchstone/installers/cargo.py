"""Downloads crates with `cargo fetch`, started outside the repository.

Cargo and rustup read their settings from the folders around the current one. A repository's can name programs to run:
a credential provider, a compiler wrapper or a whole toolchain. So the fetch gets only the keys that locate crates.
"""

import os
import posixpath
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import tomlkit

from touchstone.config.toml import document
from touchstone.config.toml.document import Data, array, table
from touchstone.core.paths import is_under
from touchstone.core.prepared import Installed, Step
from touchstone.installers.compiled import at_or_above, join, read_setting, without_login
from touchstone.ports.installer import BuildSite, FetchSite, InstallRequest, SourceFiles

_MANIFEST, _LOCKFILE = "Cargo.toml", "Cargo.lock"
# Cargo prefers the older name.
_SETTINGS = ("config", "config.toml")
_FOLDER_KEYS = ("directory", "local-registry", "path")
_SOURCE_KEYS = ("replace-with", "registry", "index", "git", "branch", "tag", "rev", "version", "package", *_FOLDER_KEYS)


def folder_of(manager: str, target: str, files: SourceFiles) -> str:
    """The root of the crate's workspace, or else its own folder."""
    crate = next((folder for folder in at_or_above(target) if files.has(folder, _MANIFEST)), target)
    if isinstance(named := table(_manifest(crate, files).get("package")).get("workspace"), str):
        return root if files.has(root := join(crate, named), _MANIFEST) else crate
    for folder in at_or_above(crate):
        if (workspace := _manifest(folder, files).get("workspace")) is not None:
            members, excluded = (array(table(workspace).get(key)) for key in ("members", "exclude"))
            is_named = any(crate == join(folder, str(path)) for path in members)
            if is_named or not any(is_under(crate, join(folder, str(path))) for path in excluded):
                return folder
    return crate


def _manifest(folder: str, files: SourceFiles) -> Data:
    return _toml(files.text(join(folder, _MANIFEST))) if files.has(folder, _MANIFEST) else {}


def _toml(text: str) -> Data:
    """Empty for a broken file, which Cargo then reports."""
    with suppress(ValueError):
        return document.loads(text)
    return {}


@dataclass
class CargoInstaller:
    request: InstallRequest
    _resolved: dict[str, str] = field(default_factory=dict)

    def inputs(self) -> list[str]:
        endings = tuple(f"/{name}" for name in (_MANIFEST, _LOCKFILE, *(f".cargo/{each}" for each in _SETTINGS)))
        return [path for path in self.request.files.paths if f"/{path}".endswith(endings)]

    def fetch(self, site: FetchSite) -> None:
        home = site.store / "cargo"
        # Gates get the operator's mirrors too, as Cargo keeps each crate under the address that it came from.
        mirrors = _operators_sources()
        layers = [mirrors, *self._repositorys_sources(site.repo)]
        # Without a token, Cargo sends a private registry no request. The runner's proxy puts the real one in its place.
        tokens = {name: {"token": "none"} for layer in layers for name in layer["registries"]}
        layers.append({"registries": tokens, "registry": {"global-credential-providers": ["cargo:token"]}})
        options = []
        for number, layer in enumerate(layers):
            (file := site.downloads / f"cargo-{number}.toml").write_text(tomlkit.dumps(layer))
            options += ["--config", str(file)]
        manifest = site.repo / self.request.folder / _MANIFEST
        argv = ("cargo", *options, "fetch", f"--manifest-path={manifest}", *(("--locked",) if self._is_locked else ()))
        local = [Path(each[key]) for each in mirrors["source"].values() for key in _FOLDER_KEYS if key in each]
        home.mkdir(exist_ok=True)
        site.fetch(Step(argv=argv, cwd="/", env={"CARGO_HOME": str(home)}), readable=local)
        (home / "config.toml").write_text(tomlkit.dumps(mirrors))
        if not self._is_locked:
            self._resolved = _locked_versions(manifest.with_name(_LOCKFILE))

    def build(self, site: BuildSite) -> Installed:
        variables = {
            "CARGO_HOME": str(site.store / "cargo"),
            "CARGO_NET_OFFLINE": "true",
            # In one folder, the crates of two workspaces would be taken for each other if their names were the same.
            "CARGO_TARGET_DIR": str(site.cache / f"cargo-{self._name}"),
        }
        return Installed(
            manager=self.request.manager, folder=self.request.folder, variables=variables, resolved=self._resolved
        )

    @property
    def _name(self) -> str:
        return "root" if self.request.folder == "." else f"in-{quote(self.request.folder, safe='')}"

    @property
    def _is_locked(self) -> bool:
        return self.request.files.has(self.request.folder, _LOCKFILE)

    def _repositorys_sources(self, repo: Path) -> list[Data]:
        """The sources in the repository's own Cargo settings, with the lowest priority first."""
        files, found = self.request.files, []
        for folder in reversed(at_or_above(self.request.folder)):
            paths = (join(folder, ".cargo", name) for name in _SETTINGS)
            if path := next((path for path in paths if path in files.paths), None):
                settings = _toml(files.text(path))
                patches = {name: _places(each, repo / folder) for name, each in table(settings.get("patch")).items()}
                found.append(_sources(settings, repo / folder) | {"patch": patches})
        return found


def _operators_sources() -> Data:
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    content = next(filter(None, (read_setting(home / name) for name in _SETTINGS)), b"")
    return _sources(_toml(content.decode("utf-8-sig", errors="replace")), home.parent)


def _sources(settings: Data, base: Path) -> Data:
    resolver = {key: value for key, value in table(settings.get("resolver")).items() if key.startswith("incompatible-")}
    return {key: _places(settings.get(key), base) for key in ("source", "registries")} | {"resolver": resolver}


def _places(entries: object, base: Path) -> dict[str, dict[str, str]]:
    def kept(entry: Mapping[str, object]) -> dict[str, str]:
        texts = {key: value for key, value in entry.items() if key in _SOURCE_KEYS and isinstance(value, str)}
        return {key: _place(key, value, base) for key, value in texts.items()}

    return {name: kept(table(entry)) for name, entry in table(entries).items()}


def _place(key: str, value: str, base: Path) -> str:
    if key in _FOLDER_KEYS:
        return posixpath.normpath(base / value)
    # The user in `ssh://git@host` is part of a source's name.
    return value if value.startswith("ssh:") else without_login(value)


def _locked_versions(lockfile: Path) -> dict[str, str]:
    versions: dict[str, list[str]] = {}
    text = read_setting(lockfile).decode(errors="replace")
    for package in map(table, array(_toml(text).get("package"))):
        if "source" in package:
            versions.setdefault(str(package.get("name")), []).append(str(package.get("version")))
    return {name: ", ".join(each) for name, each in versions.items()}


installer = CargoInstaller
