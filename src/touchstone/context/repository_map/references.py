"""Reads what a file refers to in other files. It uses only patterns, so the runner can do it outside the sandbox."""

import re
from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

from touchstone.context.repository_map.languages import family_of

BY_TYPE_NAME = frozenset({"Java", "Kotlin", "Scala", "Groovy", "C#", "Swift", "PHP", "Ruby", "Elixir"})
"""Languages in which a file can use another's types without importing that file."""
_MOST = 2000
_MODULES_FOLLOWED = 40
_WORD = re.compile(r"[\w$]+")
_ONLY_WORDS = bytes(byte if chr(byte).isalnum() or byte == ord("_") else ord(" ") for byte in range(256))
_COMMENT_LINE = re.compile(r"\n[ \t]*+(?://|/?\*|#(?!\[)).*")
# Patterns start with a line break or a word, not with `^`, which lets the search skip ahead.
_PYTHON_IMPORT = re.compile(r"\n[ \t]*+(?:from[ \t]++([\w.]++)[ \t]++)?import[ \t]++(\([^()]{0,9000}|(?:.*\\\n)*+.*)")
_PYTHON_DEFINITION = re.compile(r"\n(?:(?:async )?def |class |(?=\w++ *+[:=]))(\w++)")
_JS_IMPORT = re.compile(r"""\n[ \t]*+(?:import|export)\b([^;'"`()=]{0,4000}+)['"]([^'"\n]{1,300}+)['"]""")
_JS_CALL = re.compile(r"""(?:require|import)\([ \t]*+['"]([^'"\n]{1,300}+)['"]""")
_JS_BINDING = re.compile(r"(?:const|let|var) (\{[^{}]{0,2000}+\}|[\w$]++) = (?:require|await import)\(")
_JS_DEFINITION = re.compile(
    r"\n(?:export )?(?:default |declare |abstract |async ){0,2}"
    r"(?:function\*?|class|const|let|var|interface|type|enum) ([\w$]++)(?! = require)"
)
_RUST_MODULE = re.compile(r"\n[ \t]*+(?:pub(?:\([\w :]++\))? )?mod (\w++);")
_RUST_USE = re.compile(r"\n[ \t]*+(?:pub(?:\([\w :]++\))? )?use (\w++(?:::\w++)*+)([^;]{0,2000}+)")
_RUST_PATH = re.compile(r"crate(?:::\w++)++")
_RUST_DEFINITION = re.compile(r"\npub(?:\([\w :]++\))? (?:async |unsafe )?(?:fn|struct|enum|trait|type|const) (\w++)")
_GO_IMPORT = re.compile(r'\n(?:import |[ \t]++)(?:[\w.]++ )?"([\w./~-]++)"(?=\s)')
_GO_MEMBER = re.compile(r"\.\w++|\nfunc \([^()]{0,200}+\) \w++")
_GO_DEFINITION = re.compile(r"\n(?:func|type|var|const) (\w++)")
_TYPE_DEFINITION = re.compile(
    r"(?:class|interface|struct|enum|record|object|trait|protocol|actor|module) (?:\w++(?:\.|::))*+([A-Z]\w++)"
)
_PACKAGE_NAME = re.compile(r"""\n(?:module |[ \t]{0,4}"?name"? ?[:=] ?["']?)([\w@./-]++)""")
_PATHS = {
    "Bash": r"""\n[ \t]*+(?:source|\.) .{0,200}?([\w.-]++(?:/[\w.-]++)*+)["']?(?=\n)""",
    "C": r'#[ \t]*+include[ \t]*+["<]([\w./+-]++)',
    "CSS": r"""@(?:import|use) (?:url\()?["']([\w./-]++)""",
    "Dart": r"""\n(?:import|export|part) ["'](?:package:\w++/)?([\w./-]++)["']""",
    "Haskell": r"\nimport (?:qualified )?([\w.]++)",
    "HCL": r'source[ \t]*+= "(\.[\w./-]++)"',
    "HTML": r"""(?:src|href)=["']([\w./-]++)["']""",
    "Lua": r"""require[ (]*+["']([\w./-]++)""",
    "Nix": r"[ (](\.\.?/[\w./-]++)",
    "PHP": r"""(?:require|include)(?:_once)?[^'"\n;]{0,40}+["']/?([\w./-]++)""",
    "Ruby": r"""require(?:_relative)?[ (]["']([\w./-]++)""",
    "Solidity": r"""\nimport [^'";]{0,1000}+["']([\w@./-]++)""",
    "Zig": r'@import\("([\w./-]++)',
}
_PATHS["C++"] = _PATHS["Objective-C"] = _PATHS["C"]


