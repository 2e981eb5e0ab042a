"""Reports each outermost unittest suite, whichever runner runs it."""

from __future__ import annotations

import os
import sys
import unittest
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from functools import lru_cache, wraps
from traceback import format_exception, walk_tb
from typing import Any

from .cases import failure, stable
from .run import NO_TESTS, Run, selection

__unittest = True  # unittest leaves the frames of such a module out of its tracebacks.
_real = lru_cache(maxsize=None)(os.path.realpath)
_PATTERN = "test*.py"
_EVENTS = ("addError", "addFailure", "addSubTest", "addSkip", "addExpectedFailure", "addUnexpectedSuccess", "stopTest")
_LOADER = _real(unittest.loader.__file__)
_in_suite = False


def install() -> None:
    _wrap(unittest.TestProgram, "__init__", _program)
    _wrap(unittest.TestSuite, "run", _suite)
    _wrap(unittest.loader, "_make_failed_import_test", _failed_import)
    _wrap(unittest.TestLoader, "loadTestsFromNames", _load_names)
    _wrap(unittest.TestLoader, "_match_path", _match_path)


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    @wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        is_in_test = _in_suite or (Run.current and Run.current.runner != "unittest")
        return original(*args, **kwargs) if is_in_test else wrapper(original, *args, **kwargs)

    setattr(owner, name, wrapped)


def _program(original: Any, program: Any, *args: Any, **kwargs: Any) -> None:
    if Run.current:
        original(program, *args, **kwargs)
        return
    run, failed = Run("unittest"), True
    try:
        # With a module, the tests have been imported already.
        if kwargs.get("module", "__main__") is None:
            run.repeat()
        original(program, *args, **kwargs)
        failed = False
    except SystemExit as stop:
        if selection and stop.code in (0, NO_TESTS):
            stop.code = int(run.repeat_failed)
        failed = bool(stop.code)
        raise
    finally:
        run.end(failed=failed)


def report_unloaded_script(script: str, error: BaseException) -> None:
    """For a script that failed before it came to `unittest.main()`."""
    if not Run.has_begun:
        run, output = Run("unittest"), "".join(format_exception(type(error), error, error.__traceback__))
        run.begin_report()
        run.write({**failure(error, output), "file": _real(script), "outcome": "unloaded"})
        run.end_report(is_complete=True)


def _failed_import(original: Any, name: str, *args: Any) -> Any:
    suite, message = original(name, *args)
    error = sys.exc_info()[1]
    if error:
        modules = [frame.f_code for frame, _ in walk_tb(error.__traceback__) if frame.f_code.co_name == "<module>"]
        missing = str(getattr(error, "name", None) or name).replace(".", "/") + ".py"
        file = modules[0].co_filename if modules else getattr(error, "filename", None) or missing
        for test in suite:
            test.touchstone = {**failure(error, message), "file": _real(file), "outcome": "unloaded"}
    return suite, message


def _narrows(pattern: str) -> bool:
    """A selected file with another kind of name, such as one with doctests, may be loaded by any test module."""
    files = [file for file in selection.files if file.endswith((".py", ".rst", ".txt", ".md"))] if selection else []
    return bool(selection) and all(fnmatch(os.path.basename(file), pattern) for file in files)


def _match_path(original: Any, loader: Any, name: str, path: str, pattern: str) -> bool:
    is_left_out = selection and _narrows(pattern) and _real(path) not in selection.files
    return not is_left_out and original(loader, name, path, pattern)


def _load_names(original: Any, loader: Any, names: list[str], module: Any = None) -> Any:
    if selection and module is None:
        files = {name: _file_named(name) for name in names}
        stems = {file: os.path.basename(file)[:-3] for file in files.values() if file}
        folders = {os.path.dirname(file): name.rpartition(stems[file])[0] for name, file in files.items() if file}
        names = [name for name, file in files.items() if not file or file in selection.files or not _narrows(_PATTERN)]
        for file in sorted(selection.files.keys() - files.values()):
            folder, base = os.path.split(file)
            if folder in folders and fnmatch(base, _PATTERN) and os.path.isfile(file):
                names.append(folders[folder] + base[:-3])
    suites = []
    for name in names:
        try:
            suites.extend(original(loader, [name], module))
        except unittest.SkipTest:
            raise
        except Exception:
            # unittest itself goes on only after an ImportError.
            suites.append(unittest.loader._make_failed_import_test(name, loader.suiteClass)[0])  # type: ignore[attr-defined]
    return loader.suiteClass(suites)


def _file_named(name: str) -> str:
    parts = name.split(".")
    files = ("/".join(parts[:length]) + ".py" for length in range(len(parts), 0, -1))
    return next((_real(file) for file in files if os.path.isfile(file)), "")


