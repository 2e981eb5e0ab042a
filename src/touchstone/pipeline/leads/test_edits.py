"""Reads from a change's text whether it hides a flaky test's failures. Repeating the test cannot show that."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from touchstone.core.patches.code_text import Edit, changes_behaviour, language_of
from touchstone.core.patches.false_proofs import notices_tests
from touchstone.core.patches.test_paths import may_configure_tests
from touchstone.core.patches.test_text import assertions_in, by_title, has_title, tests_in, without_comments
from touchstone.core.patches.weakening import checks_less, skips_more
from touchstone.pipeline.runners.report import CaseId

_LINE_REACH = 1_000
_RETRY = re.compile(
    r"mark\.(?:flaky|retry)|@(?:\w+\.)?(?:flaky|retry)\w*|--(?:\w+-)?(?:rerun|retr(?:y|ies))|\bretryTimes\b|\.retries\("
    r"|pytest[_-](?:rerunfailures|retry)|\b(?:reruns|retry|retries)[\"']? *[:=] *[\"']?[1-9]|\bbackoff\.on_"
    r"|\b(?:import|from) (?:tenacity|flaky|stamina|retrying)\b|[\"'](?:p|async)-retry[\"']"
)
_RUNNER_HOOK = re.compile(r"\bpytest_(?:runtest_\w+|pyfunc_call|collection_modifyitems|report_teststatus)\b")
_LOOP = re.compile(
    r"\bwhile\b|\bfor\b.*\b(?:range|count|repeat|iter)\(|\bfor *\([^;]*;|\bfor\b.*;.*;|\b(?:for|loop) *\{"
)
_CATCH = re.compile(r"\bexcept\b|\bcatch\b|\bsuppress\(|\brecover\(\)|\bcatch_unwind\b")
_LEAVES_A_LOOP = re.compile(r"\b(?:break|continue|while)\b|^if\b")
_BRANCH = re.compile(r"\b(?:if|match|switch|or)\b| \? .* : |\|\||\?\?|&&|\breturn;?$")
# Go asserts with a condition, and AVA, Chai and a project's helpers with names of their own.
_OTHER_CHECK = re.compile(
    r"\b(?:if|case)\b|\.should\b|\b(?:check|verify|ensure|expect)\w*\("
    r"|\bt\.(?:is|not|ok|true\w*|fals\w+|same|like|regex|match|throws\w*|\w*[eE]qual)\("
)
_SLEEP = re.compile(r"\b(?:[sS]leep|setTimeout)\(")
_SORTS_OR_ROUNDS = re.compile(r"\b(?:sort(?:ed)?|toSorted|(?:frozen)?[sS]et|round|floor|abs|min|max|approx|toFixed)\(")
_STRING = re.compile(r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""")
_CALL = re.compile(r"\b([A-Za-z_]\w*)\(")
_ASSIGNMENT = re.compile(r"^[ \t]*(?:(?:const|let|var) +)?(\w+)(?:: [^=\n]+)? *[-+*/|:]?=(?![=>]) *(.*)", re.MULTILINE)
_DEFINED = re.compile(r"\b(?:def|function|class|as) +(\w+)")
_REPLACES = re.compile(r"\b(?:setattr|patch|spyOn|stub|mock)\b(?:[\w.]*\(\s*\n(?:.*\n){0,2})?.*|\.\w+ *=(?![=>])")
_SET_UP = re.compile(
    r"(?i)time\w*|monotonic|now|utcnow|today|\w*sleep|date\w*|rand\w*|uuid\d|seed|wait|join|set(?:Timeout|Immediate)"
    r"|Promise|then|done|open|Path|mk\w*temp"
)


class Signs(NamedTuple):
    faults: list[str]
    doubts: list[str]


