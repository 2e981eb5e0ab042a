"""The versions of Node and its package managers."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

from touchstone.config.toml.document import array, table
from touchstone.stacks.folders import join
from touchstone.stacks.reader import Reader, dig, string
from touchstone.stacks.tree import LOCKFILE_BYTES
from touchstone.toolchains.declared.place import SHARED_FILES, Declared, Place, first_range, search
from touchstone.toolchains.need import Need
from touchstone.toolchains.ranges import ANY, Range, parse

_LTS_NAMES = (
    "argon",
    "boron",
    "carbon",
    "dubnium",
    "erbium",
    "fermium",
    "gallium",
    "hydrogen",
    "iron",
    "jod",
    "krypton",
)
_CURRENT_LTS = "^22.13 || ^24 || >=26"
_ALIASES = {
    **{f"lts/{name}": str(4 + 2 * index) for index, name in enumerate(_LTS_NAMES)},
    "lts/lithium": "26",
    **dict.fromkeys(("lts/*", "lts", "lts/latest", "lts/-1"), "^24 || ^26"),
    **dict.fromkeys(("node", "stable", "latest", "current"), ">=26"),
}
# Their newest releases drop a version of Node soon after its makers do.
_TEST_TOOLS = {"ava", "borp", "c8", "eslint", "jest", "mocha", "neostandard", "tap", "tsd", "vite", "vitest", "xo"}
_NODE_OF_MANAGER = {
    "npm": {">=12": "^22.22.2 || ^24.15 || >=26", "11": "^20.17 || >=22.9", "10": ">=18.17"},
    "pnpm": {"11": ">=22.13", ">=9": ">=18.12", "8": ">=16.14"},
    "yarn": {">=4": ">=18.12"},
}
_PNPM_ENGINES = re.compile(r"engines: \{node: '?([^'},\n]{1,200})")
_PNPM_OF_LOCK = {"5.1": "5", "5.2": "5", "5.3": "6", "5.4": "7", "6.0": "8", "6.1": "8", "9.0": ">=9"}
_YARN_OF_LOCK = {"4": ">=2.4 <3.1", "5": "3.1", "6": "^3.2", "7": "4.0", "8": ">=4 <4.14"}


def node(place: Place, tools: Collection[str]) -> Need:
    manifests = _manifests(place)
    engines = [(string(dig(data, "engines", "node")), path) for path, data in manifests]
    supported, origin = first_range([*_dev_engines(place, "runtime", "node"), *engines])
    pins = [
        *place.pins((".nvmrc", ".node-version"), "nodejs", "node"),
        *((string(dig(data, "volta", "node")), path) for path, data in manifests),
    ]
    declared, pinned_in = first_range([(_ALIASES.get(text.lower(), text), path) for text, path in pins], supported)
    of_managers = [
        next((parse(nodes) for versions, nodes in rows.items() if manager(place, name).pin & parse(versions)), ANY)
        for name, rows in _NODE_OF_MANAGER.items()
        if name in tools and manager(place, name).wanted != ANY
    ]
    wanted = declared.narrowed(*of_managers, *_of_dependencies(place))
    return Need("node", wanted, declared, pinned_in or origin)


def _of_dependencies(place: Place) -> list[Range]:
    """What the locked packages ask of Node. Where no lockfile says, test tools get a current LTS."""
    if lockfile := place.nearest("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml"):
        return _locked_engines(place.read, lockfile)
    used = {name for _, data in _manifests(place) for name in table(data.get("devDependencies"))}
    return [parse(_CURRENT_LTS)] if used & _TEST_TOOLS else []


@lru_cache(maxsize=SHARED_FILES)
def _locked_engines(read: Reader, lockfile: str) -> list[Range]:
    if lockfile.endswith(".json"):
        locked = table(read.json(lockfile, LOCKFILE_BYTES).get("packages")).values()
        asked = {string(dig(each, "engines", "node")) for each in locked if not dig(each, "optional")}
    else:
        blocks = (block for block in read.lockfile(lockfile).split("\n\n") if "\n    cpu: " not in block)
        asked = {found[1] for block in blocks if (found := _PNPM_ENGINES.search(block))}
    # An old package that names only old lines mostly runs on later ones too.
    return [ANY.narrowed(*(each for each in map(parse, sorted(asked)) if each.is_open))]


def scripts_started(place: Place, words: Iterable[str]) -> list[str]:
    """The text of the package's scripts that these words name, and of the scripts that those name."""
    scripts = dict(table(place.read.json(join(place.folder, "package.json")).get("scripts")))
    queue, texts = list(words), []
    for word in queue:
        for name in (f"pre{word}", word, f"post{word}"):
            if text := string(scripts.pop(name, None)):
                texts.append(text)
                queue += re.findall(r"[\w:.-]+", text)
    return texts


def manager(place: Place, name: str) -> Need:
    manifests = _manifests(place)
    exact = rf"^\^?{name}@(\d[\d.]*)"
    declarations = [
        *((search(exact, string(data.get("packageManager"))), path) for path, data in manifests),
        *(_committed_yarn(place) if name == "yarn" else ()),
        *_dev_engines(place, "packageManager", name),
        *((string(dig(data, "volta", name)), path) for path, data in manifests),
        *place.pins((f".{name}-version",), name),
    ]
    declared, origin = first_range(declarations)
    locked, lockfile = _of_lockfile(place, name)
    engines, manifest = first_range([(string(dig(data, "engines", name)), path) for path, data in manifests])
    if origin:
        return Need(name, declared.narrowed(locked, engines), origin=origin)
    return Need(name, locked.narrowed(engines), locked, lockfile or manifest)


def _of_lockfile(place: Place, name: str) -> tuple[Range, str]:
    if name == "pnpm" and (path := place.nearest("pnpm-lock.yaml")):
        text = place.read.lockfile(path)
        version = search(r"^lockfileVersion: ['\"]?([\d.]+)", text)
        return parse(">=11" if text.startswith("---") else _PNPM_OF_LOCK.get(version, ">=9")), path
    if name == "yarn":
        path = place.nearest("yarn.lock")
        if version := search(r"^__metadata:\n +version: (\d+)", text := place.read.lockfile(path)):
            return parse(_YARN_OF_LOCK.get(version, ">=4.14")), path
        return parse("4" if not text.strip() and place.nearest(".yarnrc.yml") else "1"), path
    if name == "bun" and (path := place.nearest("bun.lock")):
        return parse(">=1.2"), path
    return ANY, ""


def _committed_yarn(place: Place) -> Iterator[Declared]:
    path = place.nearest(".yarnrc.yml")
    yield search(r"^yarnPath:.*yarn-(\d+\.\d+\.\d+)", place.read.text(path)), path


def _dev_engines(place: Place, kind: str, name: str) -> Iterator[Declared]:
    for path, data in _manifests(place):
        entry = dig(data, "devEngines", kind)
        yield from (
            (string(dig(each, "version")), path) for each in array(entry) or [entry] if dig(each, "name") == name
        )


def _manifests(place: Place) -> list[tuple[str, dict[str, object]]]:
    return [(path, place.read.json(path)) for path in place.upward("package.json")]
