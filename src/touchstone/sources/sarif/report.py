"""Reads a SARIF 2.1 report, which is untrusted. Only what a lead needs is kept."""

import json
import posixpath
import re
from collections.abc import Callable, Container, Iterator
from functools import cache
from urllib.parse import unquote

from touchstone.config.toml.document import Data, array, table
from touchstone.core import limits, sanitize
from touchstone.ports.source import Result, Scan, ScanFailed

_LEVELS = {"error": 3, "warning": 2, "note": 1, "none": 0}
_RULE_CHARACTERS, _MESSAGE_CHARACTERS, _HELP_CHARACTERS = 200, 1_000, 4_000
_PLACEHOLDER = re.compile(r"\{(\d{1,3})\}")
_MOST_BASES = 10


def read_report(content: bytes, root: str, cwd: str, tracked: Container[str]) -> Scan:
    """`root` is where the repository was, and `cwd` the tool's folder in it. Results in other files are kept apart."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        start = sanitize.gist(content[:200].decode(errors="replace"), 200)
        raise ScanFailed(f"its report is not JSON ({error}), and starts with: {start}") from None
    runs = table(document).get("runs")
    if not isinstance(runs, list) or not runs:
        raise ScanFailed('its report is JSON but not SARIF 2.1, as it has no "runs"')
    if sum(len(array(table(run).get("results"))) for run in runs) > limits.SARIF_RESULTS:
        raise ScanFailed(f"its report has over {limits.SARIF_RESULTS:,} results; choose fewer rules or files")
    results: list[Result] = []
    helps: dict[str, str] = {}
    elsewhere: list[Result] = []
    for run in map(table, runs):
        for result in _Run(run, root, cwd, helps).results():
            (elsewhere if result.path and result.path not in tracked else results).append(result)
    tool = _text(table(table(table(runs[0]).get("tool")).get("driver")).get("name"), 60)
    return Scan(tool or "The tool", results, helps, elsewhere)


class _Run:
    def __init__(self, run: Data, root: str, cwd: str, helps: dict[str, str]) -> None:
        self._run, self._root, self._cwd, self._helps = run, root, cwd, helps
        tool = table(run.get("tool"))
        self._listed = array(table(tool.get("driver")).get("rules"))
        extended = (rule for each in array(tool.get("extensions")) for rule in array(table(each).get("rules")))
        self._rules = {_text(rule.get("id"), _RULE_CHARACTERS): rule for rule in map(table, (*extended, *self._listed))}
        self._path_of: Callable[[str, str], str] = cache(self._resolved)

    def results(self) -> Iterator[Result]:
        invocations = list(map(table, array(self._run.get("invocations"))))
        notes = [table(note) for each in invocations for note in array(each.get("toolExecutionNotifications"))]
        errors = [_text(table(note.get("message")).get("text")) for note in notes if note.get("level") != "note"]
        has_failed = any(each.get("executionSuccessful") is False for each in invocations)
        if has_failed or not isinstance(self._run.get("results"), list):
            raise ScanFailed(" ".join(["its report says that it did not finish.", *errors[:3]]))
        # A file that the tool can no longer read has no results, so such an error must count as one.
        yield from (Result("tool-error", "", 0, error) for error in errors)
        for result in map(table, self._run["results"]):
            if result.get("kind", "fail") in ("fail", "open", "review") and result.get("baselineState") != "absent":
                yield self._result(result)

    def _result(self, result: Data) -> Result:
        reference = table(result.get("rule"))
        indexed = table(_item(self._listed, result.get("ruleIndex", reference.get("index"))))
        name = _text(result.get("ruleId") or reference.get("id") or indexed.get("id"), _RULE_CHARACTERS)
        rule = self._rules.get(name, {})
        if name not in self._helps:
            texts = (table(rule.get(key)).get("text") for key in ("help", "fullDescription", "shortDescription"))
            self._helps[name] = _text(next(filter(None, texts), ""), _HELP_CHARACTERS)
        place = table(table(_item(result.get("locations"), 0)).get("physicalLocation"))
        line = table(place.get("region")).get("startLine")
        level = result.get("level") or table(rule.get("defaultConfiguration")).get("level")
        suppressions = map(table, array(result.get("suppressions")))
        return Result(
            rule=name,
            path=self._path(table(place.get("artifactLocation"))),
            line=line if isinstance(line, int) and 0 < line < 10**9 else 0,
            message=_message(table(result.get("message")), rule),
            level=_LEVELS.get(_text(level), _LEVELS["warning"]),
            is_suppressed=any(each.get("status") != "rejected" for each in suppressions),
        )

    def _path(self, location: Data) -> str:
        if "uri" not in location:
            location = table(table(_item(self._run.get("artifacts"), location.get("index"))).get("location"))
        uri = _text(location.get("uri"), 4_000)
        return uri and self._path_of(uri, _text(location.get("uriBaseId")))

    def _resolved(self, uri: str, base: str) -> str:
        """A base on another machine, as in a report that CI made, is taken for the tool's folder."""
        path = whole = _decoded(uri)
        for _ in range(_MOST_BASES):
            outer = table(table(self._run.get("originalUriBaseIds")).get(base))
            whole, base = posixpath.join(_decoded(_text(outer.get("uri"), 4_000)), whole), _text(outer.get("uriBaseId"))
        is_here = not whole.startswith("/") or whole.startswith(f"{self._root}/")
        absolute = posixpath.normpath(posixpath.join(self._root, self._cwd, whole if is_here else path))
        return absolute.removeprefix(f"{self._root}/")


def _decoded(uri: str) -> str:
    return sanitize.printable(unquote(re.sub(r"^file:(?://[^/]*)?", "", uri)))


def _message(message: Data, rule: Data) -> str:
    template = table(table(rule.get("messageStrings")).get(_text(message.get("id"))))
    text, arguments = _text(message.get("text") or template.get("text")), message.get("arguments")
    if arguments:
        text = _PLACEHOLDER.sub(lambda found: _text(_item(arguments, int(found[1])), 200), text)
    return text[:_MESSAGE_CHARACTERS]


def _item(values: object, index: object) -> object:
    return array(values)[index] if isinstance(index, int) and 0 <= index < len(array(values)) else None


def _text(value: object, most: int = _MESSAGE_CHARACTERS) -> str:
    return sanitize.printable(value[:most]) if isinstance(value, str) else ""
