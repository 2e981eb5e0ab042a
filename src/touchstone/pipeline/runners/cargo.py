"""Reads `cargo test`: Cargo's own JSON messages, and the text that stable Rust's test harness prints."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel, ValidationError

from touchstone.pipeline.runners.cargo_layout import Modules
from touchstone.pipeline.runners.report import OUTPUT_CHARACTERS, Case, Outcome, Report
from touchstone.pipeline.runners.shims import Files, Log

_OUTCOMES: dict[str, Outcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
_TARGET = re.compile(
    r"^ +(?:Running (?:.*\((.+)\)|`(?:\w+=\S+ )*(\S+-[0-9a-f]{16})(?: .*)?`)|Doc-tests (\S+))$", re.MULTILINE
)
_START = re.compile(r"test (\S+|\S.* - .*?\(line \d+\))(?: - should panic| - compile(?: fail)?)? \.\.\. (.*)")
_RESULT = re.compile(r"(?:^(ignored)(?:,.*)?|(ok|FAILED))$")
_SUMMARY = re.compile(r"^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored", re.MULTILINE)
_DOCTEST = re.compile(r"(.+?) - (.*?) ?\(line (\d+)\)")
_FAILURE = re.compile(r"^---- (.+) stdout ----\n", re.MULTILINE)
_PANIC = re.compile(r"^thread .* panicked at (.+?):(\d+):\d+:\n(.*)", re.MULTILINE)
_OVERFLOW = re.compile(r"^thread '(\S+)' (?:\(\d+\) )?has overflowed its stack", re.MULTILINE)
_NOTHING_TO_RUN = re.compile(r"^error: (no \w+ targets? |target .* requires the features)", re.MULTILINE)


class _Target(BaseModel):
    name: str
    src_path: str
    doctest: bool = False


class _Expansion(BaseModel):
    span: "_Span"


class _Span(BaseModel):
    file_name: str
    is_primary: bool
    expansion: _Expansion | None = None


class _Diagnostic(BaseModel):
    level: str
    message: str
    rendered: str | None = None
    spans: list[_Span] = []


class _Message(BaseModel):
    reason: Literal["compiler-artifact", "compiler-message", "build-script-executed", "build-finished"]
    manifest_path: str = ""
    target: _Target | None = None
    executable: str | None = None
    message: _Diagnostic | None = None
    success: bool = True


def _message(line: str) -> _Message | None:
    with suppress(ValidationError):
        return _Message.model_validate_json(line) if line.startswith('{"reason":') else None
    return None


def readable(lines: Sequence[str]) -> Iterator[str]:
    for line in lines:
        if not (message := _message(line)):
            yield line
        elif message.message:
            yield from (message.message.rendered or "").splitlines()


def read(log: Log, files: Files) -> Report:
    messages = [message for line in log.lines if (message := _message(line))]
    text = "\n".join(line for line in log.lines if not line.startswith('{"reason":'))
    built = {posixpath.basename(each.executable): each for each in messages if each.executable}
    # A dependency may have the name of one of the repository's libraries.
    built |= {
        each.target.name.replace("-", "_"): each
        for each in messages
        if each.target and each.target.doctest and files.path(".", each.target.src_path) in files.paths
    }
    cases = list({case.file: case for case in reversed([*_not_compiled(messages, files)])}.values())
    is_built = any(each.reason == "build-finished" and each.success for each in messages)
    is_complete = log.code is not None and (is_built or bool(_NOTHING_TO_RUN.search(text)))
    starts, modules = list(_TARGET.finditer(text)), Modules(files)
    for start, following in zip(starts, [*starts[1:], None], strict=False):
        output = text[start.end() : following.start() if following else None]
        if message := built.get(posixpath.basename(start[1] or start[2] or start[3].replace("-", "_"))):
            run = _TargetRun(files, modules, message, output)
            cases += run.cases()
            is_complete &= run.is_complete
    return Report(runners=("cargo",), cases=tuple(cases), is_complete=is_complete)


def _workspace(files: Files, message: _Message) -> str:
    """The folder from which the compiler names files."""
    package = files.path(message.manifest_path, "..")
    above = files.nearest("Cargo.toml", package)
    return next((each for each in above if "[workspace" in files.text(files.path(each, "Cargo.toml"))), package)


def _not_compiled(messages: list[_Message], files: Files) -> Iterator[Case]:
    for each in messages:
        if each.message and each.target and each.message.level == "error":
            root, spans = _workspace(files, each), [span for span in each.message.spans if span.is_primary]
            while spans and spans[-1].expansion:
                spans.append(spans[-1].expansion.span)
            paths = [files.path(root, span.file_name) for span in reversed(spans)]
            if file := next((path for path in paths if path in files.paths), None):
                error, output = f"CompileError: {each.message.message}", each.message.rendered or ""
                yield Case(file, "", "unloaded", "error", error[:OUTPUT_CHARACTERS], file, output[:OUTPUT_CHARACTERS])


class _TargetRun:
    """What one test program, or one library's doctests, printed."""

    def __init__(self, files: Files, modules: Modules, message: _Message, output: str) -> None:
        self._files, self._modules, self._output = files, modules, output
        self._workspace = _workspace(files, message)
        self._root = files.path(".", message.target.src_path if message.target else "")
        parts = _FAILURE.split(output)
        self._failures = {
            name: text.partition("\nfailures:\n")[0].strip()
            for name, text in zip(parts[1::2], parts[2::2], strict=True)
        }
        self._results = self._read_results()
        summaries = _SUMMARY.findall(output)
        runs = len(re.findall(r"^running \d+ tests?$", output, re.MULTILINE))
        counted = sum(int(count) for summary in summaries for count in summary)
        self.is_complete = len(summaries) == runs and counted == len(self._results)
        for name in _OVERFLOW.findall(output):
            self._results[name], self._failures[name] = "failed", "error: the test overflowed its stack"
        if "error: test failed" in output and not self._failures:
            # It crashed, or it has a harness of its own.
            self.is_complete &= "failed" in self._results.values()

    def _read_results(self) -> dict[str, Outcome]:
        results: dict[str, Outcome] = {}
        name, in_failures = "", False
        for line in self._output.split("\n"):
            in_failures = line == "failures:" or (in_failures and not _SUMMARY.match(line))
            if not in_failures and " ... " in line and (start := _START.search(line)):
                name, line = start[1], start[2]
            # With one thread, what a test's child process prints comes between the name and the result.
            if name and (result := _RESULT.search(line)):
                results[name], name = _OUTCOMES[result[1] or result[2]], ""
        return results

    def cases(self) -> Iterator[Case]:
        doctests = {name: found for name in self._results if (found := _DOCTEST.fullmatch(name))}
        seen: Counter[tuple[str, str]] = Counter()
        for name in sorted(self._results, key=lambda name: int(doctests[name][3]) if name in doctests else 0):
            if doctest := doctests.get(name):
                file, item = self._files.path(self._workspace, doctest[1]), doctest[2]
                seen[file, item] += 1
                number = f" {seen[file, item]}" if seen[file, item] > 1 else ""
                case = Case(file, f"{item} (doctest{number})".lstrip(), self._results[name])
            else:
                case = Case(self._modules.file_of(self._root, name), name, self._results[name])
            yield self._failed(case, self._failures.get(name, "")) if case.outcome == "failed" else case

    def _failed(self, case: Case, output: str) -> Case:
        case = case._replace(output=output[-OUTPUT_CHARACTERS:])
        if expected := re.search(
            r"^note: (test did not panic as expected|panic did not contain)", output, re.MULTILINE
        ):
            return case._replace(cause="assertion", error=expected[1], raised_in=case.file)
        if not (panics := _PANIC.findall(output)):
            said = re.search(r"^(?:Error: |error\b).*", output, re.MULTILINE)
            return case._replace(cause="error", error=said[0][:OUTPUT_CHARACTERS] if said else "the test failed")
        file, number, message = panics[-1]
        path = self._files.path(self._workspace, file)
        # An assertion with a message of its own reads like any other panic.
        line = "".join(self._files.text(path).split("\n")[int(number) - 1 : int(number)])
        is_assertion = message.startswith("assertion") or re.search(r"assert\w*!", line)
        return case._replace(
            cause="assertion" if is_assertion else "error",
            error=f"panic: {message}"[:OUTPUT_CHARACTERS],
            raised_in=path if path in self._files.paths else "",
        )
