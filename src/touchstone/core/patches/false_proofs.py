"""Finds tests that tell the old code from the new by its text or its names, and not by what it does."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from touchstone.core.patches.code_text import Edit, comment_sign, defined_names, language_of, tokens
from touchstone.core.patches.test_text import without_comments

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
_PROPERTY = re.compile(r"\.(\w+)(?![\w(])")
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
    if any(_INSPECTS.search(line) or (_OPENS.search(line) and names_a_file.search(line)) for line in lines):
        return True
    printed = {"".join(found) for line in lines for found in _PRINTED.findall(line)}
    return any(_is_function(name, edit.new) for name in printed - defined_names(_own_code(test.new)) for edit in code)


def new_names(source: Sequence[Edit]) -> set[str]:
    """The names in the changed code that those files did not have."""
    code = [edit for edit in source if language_of(edit.path)]
    old = {word for edit in code for token in tokens(edit.path, edit.old) for word in _WORD.findall(token)}
    return {token for edit in code for token in tokens(edit.path, edit.new) if _WORD.fullmatch(token)} - old


def names_asked_for(tests: Sequence[Edit], source: Sequence[Edit]) -> set[str]:
    """The new names whose mere absence could fail an assertion. Calling a missing one gives an error instead."""
    offered = {"".join(found) for edit in source for found in _OFFERED.findall(edit.new)}
    asked: set[str] = set()
    for test in tests:
        code = without_comments("\n".join(test.added()))
        if _HIDES_AN_ERROR.search(code):
            asked |= offered & set(_WORD.findall(code))
        for line in code.splitlines():
            if _ASKS_FOR_A_NAME.search(line):
                asked |= set(_QUOTED.findall(line))
            # JavaScript reads a missing name as undefined.
            if language_of(test.path) == "javascript" and not _IMPORTS.search(line):
                asked |= offered & set(_NOT_CALLED.findall(line))
                if _ASKS_FOR_A_NAME.search(line) or _IN_OPERATOR.search(line):
                    asked |= {*_QUOTED.findall(line), *_PROPERTY.findall(line)}
    return asked & new_names(source)


def with_other_names(content: bytes, names: set[str]) -> bytes:
    pattern = "|".join(map(re.escape, sorted(names)))
    return re.sub(rf"\b(?:{pattern})\b".encode(), rb"\g<0>_renamed", content) if names else content


def as_comments(path: str, lines: Sequence[str]) -> bytes:
    """To append to a file, so that a search of its text finds these lines although they do not run."""
    # The closing bar keeps a final backslash from joining two lines.
    return "".join(f"\n{comment_sign(path)} | {line} |" for line in lines).encode() + b"\n" if lines else b""


def _own_code(test: str) -> str:
    return "\n".join(line for line in test.splitlines() if not _IMPORTS.search(line))


def _is_function(name: str, text: str) -> bool:
    start = rf"\bfunction\*? +{name}\b|\b{name} *[=:] *(?:async *)?(?:function\b|(?:\([^()]*\)|\w+) *=>)"
    return bool(re.search(rf"{start}|^[ \t]*(?:async )?{name}\([^()\n]*\) \{{|\bclass {name}\b", text, re.MULTILINE))
