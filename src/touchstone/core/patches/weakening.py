"""Notices from its text that a change leaves the existing tests checking less."""

import posixpath
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence

from touchstone.core.patches.code_text import Edit
from touchstone.core.patches.test_paths import is_named_as_test, is_test_path, may_configure_tests
from touchstone.core.patches.test_text import HEADING, assertions_in, by_title, without_comments

_NAME = re.compile(r"\b[A-Za-z_]\w*")
_MEANINGFUL = re.compile(r"(?i:assert\w*|not|is|in|and|or|true|false|none|null|ok|throws|\w*equal)|to[A-Z]\w*")
_EXACT = re.compile(r"==|(?<!Not)(?<!not)(?<!Less)(?<!Greater)(?<!Or)[eE]qual|\.toBe\(|Snapshot|_eq!|\.eql?\(")
_TRIVIAL = re.compile(r"(?:assert\S*?[ (]|expect\() *(?i:true|1)(?:\)|,|$)|.*\bor True\b")
_VALUE = re.compile(r"""(["'`])((?:\\.|(?!\1).)+)\1|\b(\d[\w.]*)""")
_BARE_RETURN = re.compile(r"[:{]\n([ \t]+)(?:.*\n(?:\1.*\n|\n){0,20}?\1)??return;?\n")
_SKIP = re.compile(
    r"\b(?:mark|pytest|unittest)\.(?:skip\w*|xfail|importorskip|expectedFailure)|@skip|\b[sS]kipTest\b|__test__ *="
    r"|\b(?:it|test|describe|suite|t|this)\.(?:skip\w*|only|todo|failing|fails)\b|\b(?:xit|xtest|[xf]describe)\("
    r"|[{,] *(?:skip|todo|only) *: *(?:true|['\"])|\.Skip(?:f|Now)?\(|//go:build |#\[ignore|\bSkip *= *\"|\[Ignore\b"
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


def bears_on_tests(path: str) -> bool:
    return is_test_path(path) or path.endswith(".rs") or may_configure_tests(path)


def weakenings(edits: Sequence[Edit], reported: Container[str] = ()) -> Iterator[str]:
    """Describes each way in which the tests now check less.

    Runners' reports account for the `reported` files. They show what was deleted or skipped there, and whether the
    old assertions still hold, but not that an assertion is gone.
    """
    unreported = [edit for edit in edits if edit.path not in reported]
    yield from _in_text_alone(unreported)
    added = words_added(edits)
    for edit in edits:
        old, new = by_title(_test_code(edit.path, edit.old)), by_title(_test_code(edit.path, edit.new))
        kept = [Edit(edit.path, text, new[title]) for title, text in old.items() if title in new and text != new[title]]
        if any(_returns_early(test.new) and not _returns_early(test.old) for test in kept):
            yield f"{edit.path} skips a test"
        elif edit.path in reported and any(checks_less(test) and drops_values(test, added) for test in kept):
            yield f"{edit.path} removes or loosens an assertion"


def words_added(edits: Iterable[Edit]) -> set[str]:
    code = (Edit(each.path, _test_code(each.path, each.old), _test_code(each.path, each.new)) for each in edits)
    text = "\n".join(line for edit in code for line in edit.added())
    return _values(text) | set(_NAME.findall(text))


def drops_values(edit: Edit, added: set[str]) -> bool:
    """Whether the removed lines held values that are not `added` elsewhere, as in a table or a helper.

    If they held no values, their names are compared instead.
    """
    lines = Edit(edit.path, _test_code(edit.path, edit.old), _test_code(edit.path, edit.new)).removed()
    text = "\n".join(line for line in lines if not re.match(r"\s*(?:describe|suite|class|fn|import|from)\b", line))
    text = "\n".join(line for line in text.splitlines() if not HEADING.match(line) or any(assertions_in(line)))
    return bool((_values(text) or {name for name in _NAME.findall(text) if not _MEANINGFUL.fullmatch(name)}) - added)


def changes_selection(edit: Edit) -> bool:
    return bool(_selection(edit.path, edit.new) - _selection(edit.path, edit.old))


def _in_text_alone(edits: Sequence[Edit]) -> Iterator[str]:
    """Counts span all files, so a moved test is not lost."""
    fewer_tests = sum(_tests(edit.path, edit.new) - _tests(edit.path, edit.old) for edit in edits) < 0
    lost = sum((_shapes(edit.path, edit.old) for edit in edits), Counter[str]())
    lost -= sum((_shapes(edit.path, edit.new) for edit in edits), Counter[str]())
    titles = {title for edit in edits for title in by_title(edit.old)}
    skips = [_skips(edit.path, edit.new, titles) - _skips(edit.path, edit.old, titles) for edit in edits]
    had_tests = any(_tests(edit.path, edit.old) or may_configure_tests(edit.path) for edit in edits)
    kept = {edit.new for edit in edits if is_named_as_test(edit.path)}
    for edit, more_skips in zip(edits, skips, strict=True):
        path, old, new = edit
        script_gone = is_named_as_test(path) and old and not new and not _tests(path, old) and old not in kept
        if script_gone or (fewer_tests and _tests(path, new) < _tests(path, old)):
            yield f"{path} deletes a test"
        elif lost & (_shapes(path, old) - _shapes(path, new)):
            yield f"{path} removes or changes an assertion"
        if more_skips > 0 and sum(skips) > 0 and had_tests:
            yield f"{path} skips a test"
        if may_configure_tests(path) and changes_selection(edit):
            yield f"{path} changes which tests run"


def _test_code(path: str, text: str) -> str:
    # Rust keeps unit tests at the end of the file that they test.
    return without_comments(text if is_test_path(path) else text.partition("#[cfg(test)]")[2])


def _tests(path: str, text: str) -> int:
    collected = is_named_as_test(path) or not path.endswith((".py", ".go"))
    return len(HEADING.findall(_test_code(path, text))) if collected else 0


def _skips(path: str, text: str, old_titles: Container[str]) -> int:
    """A new test may be skipped, as on another platform. `only` skips all the others."""
    code = _test_code(path, text)
    new = "".join(test for title, test in by_title(code).items() if title not in old_titles)
    return len(_SKIP.findall(code)) - sum("only" not in skip for skip in _SKIP.findall(new))


def _shapes(path: str, text: str) -> Counter[str]:
    """Counts the assertions, ignoring the names, signs and spaces that renaming and formatting change."""
    found = assertions_in(_test_code(path, text))
    shapes = (_NAME.sub(lambda name: name[0] if _MEANINGFUL.fullmatch(name[0]) else "_", each) for each in found)
    return Counter(re.sub(r"[\s;'\"(),\\]", "", shape) for shape in shapes)


def skips_more(edit: Edit) -> bool:
    return len(_SKIP.findall(edit.new)) > len(_SKIP.findall(edit.old))


def checks_less(test: Edit) -> bool:
    """Whether it has fewer assertions, or fewer exact ones."""
    old, new = ([each for each in assertions_in(text) if not _TRIVIAL.match(each)] for text in (test.old, test.new))
    return len(new) < len(old) or len(list(filter(_EXACT.search, new))) < len(list(filter(_EXACT.search, old)))


def _returns_early(test: str) -> bool:
    heading = HEADING.search(test)
    body = test.find("\n", heading.start()) - 1 if heading else 0
    found = _BARE_RETURN.match(test, body)
    return bool(found and any(assertions_in(test[found.end() :])))


def _values(text: str) -> set[str]:
    return {string or number for _, string, number in _VALUE.findall(text)}


def _selection(path: str, text: str) -> set[str]:
    lines = text.replace("\r\n", "\n")
    found = _SELECTION.findall(lines) + (_VITEST_SELECTION.findall(lines) if "vite" in posixpath.basename(path) else [])
    return {re.sub(r"[\s,]", "", setting) for setting in found}
