"""The pytest plugins that describe, report and select tests. They work from pytest 6."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Generator
from fnmatch import fnmatch
from functools import lru_cache
from traceback import format_exception
from typing import Any

import pytest
from _pytest.config import ConftestImportFailure

from . import FOLDER
from .cases import failure, stable
from .run import NO_TESTS, Run, Selection, selection

_real: Callable[[str], str] = lru_cache(maxsize=None)(os.path.realpath)
_IN_WORKER = f"""
import sys
sys.path.insert(0, {FOLDER!r})
import _pytest.config, touchstone_hook.for_pytest
sys.path.remove({FOLDER!r})
touchstone_hook.for_pytest.install()
"""


def register(config: Any) -> None:
    run, describer = Run("pytest"), _Describer()
    reporter = _Reporter(run)
    config.add_cleanup(lambda: run.end(failed=reporter.failed))
    config.pluginmanager.register(describer, "touchstone-describer")
    config.pluginmanager.register(reporter, "touchstone-reporter")
    if selection:
        config.pluginmanager.register(_Selector(run, selection, describer), "touchstone-selector")


def _file_of(node: Any) -> str:
    return _real(str(getattr(node, "path", None) or node.fspath))


def _name_of(node: Any) -> str:
    names = []
    while node.parent and not isinstance(node, pytest.File):
        names.append(node.name)
        node = node.parent
    # pytest 6 has a node called "()" under each class.
    return "::".join(name for name in reversed(names) if name != "()")


def _failure(error: BaseException, output: str) -> dict[str, Any]:
    while True:
        kind = type(error).__name__
        if kind == "UnexpectedException" and hasattr(error, "exc_info"):
            error = error.exc_info[1]
        elif kind == "MultipleDoctestFailures" and hasattr(error, "failures"):
            error = error.failures[0]
        elif kind in ("ExceptionGroup", "BaseExceptionGroup") and hasattr(error, "exceptions"):
            error = error.exceptions[0]
        else:
            break
    if kind == "DocTestFailure":
        return {**failure(error, output, "assertion"), "error": f"{kind}: the output is not the expected one"}
    if isinstance(error, pytest.fail.Exception):
        return failure(error, output, "timeout" if str(error).startswith("Timeout") else "assertion")
    return failure(error, output)


def _unloaded(file: str, error: BaseException, output: str) -> dict[str, Any]:
    while isinstance(error, (pytest.Collector.CollectError, ConftestImportFailure)) and error.__cause__:
        if isinstance(error, ConftestImportFailure):
            file = _real(str(error.path))
        error = error.__cause__
    output = output or "".join(format_exception(type(error), error, error.__traceback__))
    return {**failure(error, output), "file": file, "outcome": "unloaded"}


class _Describer:
    """Puts each case on pytest's own report, which xdist carries from a worker to the main process."""

    def __init__(self) -> None:
        self._ids: dict[Any, tuple[str, str]] = {}
        self._unnamed: dict[Any, list[Any]] = {}

    def id_of(self, item: Any) -> tuple[str, str]:
        if item not in self._ids:
            seen: Counter[str] = Counter()
            for each in dict.fromkeys([*self._unnamed.pop(item.parent, ()), item]):
                name = stable(_name_of(each))
                seen[name] += 1
                self._ids[each] = _file_of(each), name if seen[name] == 1 else f"{name} #{seen[name]}"
        return self._ids[item]

    def pytest_itemcollected(self, item: Any) -> None:
        # Equal names are numbered in this order, which no plugin has shuffled yet.
        self._unnamed.setdefault(item.parent, []).append(item)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, None]:
        outcome = yield
        report = None if outcome.excinfo else outcome.get_result()
        if report is not None and report.failed and getattr(report, "call", None):
            report.touchstone = _unloaded(_file_of(collector), report.call.excinfo.value, report.longreprtext)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        outcome = yield
        if not outcome.excinfo:
            report, (file, name) = outcome.get_result(), self.id_of(item)
            report.touchstone = {"file": file, "name": name}
            if report.failed and call.excinfo:
                report.touchstone.update(_failure(call.excinfo.value, report.longreprtext))


