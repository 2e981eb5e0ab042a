"""Tells a file's language and its role in the project from its path."""

import re

from touchstone.core.catalog import PARSED_LANGUAGES
from touchstone.core.patches.test_paths import is_test_path
from touchstone.ports.repository_map import FileRole

ENDINGS = {
    **PARSED_LANGUAGES,
    # ast-grep does not parse these, so they have no symbols, but their words can be found.
    "Clojure": "clj cljs cljc",
    "Cython": "pyx",
    "Erlang": "erl",
    "F#": "fs",
    "Groovy": "groovy gradle",
    "Julia": "jl",
    "Objective-C": "m mm",
    "OCaml": "ml",
    "Perl": "pl pm",
    "PowerShell": "ps1",
    "Protobuf": "proto",
    "R": "r",
    "SQL": "sql",
    "Svelte": "svelte",
    "Visual Basic": "vb",
    "Vue": "vue",
    "TOML": "toml",
    "Text": "rst adoc rdoc",
}
SCRIPT = "script"
"""A file with no ending, whose first line may name its language."""
_FAMILIES = {
    **dict.fromkeys(("TypeScript", "TSX", "Vue", "Svelte"), "JavaScript"),
    **dict.fromkeys(("Kotlin", "Scala", "Groovy"), "Java"),
    **dict.fromkeys(("C++", "Objective-C"), "C"),
}
_BY_ENDING = {ending: language for language, endings in ENDINGS.items() for ending in endings.split()}
_BY_NAME = {"README": "Text", "README.txt": "Text", "Rakefile": "Ruby"} | dict.fromkeys(
    ("Makefile", "Dockerfile", "CMakeLists.txt", "go.mod", "pom.xml", "setup.cfg"), "Settings"
)
_INTERPRETER = re.compile(rb"#!.{0,100}?\b(python|node|ruby|php|lua|perl|(?:ba|z|k|da)?sh)[\d.]*\b")
_BY_INTERPRETER = {
    b"python": "Python",
    b"node": "JavaScript",
    b"ruby": "Ruby",
    b"php": "PHP",
    b"lua": "Lua",
    b"perl": "Perl",
}
_ROLES: dict[str, FileRole] = {
    **dict.fromkeys(("JSON", "YAML", "TOML", "Settings"), "data"),
    **dict.fromkeys(("Markdown", "Text"), "document"),
}
_EXAMPLE = re.compile(r"(?:^|/)(?:_?examples?|samples?|demos|playground|fuzz)/|^(?:docs?|demo|bench(?:es|marks?)?)/")
# In Java's `src/main/java/com/example`, the folders are a package's name.
_PACKAGE_FOLDERS = re.compile(r"(?<=/)(?:java|kotlin|scala)/.*|(?:^|/)(?:com|org)/.*")
_TYPE_TEST = re.compile(r"\.test-d\.ts$|\.bats$|\.t\.sol$|Spec\.(?:hs|scala|kt)$")


def language_of(path: str) -> str | None:
    name = path.rpartition("/")[2]
    return _BY_NAME.get(name) or (_BY_ENDING.get(name.rpartition(".")[2].lower()) if "." in name else SCRIPT)


def language_of_script(content: bytes) -> str | None:
    found = _INTERPRETER.match(content)
    return _BY_INTERPRETER.get(found[1], "Bash") if found else None


def family_of(language: str) -> str:
    """One name for all the languages whose files can use each other's definitions."""
    return _FAMILIES.get(language, language)


def role_of(path: str, language: str) -> FileRole:
    if language in _ROLES:
        return _ROLES[language]
    if is_test_path(path) or _TYPE_TEST.search(path):
        return "test"
    return "example" if _EXAMPLE.search(_PACKAGE_FOLDERS.sub("", path)) else "source"
