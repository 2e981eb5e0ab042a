"""A new forge or engine is one folder and one catalog row."""

import ast
import pkgutil
import re
from pathlib import Path

import pytest

from touchstone.core.catalog import ENGINES, FORGES, HOSTED_FORGES

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src/touchstone"
CATALOGS = {"forges": FORGES, "engines": ENGINES}
NAMES = {*FORGES, *ENGINES}
# "local" is also an execution target and a backend, and "command" is also a key. They count only beside these words.
AMBIGUOUS = {"local": r"provider|forge|spec", "command": r"engine|spec|\bname\b"}


def names_in(node):
    items = node.elts if isinstance(node, ast.Tuple | ast.List | ast.Set) else [node]
    return {item.value for item in items if isinstance(item, ast.Constant)} & NAMES


def used_names(node):
    """The names that a node compares against, looks up, or lists in a table."""
    match node:
        case ast.Compare():
            return set().union(*map(names_in, [node.left, *node.comparators]))
        case ast.Match():
            patterns = (part for case in node.cases for part in ast.walk(case.pattern))
            return set().union(*map(names_in, patterns))
        case ast.Subscript():
            return names_in(node.slice)
        case ast.Call(func=ast.Attribute(attr="get"), args=[key, *_]):
            return names_in(key)
        case ast.Dict():
            return set().union(*map(names_in, node.keys)) - set(AMBIGUOUS)
        case ast.Tuple() | ast.List() | ast.Set():
            return names_in(node) - set(AMBIGUOUS)
    return set()


def uses(source):
    for node in ast.walk(ast.parse(source)):
        for name in used_names(node):
            if re.search(AMBIGUOUS.get(name, ""), ast.unparse(node), re.IGNORECASE):
                yield name, node.lineno


def may_use(path, name):
    folders = [f"forges/{name}/", f"engines/{name}/", "core/catalog.py"]
    return path.startswith((*folders, "deploy/actions/", "cli/actions/") if name == "github" else tuple(folders))


def test_only_an_adapter_and_the_catalog_use_its_name():
    found = [
        f"{path}:{line}: {name}"
        for path in (file.relative_to(SOURCE).as_posix() for file in SOURCE.rglob("*.py"))
        for name, line in uses((SOURCE / path).read_text())
        if not may_use(path, name)
    ]

    assert found == []


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ('kind == "gitea"', {"gitea"}),
        ('settings.provider != "local"', {"local"}),
        ('engine.name in ("command",)', {"command"}),
        ('{"claude": 1}', {"claude"}),
        ('TOKENS["github"]', {"github"}),
        ('add(choices=["claude", "codex"])', {"claude", "codex"}),
        ('match kind:\n case "codex": pass', {"codex"}),
        ('execution.target == "local"', set()),
        ('{"command": argv}', set()),
    ],
)
def test_the_search_tells_an_adapters_name_from_the_same_word(source, names):
    assert {name for name, _ in uses(source)} == names


@pytest.mark.parametrize("kind", CATALOGS)
def test_the_catalog_the_folders_and_the_manual_list_the_same_adapters(kind):
    folders = {file.parent.name for file in (SOURCE / kind).glob("*/__init__.py")} - {"common", "broker"}
    first_table = re.search(r"(^\|.*\n)+", (ROOT / f"docs/{kind}.md").read_text(), re.MULTILINE)[0]
    documented = re.findall(r"^\| `(\w+)`", first_table.partition("\n")[2], re.MULTILINE)

    assert set(CATALOGS[kind]) == folders == set(documented)
    for name, spec in CATALOGS[kind].items():
        assert pkgutil.resolve_name(spec.factory).__module__.startswith(f"touchstone.{kind}.{name}.")


@pytest.mark.parametrize("name", HOSTED_FORGES)
def test_a_hosted_forge_lists_repositories_and_its_token_is_in_the_manual(name):
    spec, manual = FORGES[name], (ROOT / "docs/forges.md").read_text()

    assert pkgutil.resolve_name(spec.lister).__module__.startswith(f"touchstone.forges.{name}.")
    assert re.search(rf"^\| `{name}`.*`{spec.token_variable}`", manual, re.MULTILINE)