class References(NamedTuple):
    """`imports` are written as paths. `defines` are the names that others may use, and `mentions` those it may use."""

    imports: list[str]
    defines: list[str]
    mentions: list[str]


def references_in(text: str, language: str) -> References:
    reader = _READERS.get(family_of(language))
    lines = "\n" + text
    found = reader(lines) if reader else _other(lines, language)
    return References(*(sorted(set(part))[:_MOST] for part in found))


def _python(text: str) -> References:
    imports: list[str] = []
    mentions: list[str] = []
    modules: list[str] = []
    for origin, listed in _PYTHON_IMPORT.findall(text):
        entries = [entry.split() for entry in re.sub(r"#.*|[(\\;]", " ", listed).split(",") if entry.strip()]
        if origin:
            dots = len(origin) - len(origin.lstrip("."))
            start = ("./" + "../" * (dots - 1) if dots else "") + origin[dots:].replace(".", "/")
            imports += (f"{start.rstrip('/')}/{entry[0]}" for entry in entries)
            mentions += (entry[0] for entry in entries)
        else:
            imports += (entry[0].replace(".", "/") for entry in entries)
            modules += (entry[-1] for entry in entries)
    return References(imports, _PYTHON_DEFINITION.findall(text), mentions + _attributes(text, modules))


def _javascript(text: str) -> References:
    text = _COMMENT_LINE.sub("\n", text)
    statements = [found for found in _JS_IMPORT.findall(text) if found[0].split()[-1:] in ([], ["from"])]
    clauses = [clause for clause, _ in statements] + _JS_BINDING.findall(text)
    modules = [word for clause in clauses if "{" not in clause for word in _WORD.findall(clause)]
    mentions = _WORD.findall(" ".join(clauses)) + _attributes(text, set(modules) - {"from", "as"})
    return References([path for _, path in statements] + _JS_CALL.findall(text), _JS_DEFINITION.findall(text), mentions)


def _rust(text: str) -> References:
    text = _COMMENT_LINE.sub("\n", text)
    paths = [f"self::{name}" for name in _RUST_MODULE.findall(text)] + _RUST_PATH.findall(text)
    for start, rest in _RUST_USE.findall(text):
        paths += [f"{start}::{word}" for word in _WORD.findall(rest)] or [start]
    mentions = [path.rpartition(":")[2] for path in paths]
    return References([path.replace("::", "/") for path in paths], _RUST_DEFINITION.findall(text), mentions)


def _go(text: str) -> References:
    text = _COMMENT_LINE.sub("\n", text)
    # A bare name may be the package's own, and one after a dot may be an imported package's.
    names = [*_words(_GO_MEMBER.sub(" ", text)), *re.findall(r"\.[A-Z]\w*+", text)]
    return References(_GO_IMPORT.findall(text.partition("\nfunc ")[0]), _GO_DEFINITION.findall(text), names)


def _manifest(text: str) -> References:
    """A manifest defines its package's name."""
    found = _PACKAGE_NAME.search(text.replace("{", "\n", 1))
    return References([], [found[1]] if found else [], [])


def _other(text: str, language: str) -> References:
    imports = re.findall(_PATHS[language], text) if language in _PATHS else []
    if language in ("Haskell", "Lua"):
        imports = [name.replace(".", "/") for name in imports]
    if language not in BY_TYPE_NAME:
        return References(imports, [], [])
    text = _COMMENT_LINE.sub("\n", text)
    return References(imports, _TYPE_DEFINITION.findall(text), [word for word in _words(text) if word[0].isupper()])


def _words(text: str) -> set[str]:
    return set(text.encode("ascii", "replace").translate(_ONLY_WORDS).decode().split())


def _attributes(text: str, modules: Iterable[str]) -> list[str]:
    """The attributes of the modules that the text uses, such as `option` in `click.option`."""
    followed = islice(sorted(modules), _MODULES_FOLLOWED)
    return [found[0] for name in followed for rest in text.split(f"{name}.")[1:] if (found := _WORD.match(rest))]


_READERS: dict[str, Callable[[str], References]] = {
    "Python": _python,
    "JavaScript": _javascript,
    "Rust": _rust,
    "Go": _go,
    **dict.fromkeys(("JSON", "TOML", "Settings"), _manifest),
}
