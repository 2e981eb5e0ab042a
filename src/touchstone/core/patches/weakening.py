"""Notices a change that leaves the existing tests checking less. It reads text, and parses no language."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from touchstone.core.patches.test_paths import is_named_as_test, is_test_path

_TEST = re.compile(
    r"^[ \t]*(?:(?:async )?def test|func (?:Test|Fuzz|Example)|(?:await )?(?:t\.)?[xf]?(?:it|test)(?:\.\w+)*[(`]"
    r"|#\[(?:\w+::)?(?:rs)?test\b|\[(?:Fact|Theory|Test|TestCase|TestMethod)\b|@Test\b)",
    re.MULTILINE,
)
_ASSERTION = re.compile(
    r"(?:\b[aA]ssert(?:\w*!?[.(]| )|\bexpect\(|\bpytest\.raises\(|\bt\.(?:Error|Fatal)f?\(|\brequire\.[A-Z]).*"
)
_NAME = re.compile(r"\b[A-Za-z_]\w*")
_MEANINGFUL = re.compile(r"(?i:assert\w*|not|is|in|and|or|true|false|none|null|ok|throws|\w*equal)|to[A-Z]\w*")
_SKIP = re.compile(
    r"\b(?:mark|pytest|unittest)\.(?:skip\w*|xfail|importorskip|expectedFailure)|@skip|\b[sS]kipTest\b|__test__ *="
    r"|\b(?:it|test|describe|suite|t|this)\.(?:skip\w*|only|todo|failing|fails)\b|\b(?:xit|xtest|[xf]describe)\("
    r"|[{,] *(?:skip|todo|only) *: *(?:true|['\"])|\.Skip(?:f|Now)?\(|//go:build |#\[ignore|\bSkip *= *\"|\[Ignore\b"
)
_COMMENT_LINE = re.compile(r"^[ \t]*(?:#(?!\[)|//(?!go:)).*", re.MULTILINE)
_COMMENT_BLOCK = re.compile(r"^[ \t]*/\*.*?(?:\*/|\Z)", re.MULTILINE | re.DOTALL)
_CONFIGURATION = re.compile(
    r"\.?pytest\.(?:ini|toml)|pyproject\.toml|setup\.cfg|tox\.ini|conftest\.py|noxfile\.py|package\.json|Cargo\.toml"
    r"|(?:jest|vitest|vite)\.config\.\w+|\.mocharc\.\w+|Makefile|[jJ]ustfile|.+\.(?:runsettings|csproj)"
)
_SELECTION = re.compile(
    r"(?:--(?:deselect|ignore(?:-glob)?|filter|skip|test-(?:name|skip)-pattern|collect-only)|(?<![\w-])-k)\b.*"
    r"|(?<![\w-])-m[\"', ]+not\b.*|\bpytest_(?:ignore_collect|collection_modifyitems)\b|\"test(?::[\w-]+)?\" *:.*"
    r"|\b(?:testpaths|norecursedirs|python_(?:files|classes|functions)|collect_ignore\w*|test(?:Match|Regex)"
    r"|testPathIgnorePatterns|testNamePattern)\b[\"' ]*(?:[+:= ]*\[[^\]]*\]|.*(?:\n[ \t]+[^\s=:]+$)*)"
    r"|\b(?:autotests|doctest|test) *= *false|<TestCaseFilter>.*|<Compile Remove=.*|<IsTestProject>false",
    re.MULTILINE,
)
_VITEST_SELECTION = re.compile(r"\b(?:in|ex)clude *: *\[[^\]]*\]")


class Edit(NamedTuple):
    """One file's text before and after. An absent file has empty text."""

    path: str
    old: str
    new: str


def bears_on_tests(path: str) -> bool:
    return is_test_path(path) or path.endswith(".rs") or _is_configuration(path)


def holds_tests(path: str, text: str) -> bool:
    """Whether the file has tests of its own. False for one that only supports tests."""
    return is_named_as_test(path) or bool(_tests(path, text))


def weakenings(edits: Sequence[Edit]) -> Iterator[str]:
    """Describes each way in which the tests now check less. Counts span all files, so a moved test is not lost."""
    fewer_tests = sum(_tests(edit.path, edit.new) - _tests(edit.path, edit.old) for edit in edits) < 0
    lost = sum((_assertions(edit.path, edit.old) for edit in edits), Counter[str]())
    lost -= sum((_assertions(edit.path, edit.new) for edit in edits), Counter[str]())
    more_skips = sum(_skips(edit.path, edit.new) - _skips(edit.path, edit.old) for edit in edits) > 0
    had_tests = any(_tests(edit.path, edit.old) or _is_configuration(edit.path) for edit in edits)
    kept = {edit.new for edit in edits if is_named_as_test(edit.path)}
    for edit in edits:
        path, old, new = edit.path, edit.old, edit.new
        script_gone = is_named_as_test(path) and old and not new and not _tests(path, old) and old not in kept
        if script_gone or (fewer_tests and _tests(path, new) < _tests(path, old)):
            yield f"{path} deletes a test"
        elif lost & (_assertions(path, old) - _assertions(path, new)):
            yield f"{path} removes or changes an assertion"
        if more_skips and had_tests and _skips(path, new) > _skips(path, old):
            yield f"{path} skips a test"
        if _is_configuration(path) and _selection(path, new) - _selection(path, old):
            yield f"{path} changes which tests run"


def _is_configuration(path: str) -> bool:
    return bool(_CONFIGURATION.fullmatch(posixpath.basename(path)))


def _test_code(path: str, text: str) -> str:
    # Rust keeps unit tests at the end of the file that they test.
    code = text if is_test_path(path) else text.partition("#[cfg(test)]")[2]
    return _COMMENT_LINE.sub("", _COMMENT_BLOCK.sub("", code))


def _tests(path: str, text: str) -> int:
    collected = is_named_as_test(path) or not path.endswith((".py", ".go"))
    return len(_TEST.findall(_test_code(path, text))) if collected else 0


def _skips(path: str, text: str) -> int:
    return len(_SKIP.findall(_test_code(path, text)))


def _assertions(path: str, text: str) -> Counter[str]:
    """Counts the assertions, ignoring the names, spaces and quotes that renaming and formatting change."""
    lines = _ASSERTION.findall(_test_code(path, text))
    shapes = (_NAME.sub(lambda name: name[0] if _MEANINGFUL.fullmatch(name[0]) else "_", line) for line in lines)
    return Counter(re.sub(r"[\s;'\"]", "", shape) for shape in shapes)


def _selection(path: str, text: str) -> set[str]:
    lines = text.replace("\r\n", "\n")
    found = _SELECTION.findall(lines) + (_VITEST_SELECTION.findall(lines) if "vite" in posixpath.basename(path) else [])
    return {re.sub(r"[\s,]", "", setting) for setting in found}