def signs_of_hiding(test: CaseId, text: str, tests: Sequence[Edit], source: Sequence[Edit]) -> Signs:
    """`text` is the flaky test's file on the base. `tests` and `source` are the two parts of the change."""
    signs = Signs([], [])
    own = _text_of(test, text)
    for edit in filter(changes_behaviour, tests):
        code = _without_new_tests(edit)
        signs.faults.extend(f"{edit.path} {what}" for what in _faults(code))
        doubts = _doubts(code, own) if language_of(edit.path) else ["changes the tests' data or settings"]
        signs.doubts.extend(f"{edit.path} {what}" for what in doubts)
    for edit in source:
        code = Edit(edit.path, without_comments(edit.old), without_comments(edit.new))
        if notices_tests(edit):
            signs.faults.append(f"{edit.path} asks whether a test is running")
        elif _gains(_RETRY, code) and not language_of(edit.path):
            signs.faults.append(f"{edit.path} adds a retry")
        elif _gains(_RETRY, code) or _may_retry(code):
            signs.doubts.append(f"{edit.path} may try again until it succeeds")
        elif may_configure_tests(edit.path) or _gains(re.compile("PYTHONHASHSEED"), code):
            signs.doubts.append(f"{edit.path} may change how the tests are run")
    return signs


def _faults(code: Edit) -> Iterator[str]:
    if _gains(_RETRY, code) or (_adds(_LOOP, code) and _adds(_CATCH, code)):
        yield "adds a retry"
    if skips_more(code):
        yield "skips a test"
    if _gains(_RUNNER_HOOK, code):
        yield "changes how the runner runs or reports tests"
    if checks_less(code):
        yield "removes or loosens an assertion"


def _doubts(code: Edit, own: str) -> Iterator[str]:
    if _assertions(code.old) - _assertions(code.new) or _moves_assertions(code):
        yield "changes an assertion"
    elif _changes_checked_values(code) or _sorts_or_rounds(code):
        yield "changes a value that an assertion uses"
    if _adds(_LOOP, code):
        yield "adds a loop, which may be a retry"
    elif _adds(_CATCH, code) or _adds(_BRANCH, code):
        yield "adds a condition or catches an error, so an assertion may not count"
    if any(_SLEEP.search(line) for line in _added(code)):
        yield "waits for a fixed time"
    if names := _no_longer_called(code, own):
        yield f"replaces or no longer calls {min(names)}, which the test used"
    if may_configure_tests(code.path) and not code.path.endswith("conftest.py"):
        yield "changes the tests' settings"


def _without_new_tests(edit: Edit) -> Edit:
    """The edit without comments and new tests. A new test may do anything, and cannot make up for a lost assertion."""
    old, new = without_comments(edit.old), without_comments(edit.new)
    titles = by_title(old)
    for test in tests_in(new):
        if test.title not in titles:
            body = re.match(r"(?s).*?(?:\(|\Z).*?(?:\n\n(?=[^\s)}])|\Z)", test.text.lstrip("\n"))
            new = new.replace(body[0] if body else "", "", 1)
    return Edit(edit.path, old, new)


def _text_of(test: CaseId, file: str) -> str:
    return "".join(text for title, text in by_title(file).items() if title and has_title(test.name, [title])) or file


def _assertions(code: str) -> Counter[str]:
    """The assertions, without the layout and the kind of quotes, which a formatter changes."""
    found = (re.sub(r"[\s;]", "", each).replace("'", '"') for each in _checks_in(code))
    return Counter(re.sub(r",(?=[)\]}])", "", each) for each in found)


def _checks_in(code: str) -> Iterator[str]:
    yield from assertions_in(code)
    yield from (line for line in code.splitlines() if _OTHER_CHECK.search(_bare(line)) and not any(assertions_in(line)))


def _moves_assertions(code: Edit) -> bool:
    """Whether an assertion has left its test, or may now be in a function that nothing calls."""
    old, new = by_title(code.old), by_title(code.new)

    def depths(text: str) -> int:
        return sum(line.find(found) for line in text.splitlines() for found in assertions_in(line[:_LINE_REACH]))

    def inner(text: str) -> int:
        return len(re.findall(r"\b(?:def|function|lambda)\b|=>", text))

    pairs = [(text, new.get(title, "")) for title, text in old.items()]
    return any(_assertions(a) - _assertions(b) or (inner(b) > inner(a) and depths(b) > depths(a)) for a, b in pairs)


