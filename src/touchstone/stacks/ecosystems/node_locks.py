"""Finds versions in JavaScript lockfiles. Programs write these, so a scan serves where parsing would take seconds."""

import re
from functools import cached_property

from touchstone.stacks.folders import ROOT, at_or_above, join
from touchstone.stacks.reader import dig, string
from touchstone.stacks.survey import Survey
from touchstone.stacks.tree import LOCKFILE_BYTES

LOCKFILES = {
    "npm-shrinkwrap.json": "npm",
    "package-lock.json": "npm",
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
}
_PNPM_PACKAGES = re.compile(r"^(?:packages|snapshots):.*?(?=^---|\Z)", re.MULTILINE | re.DOTALL)
_PNPM_LINE = re.compile(r"""^( *)['"]?([^\s'"][^'"\n]*?)['"]?:(?: +['"]?([^'"\n]*).*)?$""", re.MULTILINE)
_YARN_ENTRY = re.compile(r'^([^\s#].*):\n  version:? "?([^"\n]+)', re.MULTILINE)
_BUN_ENTRY = re.compile(r'^\s*"([^"\n]+)": \[\s*"@?[^"@\n]+@([^"\n]+)"', re.MULTILINE)


class Lock:
    def __init__(self, survey: Survey, folder: str, manager: str | None) -> None:
        names = (name for name, owner in LOCKFILES.items() if owner == manager and survey.tree.has(folder, name))
        self.path = next((join(folder, name) for name in names), "")
        self._manager = manager
        self._read = survey.read

    def version(self, member: str, member_name: str, name: str, wish: str) -> str | None:
        """What is installed for a member's dependency. `member` is its folder, relative to the lockfile."""
        if not self.path or self.path.endswith(".lockb"):
            return None
        if self._manager == "pnpm":
            return self._pnpm.get((member, name))
        if self._manager == "yarn":
            return self._yarn.get(f"{name}@{wish}") or self._yarn.get(f"{name}@npm:{wish}")
        if self._manager == "bun":
            return self._bun.get(f"{member_name}/{name}") or self._bun.get(name)
        data = self._read.json(self.path, LOCKFILE_BYTES)
        entries = [dig(data, "packages", join(folder, f"node_modules/{name}")) for folder in at_or_above(member)]
        return string(dig(next(filter(None, entries), dig(data, "dependencies", name)), "version"))

    @cached_property
    def _pnpm(self) -> dict[tuple[str, str], str]:
        versions = {}
        keys: list[str] = []
        for indent, key, value in _PNPM_LINE.findall(_PNPM_PACKAGES.sub("", self._read.lockfile(self.path))):
            keys[len(indent) // 2 :] = [key]
            # Older formats have no importers outside a workspace, and give the version beside the name.
            match keys[1:] if keys[0] == "importers" else [ROOT, *keys]:
                case [member, section, name] | [member, section, name, "version"] if section.endswith("ependencies"):
                    versions[member, name] = value if value.startswith("link:") else re.split("[(_]", value)[0]
        return versions

    @cached_property
    def _yarn(self) -> dict[str, str]:
        entries = _YARN_ENTRY.findall(self._read.lockfile(self.path))
        return {wish.strip('" '): version for wishes, version in entries for wish in wishes.split(",")}

    @cached_property
    def _bun(self) -> dict[str, str]:
        return dict(_BUN_ENTRY.findall(self._read.lockfile(self.path)))
