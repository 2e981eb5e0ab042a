"""What a repository's needs add to the base image."""

from touchstone.config.gates import targets_of
from touchstone.config.schema import Settings
from touchstone.deploy.images.record import Additions
from touchstone.stacks.reader import Reader
from touchstone.stacks.tree import Tree
from touchstone.toolchains.catalog import TOOLS
from touchstone.toolchains.need import Need
from touchstone.toolchains.needs import needs_of

# What the base image has, and the npm that comes with a current Node.
_INCLUDED = {"python": "3.13.5", "npm": "10.9.0"}
# A repository can declare a different version in each of its folders.
_MOST_VERSIONS = 3


def additions_for(settings: Settings, tree: Tree) -> Additions:
    reader, packages = Reader(tree), set[str]()
    versions: dict[str, dict[str, None]] = {name: {} for name in TOOLS}
    for target in targets_of(settings).values():
        needs = needs_of(target, tree, reader)
        packages |= needs.libraries
        for need in needs.tools:
            if TOOLS[need.tool].debian:
                packages.update(TOOLS[need.tool].debian)
            elif not _is_included(need):
                versions[need.tool][Need(need.tool, need.pin).text] = None
            elif need.variant == "headers":
                packages.add("python3-dev")
    toolchains = (text for texts in versions.values() for text in sorted(list(texts)[:_MOST_VERSIONS]))
    return Additions(tuple(toolchains), tuple(sorted(packages)))


def _is_included(need: Need) -> bool:
    if need.tool == "uv":
        return need.wanted.is_open
    return need.tool in _INCLUDED and need.wanted.holds(_INCLUDED[need.tool])