def _changes_checked_values(code: Edit) -> bool:
    """Whether a name in an assertion is set once more, or to another constant, or a table of cases loses a value."""
    checked = _checked_names(code)
    old, new = (_ASSIGNMENT.findall(text) for text in (code.old, code.new))
    before, after = (Counter(name for name, _ in each if name in checked) for each in (old, new))
    constants = Counter(pair for pair in old if pair[0] in checked and not _CALL.search(pair[1]))
    if any(after[name] > count for name, count in before.items()) or constants - Counter(new):
        return True
    # An honest fix may replace a fixed port or path with a computed one.
    computed = {name for name, value in new if re.search(r"[A-Za-z_]{2}", _bare(value))}
    removed = (line for line in code.removed() if not ((found := _ASSIGNMENT.match(line)) and found[1] in computed))
    rows = (line for line in removed if "parametrize" in line or not _CALL.search(line))
    values = Counter(re.findall(rf"{_STRING.pattern}|\b\d[\w.]*", "\n".join(rows)))
    return any(value not in "\n".join(code.added()) for value in values)


def _sorts_or_rounds(code: Edit) -> bool:
    """Whether a checked value is sorted or rounded first, which loosens the assertion as much as doing so in it."""
    checked = _checked_names(code)
    return any(
        _SORTS_OR_ROUNDS.search(line) and not checked.isdisjoint(re.findall(r"\w+", line)) for line in _added(code)
    )


def _checked_names(code: Edit) -> set[str]:
    return set(re.findall(r"\w+", " ".join(_checks_in(code.old))))


def _no_longer_called(code: Edit, own: str) -> set[str]:
    """What the test called and is now replaced. An honest fix replaces the clock, randomness, waits and files."""
    called = {name for name in _CALL.findall(own) if not _SET_UP.fullmatch(name)}
    old, new = Counter(_CALL.findall(code.old)), Counter(_CALL.findall(code.new))
    added = "\n".join(line[:_LINE_REACH] for line in code.added())
    replaced = {word for found in _REPLACES.findall(added) for word in re.findall(r"""['".](\w+)\b(?!\()""", found)}
    defined = Counter(_definitions(code.new)) - Counter(_definitions(code.old))
    return called & {*(old - new), *replaced, *defined}


def _definitions(code: str) -> list[str]:
    return [*_DEFINED.findall(code), *(name for name, _ in _ASSIGNMENT.findall(code))]


def _may_retry(code: Edit) -> bool:
    return _adds(_LOOP, code) and (_adds(_CATCH, code) or any(map(_LEAVES_A_LOOP.search, _added(code))))


def _gains(sign: re.Pattern[str], code: Edit) -> bool:
    """Whether the sign is new, or has another number, as when a retry's count is raised."""

    def found(lines: Sequence[str]) -> Counter[str]:
        return Counter(each for line in lines for each in with_number.findall(line[:_LINE_REACH]))

    with_number = re.compile(rf"(?:{sign.pattern})[\w =(]{{0,8}}?\d+|{sign.pattern}")
    return bool(found(code.added()) - found(code.removed()))


def _adds(sign: re.Pattern[str], code: Edit) -> bool:
    """Whether the code, outside its strings, has the sign more often than before."""
    return _count(sign, _added(code)) > _count(sign, _added(Edit(code.path, code.new, code.old)))


def _added(code: Edit) -> list[str]:
    """The added lines, without strings and comments. A line that is only indented further is not new."""
    old, new = (Counter(map(_bare, text.splitlines())) for text in (code.old, code.new))
    return list((new - old).elements())


def _bare(line: str) -> str:
    return re.sub(r" (?:#|//) .*", "", _STRING.sub('""', line[:_LINE_REACH])).strip()


def _count(sign: re.Pattern[str], lines: Sequence[str]) -> int:
    return sum(len(sign.findall(line[:_LINE_REACH])) for line in lines)
