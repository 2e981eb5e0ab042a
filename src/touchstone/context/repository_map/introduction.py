"""Makes the guide: what a newcomer needs to know about a project, each point with its source."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from touchstone.context.repository_map import manifests
from touchstone.context.repository_map.citations import Citation, cite, cite_definition, one_line
from touchstone.context.repository_map.folder import Folder
from touchstone.context.repository_map.languages import family_of, role_of
from touchstone.context.repository_map.symbol_search import is_test
from touchstone.core.patches.test_paths import is_named_as_test
from touchstone.core.sanitize import counted
from touchstone.ports.repository_map import VALUE_KINDS, MappedFile, RepositoryMap, Symbol, main_symbols

_ITEMS, _MODULES, _MANIFESTS = 6, 10, 6
_SENTENCE_CHARACTERS = 300
_STARTS = re.compile(
    r"(?:^|/)(?:__main__\.py|manage\.py|[aw]sgi\.py|Program\.cs|main\.(?:[jt]sx?|swift|tf|lua)|(?:bin|exe)/[^./]+)$"
)
_TOOLING = re.compile(r"(?:^|/)(?:build\.(?:rs|zig)|bin/(?:setup|console))$|^(?:\.|scripts/|tools/)")
_LIBRARY_ROOT = re.compile(r"(?:(?:src|lib)/)?(?:[^/]+/__init__\.py|__init__\.py|lib\.rs|index\.[cm]?[jt]s|doc\.go)")
_SECONDARY = re.compile(r"\.(?:d\.ts|pyi|css|html)$|\.config\.|(?:^|/)\.")
_NOT_PROSE = re.compile(r"\s*(?:[#<|:!=~\[`]|\.\.|[-*_]{3}|>\s*\[!)")
_LINK = re.compile(r"\[([^\[\]]*)\]\([^()]*\)")
_DOCSTRING = re.compile(r'(?:#.*\n|\n)*+r?"""\s*+([^\n"][^"]{0,300}?)(?:\.\s|\n\n|""")|//(?:!| Package) (\w.+)')


def introduce(folder: Folder) -> dict[str, list[Citation]]:
    found = folder.map
    paths = sorted(found.files, key=lambda path: (path.count("/"), path))
    own = [path for path in paths if _is_own_manifest(path)]
    declared = [manifests.declared_in(folder, path) for path in own[:_MANIFESTS]]
    readme = next((path for path in paths if re.fullmatch(r"(?i)readme(?:\.\w+)?", path)), None)
    summary = list(islice(_paragraphs(folder, readme), 1)) if readme else []
    entries = [entry for each in declared for entry in each.entry_points]
    entries += islice(_undeclared_entry_points(folder, paths, {file for _, file in entries}), _ITEMS)
    modules = _main_modules(found)
    return {
        "project": [*dict.fromkeys(each for manifest in declared for each in manifest.about), *summary][:_ITEMS],
        "entry_points": [citation for citation, _ in entries[:_ITEMS]],
        "main_modules": [_about(folder, file) for file in modules],
        "tests": [*(each for manifest in declared for each in manifest.testing)][:3] + _tests(found),
        "reading_order": _reading_order(found, readme, [file for _, file in entries if file], modules),
    }


def _is_own_manifest(path: str) -> bool:
    """Whether it is a manifest of the project, and not of an example or a fixture."""
    is_manifest = posixpath.basename(path) in manifests.NAMES or path.endswith(".gemspec")
    return is_manifest and role_of(path, "Python") == "source"


def _paragraphs(folder: Folder, path: str) -> Iterator[Citation]:
    line, is_code = 1, False
    for block in "\n".join(row.rstrip() for row in folder.lines(path)[:200]).split("\n\n"):
        rows = [(at, row) for at, row in enumerate(block.split("\n"), line) if row and not _NOT_PROSE.match(row)]
        text = _LINK.sub(r"\1", " ".join(row.strip("> ") for _, row in rows)[:2000])
        if len(text.split()) >= 4 and not is_code and "```" not in block and not block.startswith("    "):
            yield cite(path, rows[0][0], text, most=_SENTENCE_CHARACTERS)
        line += block.count("\n") + 2
        is_code ^= block.count("```") % 2 == 1


def _undeclared_entry_points(
    folder: Folder, paths: Sequence[str], declared: set[str | None]
) -> Iterator[tuple[Citation, str]]:
    for path in paths:
        file = folder.map.files[path]
        if file.role != "source" or path in declared or _TOOLING.search(path):
            continue
        if main := next((each for each in file.symbols if _is_main(file, each)), None):
            yield cite_definition(path, main, folder.lines(path)), path
        elif _STARTS.search(path):
            yield cite(path, 1, "runs as a program"), path
        elif _LIBRARY_ROOT.fullmatch(path) and file.depends_on:
            yield cite(path, 1, "what importing the package gives"), path


def _is_main(file: MappedFile, symbol: Symbol) -> bool:
    may_be_method = family_of(file.language) in ("Java", "C#")
    return symbol.name in ("main", "Main") and (may_be_method or not symbol.parent)


def _main_modules(found: RepositoryMap) -> list[MappedFile]:
    """The files that are both large and much used. Either measure alone would pick tables or small helpers."""

    def weight(file: MappedFile) -> float:
        users = len(found.used_by(file.path, "source")) + len(found.used_by(file.path, "test")) / 4
        return float((1 + users) * file.size**0.7 * (1 if file.symbols else 0.2))

    sources = [file for file in found.files.values() if file.role == "source" and file.size]
    code = [file for file in sources if not _SECONDARY.search(file.path)]
    code = [file for file in code if file.symbols or not file.depends_on] or sources
    return sorted(code, key=weight, reverse=True)[:_MODULES]


def _about(folder: Folder, file: MappedFile) -> Citation:
    symbols = main_symbols(file._replace(symbols=_outermost(file)), 4)
    purpose = _DOCSTRING.match("\n".join(folder.lines(file.path)[:40]))
    users = len(folder.map.used_by(file.path, "source"))
    parts = [
        purpose and one_line(purpose[1] or purpose[2], 100).rstrip("."),
        ", ".join(dict.fromkeys(each.name for each in symbols)),
    ]
    text = "; ".join(filter(None, [*parts, f"used by {counted(users, 'file')}" if users else None]))
    return cite(file.path, symbols[0].line if symbols and not purpose else 1, text, most=_SENTENCE_CHARACTERS)


def _outermost(file: MappedFile) -> list[Symbol]:
    """The file's top-level definitions, with their members if there are few."""
    code = [each for each in file.symbols if not is_test(file, each) and each.kind != "module"]
    outer = [each for each in code if not each.parent and each.kind not in VALUE_KINDS]
    return outer if len(outer) > 2 else code


def _tests(found: RepositoryMap) -> list[Citation]:
    places: dict[str, list[MappedFile]] = defaultdict(list)
    for file in found.files.values():
        if file.is_test or any(is_test(file, symbol) for symbol in file.symbols):
            places[file.path.partition("/")[0] + "/" if "/" in file.path else "the top folder"].append(file)
    cited = []
    for place, files in sorted(places.items(), key=lambda each: -len(each[1]))[:3]:
        largest = max(files, key=lambda file: (is_named_as_test(file.path), file.size))
        first = next(
            (each.line for each in largest.symbols if each.kind == "test" or "test" in each.full_name.lower()), 1
        )
        cited.append(cite(largest.path, first, f"the largest of {counted(len(files), 'file')} with tests in {place}"))
    return cited


def _reading_order(
    found: RepositoryMap, readme: str | None, entries: Sequence[str], modules: Sequence[MappedFile]
) -> list[Citation]:
    steps = {readme: "what the project is for"} if readme else {}
    steps |= dict.fromkeys(entries[:2], "where it starts")
    for file in modules[:4]:
        earlier = next((path for path in steps if file.path in found.files[path].depends_on), None)
        steps.setdefault(file.path, f"{earlier} builds on it" if earlier else "a main module")
    if modules and (tests := found.used_by(modules[0].path, "test")):
        stem = posixpath.basename(modules[0].path).partition(".")[0][:4]
        test = max(tests, key=lambda path: (stem in posixpath.basename(path), found.files[path].size))
        steps[test] = f"how {modules[0].path} is meant to behave"
    return [cite(path, 1, reason) for path, reason in steps.items()]
