"""Reads `go test -json`, and narrows it to chosen tests."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pydantic import BaseModel, ValidationError

from touchstone.core.paths import is_under
from touchstone.pipeline.runners.report import OUTPUT_CHARACTERS, Case, Outcome, Report, Selection
from touchstone.pipeline.runners.shims import Files, Log

_OUTCOMES: dict[str, Outcome] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_TEST = re.compile(r"^func\s+((?:Test|Example|Fuzz)\w*)\s*\(", re.MULTILINE)
_MODULE = re.compile(r'^\s*module\s+"?([^\s"]+)', re.MULTILINE)
_ADDRESS = re.compile(r"0x[0-9a-f]{9,12}\b")
_FRAME = re.compile(r"^\t(.+\.go):\d+", re.MULTILINE)
_PANIC = re.compile(r"^(?:panic|fatal error): .*?(?= \[recovered|$)", re.MULTILINE)
_COMPILER_ERROR = re.compile(r"^(\S.*?\.go):\d+(?::\d+)?: (.*)", re.MULTILINE)
_NOT_BUILT = re.compile(r"FAIL\s+(\S+) \[(?:build|setup) failed\]")
_PROGRESS = ("=== RUN", "=== PAUSE", "=== CONT", "=== NAME")


class _Event(BaseModel):
    Action: str
    Package: str = ""
    ImportPath: str = ""
    FailedBuild: str = ""
    Test: str = ""
    Output: str = ""


def _event(line: str) -> _Event:
    try:
        return _Event.model_validate_json(line)
    except ValidationError:
        # Before Go 1.24, what the compiler says is not JSON.
        not_built = _NOT_BUILT.match(line)
        return _Event(Action="fail" if not_built else "", Package=not_built[1] if not_built else "", Output=f"{line}\n")


def plan(files: Files, selection: Selection) -> dict[str, str]:
    """The files that the shim reads. A subtest may need those before it, so its whole test runs."""
    names = {
        name.partition("/")[0]
        for file, chosen in selection.files.items()
        if file.endswith("_test.go")
        for name in (_TEST.findall(files.text(file)) if chosen is None else chosen)
    }
    return {"go-run": f"^({'|'.join(sorted(map(re.escape, names)))})$", "times": f"{selection.times}\n"}


def narrowed(argv: Sequence[str], cwd: str, files: Files, selection: Selection) -> list[str]:
    """Replaces each pattern such as `./...` with the selected packages that it matches."""
    module = next(files.nearest("go.mod", cwd), None)
    folders = {files.path(file, "..") for file in selection.files if file.endswith("_test.go") and file in files.paths}
    folders = {each for each in folders if next(files.nearest("go.mod", each), None) == module}
    words = []
    for previous, word in zip(["", *argv], argv, strict=False):
        is_pattern = word.startswith("./") and word.endswith("/...") and not previous.endswith("-coverpkg")
        beneath = [each for each in sorted(folders) if is_pattern and is_under(each, files.path(cwd, word[:-4]))]
        named = (f"./{posixpath.relpath(f'/{each}', f'/{cwd}')}" for each in beneath)
        words += [each for each in named if not re.search(r"/(testdata(/|$)|_|\.\w)", each)] or [word]
    return words


def readable(lines: Sequence[str]) -> Iterator[str]:
    """What `go test` prints without `-json`: the output of a test only if it did not pass."""
    held: dict[tuple[str, str], list[str]] = {}
    for event in map(_event, lines):
        key = event.Package, event.Test.partition("/")[0]
        if not event.Test:
            if event.Output.startswith("FAIL"):
                yield from (line for each in [*held] if each[0] == event.Package for line in held.pop(each))
            yield from event.Output.splitlines() if event.Output != "PASS\n" else ()
        elif event.Action in _OUTCOMES and event.Test == key[1]:
            output = held.pop(key, [])
            yield from output if event.Action == "fail" else ()
        elif not event.Output.lstrip().startswith((*_PROGRESS, "--- PASS", "--- SKIP")):
            held.setdefault(key, []).extend(event.Output.splitlines())
    yield from (line for output in held.values() for line in output)


def read(log: Log, files: Files) -> Report:
    packages: dict[str, _Package] = {}
    builds: dict[str, list[str]] = {}
    building = ""
    manifests = [path for path in files.paths if posixpath.basename(path) == "go.mod"]
    modules = {
        found[1]: files.path(path, "..")
        for path in sorted(manifests, key=lambda path: (is_under(log.folder, files.path(path, "..")), path))
        if (found := _MODULE.search(files.text(path)))
    }
    test_files: dict[str, list[str]] = {}
    for path in sorted(path for path in files.paths if path.endswith("_test.go")):
        test_files.setdefault(posixpath.dirname(path) or ".", []).append(path)
    for event in map(_event, log.lines):
        if event.Package:
            if event.Package not in packages:
                folder = _folder(event.Package, modules, files) or log.folder
                packages[event.Package] = _Package(files, log.folder, test_files.get(folder, []), modules)
            packages[event.Package].add(event)
        else:
            building = event.Output.split()[1] if re.match(r"# \w", event.Output) else building
            builds.setdefault(event.ImportPath or building, []).append(event.Output)
    cases = []
    for name, package in packages.items():
        # Before Go 1.24, nothing says which dependency failed to build.
        build = builds.get(package.failed_build or name) or [line for each in builds.values() for line in each]
        cases += package.all_cases("".join(build))
    is_complete = log.code is not None and (bool(packages) or log.code == 0)
    is_complete &= all(package.is_complete for package in packages.values())
    return Report(runners=("go",), cases=tuple(cases), is_complete=is_complete)


def _folder(import_path: str, modules: dict[str, str], files: Files) -> str | None:
    module = max((name for name in modules if f"{import_path}/".startswith(f"{name}/")), key=len, default=None)
    return files.path(modules[module], f".{import_path.removeprefix(module)}") if module else None


@dataclass
class _Package:
    files: Files
    cwd: str
    test_files: list[str]
    modules: dict[str, str]
    failed_build: str = ""
    is_complete: bool = True
    _has_failed: bool = False
    _output: list[str] = field(default_factory=list)
    _running: dict[str, list[str]] = field(default_factory=dict)
    _paused: set[str] = field(default_factory=set)
    _ended: list[tuple[str, Outcome, list[str]]] = field(default_factory=list)

    def add(self, event: _Event) -> None:
        name = event.Test
        if not name:
            self._output.append(event.Output)
            self._has_failed |= event.Action == "fail"
            self.failed_build = event.FailedBuild
        elif event.Action == "run":
            if name in self._running:
                self._stop()
            self._running[name] = []
        elif event.Action == "pause":
            self._paused.add(name)
        elif event.Action == "cont":
            self._paused.discard(name)
        elif event.Action in _OUTCOMES:
            self._ended.append((name, _OUTCOMES[event.Action], self._running.pop(name, [])))
        elif not event.Output.startswith(_PROGRESS):
            self._running.get(name, self._output).append(event.Output)

    def _stop(self) -> None:
        """Records that the process ended while these tests ran."""
        self.is_complete &= not self._running
        for name, output in self._running.items():
            if name not in self._paused:
                self._ended.append((name, "failed", [*output, "fatal error: the test did not finish\n"]))
        self._running.clear()

    def all_cases(self, build: str) -> list[Case]:
        self._stop()
        if self._has_failed and not self._ended:
            return self._unloaded(build)
        cases: list[Case] = []
        for name, outcome, output in self._ended:
            case = Case(self._files_by_test.get(name.partition("/")[0], ""), _ADDRESS.sub("ADDRESS", name), outcome)
            cases.append(self._failed(case, "".join(output)) if outcome == "failed" else case)
        # Go prints the panic of a subtest under the outermost test, which ends right after it.
        for index in reversed(range(len(cases) - 1)):
            child, parent = cases[index : index + 2]
            if child.cause and parent.cause == "error" and child.name.startswith(f"{parent.name}/"):
                cases[index] = parent._replace(name=child.name)
        if self._has_failed and not any(case.cause for case in cases):
            # As when TestMain finds a leaked goroutine.
            said = "".join(self._output)[-OUTPUT_CHARACTERS:]
            error = "the package failed outside its tests"
            cases += [Case(file, "", "failed", "error", error, "", said) for file in self.test_files[:1]]
        return [case for case in cases if case.file]

    @cached_property
    def _files_by_test(self) -> dict[str, str]:
        return {name: file for file in reversed(self.test_files) for name in _TEST.findall(self.files.text(file))}

    def _failed(self, case: Case, output: str) -> Case:
        panic = _PANIC.search(output)
        # A test may log a panic that it recovered from, but then Go does not print the running goroutine after it.
        if not panic or not re.search(r"^goroutine \d+ |did not finish$", output[panic.start() :], re.MULTILINE):
            said = (line.strip() for line in output.splitlines() if not line.lstrip().startswith("--- "))
            error = re.sub(r"^\S+\.go:\d+: ?", "", next(said, "a subtest failed"))[:OUTPUT_CHARACTERS]
            return case._replace(
                cause="assertion", error=error, raised_in=case.file, output=output[-OUTPUT_CHARACTERS:]
            )
        self.is_complete = False
        paths = (
            _folder(frame, self.modules, self.files) or self.files.path(self.cwd, frame)
            for frame in _FRAME.findall(output, panic.start())
        )
        return case._replace(
            cause="timeout" if panic[0].startswith("panic: test timed out") else "error",
            error=panic[0][:OUTPUT_CHARACTERS],
            raised_in=next((path for path in paths if path in self.files.paths), ""),
            output=output[max(0, panic.start() - OUTPUT_CHARACTERS // 4) :][:OUTPUT_CHARACTERS],
        )

    def _unloaded(self, build: str) -> list[Case]:
        output = "".join(self._output)
        case = Case("", "", "unloaded", "error", "the package's tests did not start", "", output[-OUTPUT_CHARACTERS:])
        if _NOT_BUILT.search(output) and (error := _COMPILER_ERROR.search(build)):
            path = self.files.path(self.cwd, error[1])
            case = case._replace(
                error=f"CompileError: {error[2]}"[:OUTPUT_CHARACTERS],
                raised_in=path if path in self.files.paths else "",
                output=build[:OUTPUT_CHARACTERS],
            )
        elif _PANIC.search(output):
            case = self._failed(case, output)
        return [case._replace(file=file) for file in self.test_files or filter(None, [case.raised_in])]