def _suite(original: Any, suite: Any, result: Any, *args: Any, **kwargs: Any) -> Any:
    global _in_suite
    outer = Run.current
    run = outer or Run("unittest")
    run.begin_report()
    if selection:
        _keep_selected(suite)
    watcher = _Watcher(run, suite, result)
    result.failfast, _in_suite = False, True
    try:
        returned = original(suite, result, *args, **kwargs)
        run.end_report(is_complete=not result.shouldStop)
        return returned
    finally:
        _in_suite = False
        watcher.detach()
        if not outer:
            run.end(failed=False)


def _tests_in(suite: Any) -> Iterator[Any]:
    for each in suite:
        if isinstance(each, unittest.BaseTestSuite):
            yield from _tests_in(each)
        elif hasattr(each, "id"):
            yield each


def _keep_selected(suite: Any) -> None:
    kept = []
    for each in suite:
        if isinstance(each, unittest.BaseTestSuite):
            _keep_selected(each)
            kept.append(each)
        elif hasattr(each, "id") and _is_selected(each):
            kept.append(each)
    suite._tests = kept


def _is_selected(test: Any) -> bool:
    assert selection
    case = _case_of(test)
    if case.get("outcome") == "unloaded":
        return case["file"] in selection.files or case["file"].endswith("/__init__.py")
    return selection.has(case["file"], case["name"])


def _case_of(test: Any) -> dict[str, Any]:
    if "touchstone" in vars(test):
        return dict(test.touchstone)
    if hasattr(test, "_dt_test"):
        return {"file": _real(test._dt_test.filename or ""), "name": test._dt_test.name}
    owner = getattr(test, "_testFunc", type(test))
    name = test.id()
    start = f"{owner.__module__}.{owner.__qualname__}."
    if name.startswith(start):
        name = f"{owner.__qualname__}::{name[len(start) :]}"
    file = getattr(sys.modules.get(owner.__module__), "__file__", None)
    return {"file": _real(file) if file else "", "name": stable(name)}


class _Watcher:
    """Hears what a suite tells its result."""

    def __init__(self, run: Run, suite: Any, result: Any) -> None:
        self._run, self._result = run, result
        # A suite lets go of each test that has run, and so does this.
        self._cases = {id(test): _case_of(test) for test in _tests_in(suite)}
        self._groups: dict[str, list[dict[str, Any]]] = {}
        for test in _tests_in(suite):
            kind = type(test)
            for group in (kind.__module__, f"{kind.__module__}.{kind.__qualname__}"):
                self._groups.setdefault(group, []).append(self._cases[id(test)])
        self._outcome: dict[str, Any] = {}
        self._own = {name: vars(result).get(name) for name in _EVENTS if hasattr(result, name)}
        for name in self._own:
            setattr(result, name, self._listener(name, getattr(result, name)))

    def detach(self) -> None:
        for name, own in self._own.items():
            delattr(self._result, name)
            if own:
                setattr(self._result, name, own)

    def _listener(self, event: str, original: Any) -> Any:
        def listen(test: Any, *args: Any, **kwargs: Any) -> Any:
            self._hear(event, test, [*args, *kwargs.values()])
            return original(test, *args, **kwargs)

        return listen

    def _hear(self, event: str, test: Any, args: list[Any]) -> None:
        if event == "stopTest":
            self._write([self._cases.pop(id(test), {}) or _case_of(test)], self._outcome or {"outcome": "passed"})
            self._outcome = {}
            return
        if event in ("addSkip", "addExpectedFailure"):
            outcome = {} if type(test).__name__ == "_SubTest" else {"outcome": "skipped"}
        elif event == "addUnexpectedSuccess":
            outcome = failure(AssertionError("unexpected success"), "")
        else:
            outcome = _failure(test, args[-1], is_assertion=event == "addFailure") if args[-1] else {}
        if type(test).__name__ == "_ErrorHolder":
            # Such as "setUpClass (module.Class)".
            self._write(self._groups.get(test.id().partition("(")[2][:-1], []), outcome)
        elif outcome and self._outcome.get("outcome") != "failed":
            self._outcome = outcome

    def _write(self, cases: list[dict[str, Any]], outcome: dict[str, Any]) -> None:
        for case in cases:
            # unittest stands in for a module that skipped itself with a test of its own.
            if case["file"] != _LOADER:
                self._run.write({**outcome, **case})


def _failure(test: Any, info: Any, *, is_assertion: bool) -> dict[str, Any]:
    kind, error, traceback = info
    while traceback and "__unittest" in traceback.tb_frame.f_globals:
        traceback = traceback.tb_next
    output = "".join(format_exception(kind, error, traceback))
    described = failure(error, output, "assertion" if is_assertion else "")
    if hasattr(test, "_dt_test") and "\nException raised:\n" in output:
        return {**described, "cause": "error", "error": output.strip().splitlines()[-1].strip()}
    return described
