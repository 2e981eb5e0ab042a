"""Compares the generated layer with what detection finds now, and replaces it."""

import difflib
import os
import posixpath
from dataclasses import dataclass
from pathlib import Path

from touchstone.config.document import Data, Document, array, parse, table
from touchstone.config.faults import Fault, settle
from touchstone.config.files import FolderFiles, expand_home
from touchstone.config.loader import load, version_fault
from touchstone.config.staged import StagedFiles
from touchstone.core.errors import ConfigError, Problem
from touchstone.stacks.detect import detect
from touchstone.stacks.folders import ROOT, follow
from touchstone.stacks.generated import GENERATED_PATH, render_generated
from touchstone.stacks.model import CHOSEN, Detection, KnownTarget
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
        file.parent.mkdir(parents=True, exist_ok=True)
        write_privately(file, self.wanted)
        file.chmod(0o644)


def plan_refresh(config: Path) -> Refresh:
    files = FolderFiles(config.parent)
    own = parse(files.read(config.name) or b"", str(config))
    name = _generated_name(own)
    current = files.read(name) or b""
    tree = CheckoutTree(_checkout(config, own.data))
    # A folder that has moved takes its id along, so that what the repository says of that id still holds.
    known = known_targets(own.data, _data(current))
    detection = detect(tree, existing={name: at for name, at in known.items() if at.path in {ROOT, *tree.folders}})
    if detection.rivals:
        fix = f"remove the stale one, or set package_managers on that folder's target in {config.name}"
        raise ConfigError(Problem("rival-lockfiles", f"{rivals}; {fix}") for rivals in detection.rivals)
    loops = table(own.data.get("loop"))
    described = (loop for loop in table(_data(current).get("loop")) if loop in loops or "extends" in own.data)
    names = described if _data(current) else (loop for loop in loops if dig(loops, loop, "brief"))
    return Refresh(
        config, name, detection, current, render_generated(detection, names, table(_data(current).get("loop")))
    )


def known_targets(own: Data, generated: Data) -> dict[str, KnownTarget]:
    """What `detect` must keep, from the data of a repository's own file and of its generated layer."""
    written, earlier = table(own.get("target")), table(generated.get("target"))
    in_loops = {name for loop in table(own.get("loop")).values() for name in strings(dig(loop, "targets"))}
    by_path: dict[str, tuple[str, KnownTarget]] = {}
    for name in {**earlier, **written}:
        mine, before = table(written.get(name)), table(earlier.get(name))
        chosen = [string(dig(row, "profile")) for row in array(before.get("evidence")) if dig(row, "kind") == CHOSEN]
        if path := string(mine.get("path", before.get("path"))):
            known = KnownTarget(
                follow(ROOT, path),
                profiles=tuple(strings(before.get("profiles"))),
                declared_profiles=(*strings(mine.get("profiles")), *chosen),
                package_managers=(*strings(mine.get("package_managers")), *strings(before.get("package_managers"))),
                declared=name in written or name in in_loops,
            )
            by_path.setdefault(known.path, (name, known))
    return dict(by_path.values())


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


def _data(generated: bytes) -> Data:
    """Nothing, for a file that is broken, as by a merge: replacing it is the cure."""
    try:
        return parse(generated, GENERATED_PATH).data
    except ConfigError:
        return {}


def _edges(generated: bytes) -> set[tuple[str, str]]:
    targets = table(_data(generated).get("target"))
    return {(name, other) for name in targets for other in (name, *strings(dig(targets, name, "dependencies")))}


def _meaning(generated: bytes) -> Data:
    """Neither its layout nor the release of Touchstone that wrote it is drift."""
    data = _data(generated)
    return {**data, "metadata": dig(data, "metadata", "profile_versions")}
