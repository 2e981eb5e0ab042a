"""Compares the generated layer with what detection finds now, and replaces it."""

import difflib
import os
import posixpath
from dataclasses import dataclass
from pathlib import Path

from touchstone.config.checks.faults import Fault, settle
from touchstone.config.files import FolderFiles, StagedFiles, expand_home
from touchstone.config.loader import load, version_fault
from touchstone.config.locate import GENERATED_PATH
from touchstone.config.toml.document import Data, Document, parse, table
from touchstone.core.errors import ConfigError, Problem
from touchstone.stacks.detect import detect
from touchstone.stacks.folders import ROOT
from touchstone.stacks.generated import render_generated
from touchstone.stacks.known import generated_data, known_targets
from touchstone.stacks.model import Detection
from touchstone.stacks.reader import dig, string, strings
from touchstone.stacks.tree import CheckoutTree
from touchstone.system.folders import write_privately


@dataclass(frozen=True)
class Refresh:
    config: Path
    name: str
    """The generated layer, relative to the configuration's folder."""
    detection: Detection
    current: bytes
    wanted: bytes

    @property
    def has_drifted(self) -> bool:
        return _meaning(self.current) != _meaning(self.wanted)

    def diff(self) -> str:
        before, after = (each.decode("utf-8-sig", "replace").splitlines() for each in (self.current, self.wanted))
        return "\n".join(difflib.unified_diff(before, after, self.name, f"{self.name} (detected)", lineterm=""))

    def write(self) -> None:
        """Only if the whole configuration loads with it."""
        folder = self.config.parent
        broken = [warning for warning in self.detection.warnings if warning.code.startswith("manifest-")]
        if broken and _edges(self.current) - _edges(self.wanted):
            message = (
                "not written, as it would lose a target or a dependency while a manifest is broken; mend that first"
            )
            raise ConfigError([Problem("refresh-refused", message, path=self.name)])
        try:
            load(
                StagedFiles(FolderFiles(folder), {posixpath.normpath(self.name): self.wanted}),
                self.config.name,
                os.environ,
            )
        except ConfigError as error:
            message = "not written, as the configuration would not load with it; correct what follows first"
            raise ConfigError([Problem("refresh-refused", message, path=self.name), *error.problems]) from None
        file = folder / self.name
        if not file.parent.resolve().is_relative_to(folder.resolve()):
            message = "not written, as a symbolic link leads its folder out of the repository; remove the link"
            raise ConfigError([Problem("refresh-refused", message, path=self.name)])
        file.parent.mkdir(parents=True, exist_ok=True)
        write_privately(file, self.wanted)
        file.chmod(0o644)


def plan_refresh(config: Path) -> Refresh:
    files = FolderFiles(config.parent)
    own = parse(files.read(config.name) or b"", str(config))
    name = _generated_name(own)
    current = files.read(name) or b""
    earlier = generated_data(current)
    tree = CheckoutTree(_checkout(config, own.data))
    # A folder that has moved takes its id along, so that what the repository says of that id still holds.
    known = known_targets(own.data, earlier)
    detection = detect(tree, existing={name: at for name, at in known.items() if at.path in {ROOT, *tree.folders}})
    if detection.rivals:
        fix = f"remove the stale one, or set package_managers on that folder's target in {config.name}"
        raise ConfigError(Problem("rival-lockfiles", f"{rivals}; {fix}") for rivals in detection.rivals)
    wanted = render_generated(detection, _described_loops(own.data, earlier), table(earlier.get("loop")))
    return Refresh(config, name, detection, current, wanted)


def _described_loops(own: Data, earlier: Data) -> list[str]:
    """Those that the layer describes now, unless they are gone; for a new layer, the repository's own."""
    loops = table(own.get("loop"))
    if not earlier:
        return [loop for loop in loops if dig(loops, loop, "brief")]
    return [loop for loop in table(earlier.get("loop")) if loop in loops or "extends" in own]


def _generated_name(own: Document) -> str:
    name = string(own.data.get("generated"))
    if own.data.get("version") == 1:
        message = "profiles need version 2; run `touchstone config migrate-v2` on this file"
        settle([Fault("unsupported-version", ("version",), message, document=own)])
    settle(filter(None, [version_fault(own, 2)]))
    if not name:
        message = f'there is no generated layer; add generated = "{GENERATED_PATH}" under this line'
        raise ConfigError([Problem("generated-unset", message, path=own.path, line=own.line_of(("version",)))])
    return name


def _checkout(config: Path, own: Data) -> Path:
    if named := os.environ.get("TOUCHSTONE_REPO"):
        return Path(expand_home(named)).absolute()
    return config.parent / expand_home(string(dig(own, "project", "path")) or ROOT)


def _edges(generated: bytes) -> set[tuple[str, str]]:
    targets = table(generated_data(generated).get("target"))
    return {(name, other) for name in targets for other in (name, *strings(dig(targets, name, "dependencies")))}


def _meaning(generated: bytes) -> Data:
    """Neither its layout nor the release of Touchstone that wrote it is drift."""
    data = generated_data(generated)
    return {**data, "metadata": dig(data, "metadata", "profile_versions")}
