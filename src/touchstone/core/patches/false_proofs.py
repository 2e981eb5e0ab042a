"""Finds tests that tell the old code from the new by its text or its names, and not by what it does."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from touchstone.core.patches.code_text import Edit, changes_behaviour, defined_names, language_of, tokens
from touchstone.core.patches.definitions import added_by
from touchstone.core.patches.test_text import without_comments

RENAMED = "_renamed"
_WORD = re.compile(r"[A-Za-z_]\w*")
_INSPECTS = re.compile(
    r"\b(?:getsource(?:lines|file)?|findsource|get_source|get_instructions|Function\.prototype\.toString)\b"
    r"|\.(?:__code__|co_(?:names|consts|code|varnames))\b|\b(?:open|Path)\( *[\w.]+\.__file__ *(?:,|\)(?!\.parent))"
)
_OPENS = re.compile(
    r"\b(?:open|read_text|read_bytes|[rR]eadFile(?:Sync)?|read_to_string|include_str|grep|cat|ParseFile"
    r"|exists(?:Sync)?|is_?file|find_spec)\b"
)
_ASKS_FOR_A_NAME = re.compile(
    r"\b(?:hasattr|getattr|dir|vars|callable|signature|getfullargspec|getmembers|__all__|__dict__|typeof|undefined"
    r"|toBeDefined|toBeUndefined|toHaveProperty|toBeTypeOf|hasOwn\w*|Reflect|property|FieldByName|MethodByName)\b"
    r"|\bObject\.(?:keys|getOwnPropertyNames)\b"
)
_IN_OPERATOR = re.compile(r"""['"] in \w""")
_HIDES_AN_ERROR = re.compile(r"\bexcept(?::| \(?(?:AttributeError|ImportError|TypeError|Exception))|\bcatch\b|\?\.\(")
_OFFERED = re.compile(
    r"^(?:export +(?:default +)?)?(?:async +)?(?:class|function|const|let|var) +(\w+)|^(\w+)(?:: [^=\n]+)? *=(?!=)"
    r"|\bexports\.(\w+) *=|\bdef (\w+)|^[ \t]+(?:async |static )*(\w+)\([^()\n]*\)[^{\n]* \{",
    re.MULTILINE,
)
_PRINTED = re.compile(r"\b(\w+)\.toString\(\)|\bString\((?:\w+\.)*(\w+)\)")
_QUOTED = re.compile(r"""['"](\w+)['"]""")
_NOT_CALLED = re.compile(r"""(?<![\w'"])(\w+)(?![\w('"])""")
_CONSTANT = re.compile(
    r"""^(?:(?:export )?const |(?:module\.)?exports\.)?(\w+)(?:: \w+)? = """
    r"""(-?\d[\w.]*|[tT]rue|[fF]alse|"[^"\n]*"|'[^'\n]*');?\r?$""",
    re.MULTILINE,
)
_TEMPORARY = re.compile(r"(?i)tmp|temp")
_NOTICES_TESTS = re.compile(
    r"""['"](?:_?pytest|unittest)['"] (?:not )?in sys\.|modules\.get\(['"]pytest|\bPYTEST_(?:CURRENT_TEST|VERSION)\b"""
    r"""|\b(?:JEST_WORKER_ID|NODE_TEST_CONTEXT|env\.VITEST\w*|testing\.Testing)\b|NODE_ENV\W{2,8}test['"]|cfg!\(test\)"""
)
_IMPORTS = re.compile(r"\b(?:import|require)\b")
_LINE_REACH = 1_000


def reads_source(test: Edit, source: Sequence[Edit]) -> bool:
    """Whether the lines added to a test read the text of changed code."""
    lines = [line[:_LINE_REACH] for line in without_comments("\n".join(test.added())).splitlines()]
    code = [edit for edit in source if language_of(edit.path)]
    if not code:
        return False
    files = "|".join(re.escape(PurePosixPath(edit.path).name) for edit in code)
    stems = "|".join(re.escape(PurePosixPath(edit.path).stem) for edit in code)
    names_a_file = re.compile(rf"""(?<![\w.-])(?:{files})(?!\w)|(?:resolve|find_spec)\(['"][^'"]*\b(?:{stems})['"]""")
    opening = (line for line in lines if _OPENS.search(line) and not _TEMPORARY.search(line))
    if any(map(_INSPECTS.search, lines)) or any(map(names_a_file.search, opening)):
        return True
    printed = {"".join(found) for line in lines for found in _PRINTED.findall(line)}
    return any(_is_function(name, edit.new) for name in printed - defined_names(_own_code(test.new)) for edit in code)


def notices_tests(source: Edit) -> bool:
    """Whether the edit makes code ask if a test is running it."""
    return len(_NOTICES_TESTS.findall(source.new)) > len(_NOTICES_TESTS.findall(source.old))


def unused_constants(source: Sequence[Edit]) -> set[str]:
    """The names that get another number or word, if that is the whole change and their files do not use them."""
    names: set[str] = set()
    for edit in source:
        old, new = (dict(_CONSTANT.findall(text)) for text in (edit.old, edit.new))
        changed = {name for name in old.keys() & new.keys() if old[name] != new[name]}
        rest = Edit(edit.path, *(_CONSTANT.sub(r"\1 = 0", text) for text in (edit.old, edit.new)))
        words = Counter(_WORD.findall(without_comments(edit.new)))
        if not changed or (rest.old != rest.new and changes_behaviour(rest)) or any(words[n] > 1 for n in changed):
            return set()
        names |= changed
    return names


def new_names(source: Sequence[Edit]) -> set[str]:
    """The names in the changed code that those files did not have."""
    code = [edit for edit in source if language_of(edit.path)]
    old = {word for edit in code for token in tokens(edit.path, edit.old) for word in _WORD.findall(token)}
    new = {token for edit in code for token in tokens(edit.path, edit.new) if _WORD.fullmatch(token)}
    return new - old | _newly_offered(code)


def names_in_tests(tests: Sequence[Edit], source: Sequence[Edit]) -> set[str]:
    """The new names whose mere absence could fail a test. A new method may replace an inherited one, so few count."""
    code = [edit for edit in source if language_of(edit.path)]
    offered = {"".join(found) for edit in code for found in _OFFERED.findall(edit.new)}
    defined = offered.union(*(defined_names(edit.new) for edit in code))
    written: set[str] = set()
    asked: set[str] = set()
    for test in tests:
        text = without_comments("\n".join(test.added()))
        written |= set(_WORD.findall(text))
        if _HIDES_AN_ERROR.search(text):
            asked |= offered & written
        if _ASKS_FOR_A_NAME.search(text) or _IN_OPERATOR.search(text):
            asked |= defined & set(_QUOTED.findall(text))
        # JavaScript reads a missing name as undefined.
        if language_of(test.path) == "javascript":
            asked |= offered & set(_NOT_CALLED.findall(_own_code(text)))
    return (asked & new_names(code)) | (written & _newly_offered(code))


def with_other_names(content: bytes, names: set[str]) -> bytes:
    """A string that is nothing but the name stays, as it is more often a value."""
    pattern = "|".join(map(re.escape, sorted(names)))
    return re.sub(rf"""\b(?:{pattern})\b(?!['"])""".encode(), rb"\g<0>" + RENAMED.encode(), content)


def _newly_offered(code: Sequence[Edit]) -> set[str]:
    return {name for edit in code for each in added_by(edit) if each.is_offered for name in each.names}


def _own_code(test: str) -> str:
    return "\n".join(line for line in test.splitlines() if not _IMPORTS.search(line))


def _is_function(name: str, text: str) -> bool:
    start = rf"\bfunction\*? +{name}\b|\b{name} *[=:] *(?:async *)?(?:function\b|(?:\([^()]*\)|\w+) *=>)"
    return bool(re.search(rf"{start}|^[ \t]*(?:async )?{name}\([^()\n]*\) \{{|\bclass {name}\b", text, re.MULTILINE))
