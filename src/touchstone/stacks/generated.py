"""Reads, renders and refreshes the generated layer: the configuration file that records what detection found."""

import difflib
import hashlib
import os
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone import __version__
from touchstone.config.checks.faults import Fault, settle
from touchstone.config.files import FolderFiles, StagedFiles, expand_home
from touchstone.config.loader import load, version_fault
from touchstone.config.locate import GENERATED_PATH
from touchstone.config.toml.document import Data, Document, array, parse, table
from touchstone.core.errors import ConfigError, Problem
from touchstone.core.lazy import LazyModule
from touchstone.stacks.detect import detect
from touchstone.stacks.folders import ROOT, follow
from touchstone.stacks.model import CHOSEN, DetectedTarget, Detection, KnownTarget, ProposedGate
from touchstone.stacks.profiles import GENERIC
from touchstone.stacks.reader import dig, string, strings
from touchstone.stacks.tree import CheckoutTree
from touchstone.stacks.versions import series
from touchstone.system.folders import write_privately

if TYPE_CHECKING:
    import tomlkit
    from tomlkit.items import Array, InlineTable
else:
    tomlkit = LazyModule("tomlkit")

_HEADER = (
    "# Written by Touchstone; `touchstone profile refresh --write` replaces it.\n"
    "# Make your changes, such as turning a gate off, in touchstone.toml.\n\n"
)
_NO_LOOPS: Data = {}
_GATE_DEFAULTS = {"cwd": ".", "preparation": "none", "enabled": True, "services": ()}


def render_generated(detection: Detection, loop_names: Iterable[str] = (), earlier: Data = _NO_LOOPS) -> bytes:
    """Renders the layer, deterministically. Each loop gets a description, and keeps its `earlier` path rules."""
    targets = tomlkit.dumps({"target": {target.id: _target(target) for target in detection.targets}})
    metadata = {
        "package_version": __version__,
        "source_digest": f"sha256:{hashlib.sha256(targets.encode()).hexdigest()}",
        "package_managers": sorted({name for target in detection.targets for name in target.package_managers}),
        "profile_versions": detection.profile_versions,
    }
    sections = [tomlkit.dumps({"metadata": metadata}), targets]
    stacks = ", ".join(name for name in detection.profile_versions if name != GENERIC)
    described = {"context": {"project": f"this repository ({stacks})"}} if stacks else {}
    loops = {name: _path_rules(table(earlier.get(name))) | described for name in sorted(loop_names)}
    if any(loops.values()):
        sections.append(tomlkit.dumps({"loop": {name: loop for name, loop in loops.items() if loop}}))
    return (_HEADER + "\n".join(sections)).encode()


def _path_rules(loop: Data) -> Data:
    return {key: loop[key] for key in ("protected_paths", "require_change_under") if loop.get(key)}


def _target(target: DetectedTarget) -> Data:
    lists = ("audit_context", "evidence", "validation")
    return {key: _one_per_line(value) if key in lists else value for key, value in target_data(target).items()}


def target_data(target: DetectedTarget) -> Data:
    fields = {
        "path": target.path,
        "profiles": list(target.profiles),
        "dependencies": list(target.dependencies),
        "package_managers": list(target.package_managers),
        "source_paths": list(target.source_paths),
        "protected_paths": list(target.protected_paths),
        "naming": target.naming,
        "audit_context": list(target.audit_context),
        "evidence": list(_evidence(target)),
        "validation": list(map(_gate, target.validation)),
    }
    return {key: value for key, value in fields.items() if value}


def _evidence(target: DetectedTarget) -> Iterator[Data]:
    for match in target.matches:
        for evidence in match.evidence:
            version = match.detected_version and series(match.detected_version)
            row = {"profile": match.profile, "verdict": match.verdict, **asdict(evidence)}
            row |= {"detected_version": version, "warning": match.warning}
            yield {key: value for key, value in row.items() if value}


def _gate(gate: ProposedGate) -> Data:
    fields = {key: value for key, value in vars(gate).items() if _GATE_DEFAULTS.get(key) != value}
    return {key: list(value) if isinstance(value, tuple) else value for key, value in fields.items()}


def _one_per_line(rows: Iterable[object]) -> "Array":
    array = tomlkit.array()
    array.extend(_inline(row) if isinstance(row, dict) else row for row in rows)
    return array.multiline(True)


def _inline(row: Data) -> "InlineTable":
    inline = tomlkit.inline_table()
    inline.update(row)
    return inline


def known_targets(own: Data, generated: Data) -> dict[str, KnownTarget]:
    """The targets that detection must keep, from the repository's own file and its generated layer."""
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


def generated_data(generated: bytes) -> Data:
    """Parses the layer. A broken one, as after a bad merge, reads as empty so that it can be replaced."""
    try:
        return parse(generated, GENERATED_PATH).data
    except ConfigError:
        return {}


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
        return _comparable(self.current) != _comparable(self.wanted)

    def diff(self) -> str:
        before, after = (each.decode("utf-8-sig", "replace").splitlines() for each in (self.current, self.wanted))
        return "\n".join(difflib.unified_diff(before, after, self.name, f"{self.name} (detected)", lineterm=""))

    def write(self) -> None:
        """Replaces the layer, but only if the whole configuration loads with the new one."""
        folder = self.config.parent
        broken = [warning for warning in self.detection.warnings if warning.code.startswith("manifest-")]
        if broken and _edges(self.current) - _edges(self.wanted):
            message = (
                "not written, as it would lose a target or a dependency while a manifest is broken; correct that first"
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
            message = "not written, as its folder is a symbolic link out of the repository; remove the link"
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
    # Forget folders that are gone, so that a moved package gets its old id back, and its settings with it.
    known = known_targets(own.data, earlier)
    detection = detect(tree, existing={name: at for name, at in known.items() if at.path in {ROOT, *tree.folders}})
    if detection.rivals:
        fix = f"remove the stale one, or set package_managers on that folder's target in {config.name}"
        raise ConfigError(Problem("rival-lockfiles", f"{rivals}; {fix}") for rivals in detection.rivals)
    wanted = render_generated(detection, _described_loops(own.data, earlier), table(earlier.get("loop")))
    return Refresh(config, name, detection, current, wanted)


def _described_loops(own: Data, earlier: Data) -> list[str]:
    """The loops to describe: those in the layer that still exist or, for a new layer, the repository's own."""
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


def _comparable(generated: bytes) -> Data:
    """The layer's data without its formatting and Touchstone's version, which do not count as drift."""
    data = generated_data(generated)
    return {**data, "metadata": dig(data, "metadata", "profile_versions")}
