"""The repository's settings as a fetch sees them: only those that are known to name no code."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import tomlkit
import yaml

from touchstone.config.toml.document import Data, table
from touchstone.installers.node.project import Project
from touchstone.stacks.ecosystems.node import MANIFEST, PNPM_WORKSPACE
from touchstone.stacks.folders import at_or_above, join

FILES = (".npmrc", ".yarnrc", ".yarnrc.yml", PNPM_WORKSPACE, "bunfig.toml")
Replacements = dict[str, str | None]
"""The text that a file has during a fetch, by path. With None it is absent."""

# Bun passes .env on to git, and git takes a folder with a HEAD for a repository, and obeys its config.
_HIDDEN = re.compile(r"\.env(\..*)?|\.corepack\.env|\.pnp\.c?js|\.?(yarn|npm)rc(\..*)?|\.?bunfig\.toml|HEAD")
# In lower case and without dashes, as npm and pnpm spell one setting in two ways.
_NPM_AND_PNPM = """
    registry registries ca cafile strictssl replaceregistryhost legacypeerdeps force installlinks installstrategy
    legacybundling globalstyle preferdedupe packagelock lockfile before minreleaseage minreleaseageexclude
    packages catalog catalogs overrides packageextensions patcheddependencies allowunusedpatches allownonappliedpatches
    peerdependencyrules ignoredoptionaldependencies supportedarchitectures autoinstallpeers dedupepeerdependents
    dedupepeers dedupedirectdeps dedupeinjecteddeps resolvepeersfromworkspaceroot resolutionmode peerssuffixmaxlength
    excludelinksfromlockfile injectworkspacepackages linkworkspacepackages preferworkspacepackages nodelinker
    sharedworkspacelockfile hoist hoistpattern publichoistpattern shamefullyhoist hoistworkspacepackages hoistinglimits
    minimumreleaseage minimumreleaseageexclude blockexoticsubdeps virtualstoredirmaxlength
    yarnofflinemirror ignoreoptional workspacesexperimental
"""
_BERRY = """
    nodeLinker nmMode nmHoistingLimits nmSelfReferences pnpMode pnpFallbackMode pnpEnableEsmLoader pnpEnableInlining
    pnpIgnorePatterns packageExtensions catalog catalogs compressionLevel enableGlobalCache cacheFolder enableScripts
    enableTransparentWorkspaces supportedArchitectures defaultProtocol npmRegistryServer npmScopes npmRegistries
    unsafeHttpWhitelist enableStrictSsl caFilePath httpsCaFilePath npmMinimalAgeGate npmPreapprovedPackages
    approvedGitRepositories npmAuthToken npmAuthIdent