class _Reporter:
    def __init__(self, run: Run) -> None:
        self.failed = True
        self._run = run
        self._running: dict[str, dict[str, Any]] = {}
        self._unloaded: set[str] = set()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo and isinstance(outcome.excinfo[1], ConftestImportFailure):
            self._run.begin_report()
            self._run.write(_unloaded("", outcome.excinfo[1], ""))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: Any) -> None:
        config = session.config
        if not hasattr(config, "workerinput") and not config.option.collectonly:
            self._run.begin_report()

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: Any) -> None:
        config.option.maxfail = 0
        config.option.stepwise = False
        config.option.continue_on_collection_errors = True
        # The long style prints each function whole, which would fill a pull request's excerpt.
        config.option.tbstyle = "short"

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        if gateway.spec.popen:
            gateway.remote_exec(_IN_WORKER).waitclose()

    def pytest_collectreport(self, report: Any) -> None:
        case = getattr(report, "touchstone", None)
        if case and case["file"] not in self._unloaded:
            self._unloaded.add(case["file"])
            self._run.write(case)

    def pytest_runtest_logreport(self, report: Any) -> None:
        described = getattr(report, "touchstone", {})
        case = self._running.setdefault(report.nodeid, {"outcome": "passed"})
        case.update({key: described[key] for key in ("file", "name") if key in described})
        is_subtest = hasattr(report, "context")
        if report.failed and case["outcome"] != "failed":
            # There is no exception when a strict xfail passed, or when an xdist worker crashed.
            cause = "assertion" if report.when == "call" else "error"
            case.update(described if "cause" in described else failure(Exception(), report.longreprtext, cause))
            case["error"] = described.get("error") or f"Failed: {case['output']}"
        elif case["outcome"] == "passed" and not is_subtest and (report.skipped or hasattr(report, "wasxfail")):
            case["outcome"] = "skipped"
        if report.when not in ("setup", "call") and "file" in self._running.pop(report.nodeid):
            self._run.write(case)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> Generator[None, Any, None]:
        outcome = yield
        self._run.end_report(is_complete=not outcome.excinfo)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: Any) -> None:
        if selection and session.exitstatus in (0, NO_TESTS):
            session.exitstatus = int(self._run.repeat_failed)
        self.failed = session.exitstatus != 0


class _Selector:
    def __init__(self, run: Run, selected: Selection, describer: _Describer) -> None:
        self._run, self._selected, self._describer = run, selected, describer
        self._paths: set[str] = set()
        self._names = {file: "\n".join(names) for file, names in selected.files.items() if names is not None}
        for path in selected.files:
            while path not in self._paths:
                self._paths.add(path)
                path = os.path.dirname(path)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> Generator[None, Any, None]:
        early_config.known_args_namespace.cov_source = []
        self._run.repeat()
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> Generator[None, Any, None]:
        if hasattr(config.option, "numprocesses"):
            vars(config.option).update(numprocesses=0, dist="no", distload=False, tx=[])
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection(self, session: Any) -> Generator[None, Any, None]:
        """pytest collects a file that the command names without asking `pytest_ignore_collect`."""
        config = session.config
        paths = {each: _real(str(each).partition("::")[0]) for each in config.args}
        named = {path for path in paths.values() if os.path.isfile(path)}
        folders = {os.path.dirname(path) for path in named} - set(paths.values())
        ignored = {_real(path) for path in config.option.ignore or ()}
        beside = [
            file
            for file in sorted(self._selected.files.keys() - named - ignored)
            if os.path.dirname(file) in folders
            and os.path.isfile(file)
            and any(fnmatch(os.path.basename(file), pattern) for pattern in config.getini("python_files"))
        ]
        config.args = [each for each, path in paths.items() if path not in named or path in self._paths] + beside
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Generator[None, Any, None]:
        items[:] = [item for item in items if self._selected.has(*self._describer.id_of(item))]
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: Any, name: str, obj: object) -> list[Any] | None:
        """Saves collecting the rest of a large file for each repeat."""
        is_test = issubclass(type(obj), type) or collector.funcnamefilter(name)
        return [] if is_test and name not in self._names.get(_file_of(collector), name) else None

    def _ignores(self, path: Any) -> bool | None:
        return None if _real(str(path)) in self._paths or os.path.basename(path) == "__init__.py" else True

    if int(pytest.__version__.partition(".")[0]) >= 7:

        @pytest.hookimpl(tryfirst=True)
        def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
            return self._ignores(collection_path)

    else:

        @pytest.hookimpl(tryfirst=True)
        def pytest_ignore_collect(self, path: Any) -> bool | None:  # type: ignore[misc]
            return self._ignores(path)
