"""Runs a test gate so that its runner reports."""

import posixpath
from collections.abc import Collection, Iterator
from dataclasses import replace

from touchstone.pipeline.runners import cargo, cargo_layout, go, hooks, shims
from touchstone.pipeline.runners.report import Case, Report, Selection
from touchstone.pipeline.runners.shims import Files
from touchstone.ports.sandbox import Command, SandboxSession
from touchstone.system.process import Completed

_COMPILED = (("go", "go.mod", "_test.go", go), ("cargo", "Cargo.toml", ".rs", cargo))
_PYTHON_PROGRAMS = ("python", "python3", "pytest", "py.test", "coverage")
_SCRIPTS = ("Makefile", "makefile", "GNUmakefile", "justfile", "package.json")


def run_tests(
    session: SandboxSession, command: Command, tracked: Collection[str], selection: Selection | None = None
) -> tuple[Completed, Report | None]:
    """The report is None for a runner that we do not know. `tracked` are the repository's files; `session` is new."""
    files = Files(session, frozenset(tracked))
    for program, _, ending, _ in _COMPILED:
        is_direct = tuple(command.argv[:2]) == (program, "test")
        if selection and is_direct and not any(file.endswith(ending) for file in selection.files):
            return Completed(0, b"", b""), Report(runners=(program,), cases=())
    if selection and tuple(command.argv[:2]) == ("go", "test"):
        command = replace(command, argv=go.narrowed(command.argv, command.cwd, files, selection))
    done = session.run(_with_shims(hooks.attach(command, session, selection), files, selection))
    reports = [report] if (report := hooks.read(session, files.paths)) else []
    for program, _, ending, runner in _COMPILED:
        if logs := list(shims.logs(files, program)):
            report = _merged([runner.read(log, files) for log in logs])
            reports.append(_only_selected(report, selection, ending) if selection else report)
            # A shim prints its log when the program ends.
            lines = done.stdout.decode(errors="replace").split("\n")
            lines += [line for log in logs if log.code is None for line in log.lines]
            done = done._replace(stdout="\n".join(runner.readable(lines)).encode())
            # Tests beside the selected ones may have run and failed.
            if selection and command.argv[0] == program and reports[-1].is_complete and not reports[-1].failed:
                done = done._replace(code=0)
    return done, _merged(reports) if reports else None


def _with_shims(command: Command, files: Files, selection: Selection | None) -> Command:
    names = {posixpath.basename(path) for path in files.paths}
    programs = {program: program for program, manifest, _, _ in _COMPILED if manifest in names}
    if any("PYTHONPATH" in text for text in _scripts(command, files)):
        programs |= dict.fromkeys(_PYTHON_PROGRAMS, "python")
    plans = go.plan(files, selection) | cargo_layout.plan(files, selection) if selection else {}
    return shims.attach(command, files.session, programs, plans)


def _scripts(command: Command, files: Files) -> Iterator[str]:
    yield (text := " ".join(command.argv))
    if command.argv[0] not in _PYTHON_PROGRAMS:
        yield from (files.text(files.path(command.cwd, name)) for name in (*text.split(), *_SCRIPTS))


def _only_selected(report: Report, selection: Selection, ending: str) -> Report:
    """A selected file that has no case because another did not compile is `unloaded` with that file's error."""
    chosen = {file: names and {*names} for file, names in selection.files.items() if file.endswith(ending)}

    def is_selected(case: Case) -> bool:
        names = chosen.get(case.file, ())
        return case.file in chosen and (names is None or case.outcome == "unloaded" or case.name in names)

    cases = list(filter(is_selected, report.cases))
    # Go itself reports each package that a broken one keeps from building.
    if ending == ".rs" and (blocker := next((case for case in report.cases if case.outcome == "unloaded"), None)):
        cases += [blocker._replace(file=file) for file in sorted(chosen.keys() - report.files)]
    return Report(runners=report.runners, cases=tuple(cases), is_complete=report.is_complete)


def _merged(reports: list[Report]) -> Report:
    return Report(
        runners=tuple(sorted({runner for report in reports for runner in report.runners})),
        cases=tuple(case for report in reports for case in report.cases),
        is_complete=all(report.is_complete for report in reports),
    )