"""
_BUN = "registry scopes peer optional linker linkWorkspacePackages ca cafile publicHoistPattern hoistPattern"
_FOR_A_REGISTRY = re.compile(r"@[\w.-]+:registry|//\S+:(?:_authToken|_auth|username|_password)")
_LINE = re.compile(r"""^[ \t]*["']?(?P<key>[^\s"'=#;\[]+)["']?(?:[ \t]*=[ \t]*|[ \t]+)(?P<value>\S.*)$""", re.MULTILINE)
_VARIABLE = re.compile(r"\$\{(\w+)(?::?-([^{}]*))?\??\}")
_ALWAYS_SET = re.compile(r"HOME|PATH|PWD|TMPDIR|LANG|TZ|CI|\w+_PROXY|NODE_\w+|SSL_\w+|npm_config_\w+", re.IGNORECASE)
# Each can make a manager download another program and run it, or refuse to install.
_NOT_IN_MANIFEST = ("packageManager", "devEngines", "engines", "volta", "scripts")


def without_code(project: Project) -> Replacements:
    """Managers also read the folders above their own."""
    replacements: Replacements = {}
    for folder in {*at_or_above(project.folder), *(member.folder for member in project.members)}:
        names = filter(_HIDDEN.fullmatch, project.tree.names_in(folder))
        replacements |= dict.fromkeys(join(folder, name) for name in names)
        for name in (*FILES, MANIFEST):
            if (path := join(folder, name)) in project.tree.paths:
                replacements[path] = _harmless(project, folder, name)
    return replacements


def _harmless(project: Project, folder: str, name: str) -> str | None:
    path = join(folder, name)
    if name == MANIFEST:
        return _manifest(project, path, is_member=folder not in at_or_above(project.folder))
    if name == "bunfig.toml":
        install = table(project.read.toml(path).get("install"))
        return tomlkit.dumps({"install": {key: install[key] for key in _BUN.split() if key in install}})
    if name == ".yarnrc.yml":
        return yaml.safe_dump(berry_settings(project, folder))
    if name == PNPM_WORKSPACE:
        kept = {key: value for key, value in pnpm_settings(project).items() if _is_known(str(key))}
        return yaml.safe_dump(kept, sort_keys=False) if folder == project.folder else None
    lines = ((key, value) for key, value in lines_of(project, path) if _is_known(key) and "${" not in value)
    return "".join(f"{key}={value}\n" if name == ".npmrc" else f'"{key}" {value}\n' for key, value in lines)


def _manifest(project: Project, path: str, *, is_member: bool) -> str:
    if not (manifest := project.read.json(path)):
        # The manager says best what is wrong with it.
        return "{}" if "".join(project.files.text(path).split()) == "{}" else "{"
    dropped = ("engines", "devEngines") if is_member else _NOT_IN_MANIFEST
    kept = {key: value for key, value in manifest.items() if key not in dropped}
    if "pnpm" in kept:
        kept["pnpm"] = {key: value for key, value in table(kept["pnpm"]).items() if _is_known(key)}
    return json.dumps(kept, indent=2) + "\n"


def _is_known(key: str) -> bool:
    return key.removesuffix("[]").replace("-", "").lower() in _NPM_AND_PNPM.split() or bool(
        _FOR_A_REGISTRY.fullmatch(key)
    )


def lines_of(project: Project, path: str) -> list[tuple[str, str]]:
    """The keys and values of an .npmrc or a .yarnrc."""
    text = "\n".join(_with_defaults(_text(project, path)).splitlines())
    return [(line["key"], line["value"].strip()) for line in _LINE.finditer(text)]


def _text(project: Project, path: str) -> str:
    return project.read.source(path).decode("utf-8-sig", errors="replace")


def pnpm_settings(project: Project) -> Data:
    with suppress(yaml.YAMLError, ValueError, RecursionError):
        return table(yaml.safe_load(project.read.text(join(project.folder, PNPM_WORKSPACE))))
    return {}


def berry_settings(project: Project, folder: str) -> Data:
    settings = project.read.yaml(join(folder, ".yarnrc.yml"))
    return _without_variables({key: settings[key] for key in _BERRY.split() if key in settings}, depth=3)


def _without_variables(settings: Data, depth: int) -> Data:
    """Leaves out what needs a variable, such as a token, and the demand for a token that goes with it."""
    kept: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict) and depth and key != "packageExtensions":
            kept[key] = _without_variables(value, depth - 1)
        elif not isinstance(value, str):
            kept[key] = value
        elif "${" not in (text := _with_defaults(value)) and text and key != "npmAlwaysAuth":
            kept[key] = text
    return kept


def _with_defaults(text: str) -> str:
    return _VARIABLE.sub(lambda found: found[2] or found[0], text)


def unset_variables(project: Project) -> dict[str, str]:
    """An empty value for each variable that the settings need, as Yarn stops and pnpm ignores the file without one."""
    folders = {*at_or_above(project.folder), *(member.folder for member in project.members)}
    texts = (_text(project, join(folder, name)) for folder in folders for name in FILES)
    names = {found[1] for text in texts for found in _VARIABLE.finditer(text) if found[2] is None}
    return {name: "" for name in sorted(names) if not _ALWAYS_SET.fullmatch(name)}


@contextmanager
def replaced(repo: Path, replacements: Mapping[str, str | None]) -> Iterator[None]:
    """Puts the files back afterwards. No code may have run in `repo`, as it could have left links on the way."""
    with ExitStack() as stack:
        for path, text in replacements.items():
            stack.enter_context(_replaced(repo / path, text))
        yield


@contextmanager
def _replaced(file: Path, text: str | None) -> Iterator[None]:
    aside = file.with_name(f".{os.urandom(8).hex()}.aside")
    if existed := os.path.lexists(file):
        file.rename(aside)
    if text is not None:
        file.write_text(text, encoding="utf-8")
    try:
        yield
    finally:
        file.unlink(missing_ok=True)
        if existed:
            aside.rename(file)
