"""Finds the tools that the machine already has: on PATH, and where version managers and Debian keep them.

A shim is never used itself. It picks a version by files in a home that the sandbox hides, or downloads one.
"""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path

from pydantic import ValidationError

from touchstone.system import folders, process
from touchstone.toolchains.cache import Cache, Toolchain
from touchstone.toolchains.catalog import TOOLS
from touchstone.toolchains.ranges import release

_SECONDS = 60
_VERSION = re.compile(r"(?:^|[ (=]v?|^v|go)(\d+(?:\.\d+){0,2})", re.MULTILINE)
_SHIM_PROGRAMS = {"rustup", "volta-shim", "mise", "snap", "proto-shim"}
_ASK_PYTHON = (
    "import os, platform, sys, sysconfig; assert platform.python_implementation() == 'CPython'; "
    "print(platform.python_version()); print(sys.base_prefix); "
    "print(os.path.exists(os.path.join(sysconfig.get_paths()['include'], 'Python.h')))"
)
_WHERE = {
    "python": ("-I", "-S", "-c", "import sys; print(sys.executable)"),
    "node": ("-p", "process.execPath"),
}
_KEPT_IN = {
    "python": ("~/.pyenv/versions/*", "~/.local/share/uv/python/*"),
    "node": ("~/.nvm/versions/node/*", "~/.volta/tools/image/node/*", "~/.local/share/fnm/node-versions/*/*"),
    "java": ("~/.sdkman/candidates/java/*", "/usr/lib/jvm/*", "/Library/Java/JavaVirtualMachines/*/Contents/Home"),
    "go": ("/usr/local/go", "/usr/lib/go-*"),
    "postgresql": ("/usr/lib/postgresql/*", "/usr/pgsql-*"),
}
_NO_DOWNLOADS = {"GOTOOLCHAIN": "local", "RUSTUP_AUTO_INSTALL": "0", "COREPACK_ENABLE_NETWORK": "0"}
_SYSTEM_PREFIXES = (Path("/"), Path("/usr"), Path("/usr/local"))


def on_machine(name: str, hosts: Sequence[Toolchain], store: Cache, first: Sequence[Path] = ()) -> Iterator[Toolchain]:
    """Each working copy of the tool, the user's own choice first. `hosts` has the tool that it runs on."""
    seen = set()
    for program in chain(first, _candidates(name, hosts)):
        if program not in seen and os.access(program, os.X_OK) and program.is_file() and not _is_shim(program):
            seen.add(program)
            if not _is_wrapper(name, program) and (found := _remembered(name, program, hosts, store)):
                yield found


def _candidates(name: str, hosts: Sequence[Toolchain]) -> Iterator[Path]:
    first = TOOLS[name].programs[0]
    yield from (Path(host.programs[first]) for host in hosts if first in host.programs)
    on_path = [Path(folder, first) for folder in os.get_exec_path() if folder.startswith("/")]
    shims = [program for program in on_path if program.exists() and _is_shim(program)]
    for program in on_path:
        yield _behind(name, program, os.environ.get("PATH", "")) if program in shims else program
    patterns = [os.path.expanduser(pattern) for pattern in _KEPT_IN.get(name, ())]  # noqa: PTH111
    for root in (shim.parent.parent for shim in shims):
        patterns += [f"{root}/versions/*", f"{root}/installs/*/*", f"{root}/installs/*/*/go"]
        patterns.append(f"{os.environ.get('RUSTUP_HOME') or root.parent / '.rustup'}/toolchains/*")
    kept = [program for pattern in patterns for program in Path("/").glob(f"{pattern.lstrip('/')}/bin/{first}")]
    yield from sorted(kept, key=lambda path: ("stable" in str(path), release(path.parts[-3])), reverse=True)


def _is_shim(program: Path) -> bool:
    real = program.resolve()
    rustup = program.with_name("rustup")
    return (
        program.parent.name == "shims"
        or real.name in _SHIM_PROGRAMS
        or "corepack" in real.parts
        or (rustup.exists() and rustup.samefile(program))
    )


def _is_wrapper(name: str, program: Path) -> bool:
    """A shell script that starts the tool from somewhere else, which the sandbox would not know to share."""
    real = program.resolve()
    if _home(name, real) or "node_modules" in real.parts or real.parts[1] == "nix" or real.parent == Path("/usr/bin"):
        return False
    with suppress(OSError), real.open("rb") as file:
        return bool(re.match(rb"#![^\n]*\b(?:ba|da|z)?sh\b", file.read(100)))
    return False


def _home(name: str, real: Path) -> Path | None:
    mark = TOOLS[name].home_mark
    return next((folder for folder in real.parents[:2] if mark and (folder / mark).exists()), None)


@cache
def _behind(name: str, shim: Path, path: str) -> Path:
    """The program that a shim starts outside any repository, or the shim if it does not say."""
    question = ("--print", "sysroot") if name == "rust" else _WHERE.get(name)
    homes = process.inherited("HOME", "PYENV_ROOT", "PYENV_VERSION", "RUSTUP_HOME", "ASDF_DATA_DIR", "VOLTA_HOME")
    answer = _output([str(shim), *question], {"PATH": path, **homes}) if question else ""
    if not answer.startswith("/"):
        return shim
    found = Path(answer.splitlines()[0])
    return found / "bin/rustc" if name == "rust" else found


def _remembered(name: str, program: Path, hosts: Sequence[Toolchain], store: Cache) -> Toolchain | None:
    """Examines a program once, and again when it or its folder changes."""
    real = program.resolve()
    stamps = [(found.st_ctime_ns, found.st_size) for found in (real.stat(), real.parent.stat(), program.parent.stat())]
    key = ascii((name, str(program), stamps, [(host.version, host.programs) for host in hosts]))
    file = store.root / "examined" / hashlib.sha256(key.encode()).hexdigest()[:24]
    with suppress(OSError, ValidationError):
        if (known := Toolchain.model_validate_json(file.read_bytes())).is_whole:
            return known
    if found := examine(name, program, hosts):
        folders.write_privately(store.part("examined") / file.name, found.model_dump_json().encode())
    return found


def examine(name: str, program: Path, hosts: Sequence[Toolchain]) -> Toolchain | None:
    """The tool whose first program this is. None unless it is complete, and starts with an empty home."""
    tool, real = TOOLS[name], program.resolve()
    # A JDK or PostgreSQL has all of its programs beside the real one, and only some beside a link to it.
    beside = [program.parent, real.parent] if name not in ("java", "postgresql") else [real.parent, program.parent]
    path = os.pathsep.join(map(str, beside))
    programs = {each: found for each in (*tool.programs, *tool.also) if (found := shutil.which(each, path=path))}
    programs = {each: found for each, found in programs.items() if not _is_shim(Path(found))}
    programs[tool.programs[0]] = str(program)
    if not programs.keys() >= set(tool.programs):
        return None
    home = _home(name, real)
    homes = [] if home is None or home in _SYSTEM_PREFIXES else [home]
    variables = {tool.home_variable: str(home)} if tool.home_variable and homes else {}
    env = {key: value for host in hosts for key, value in host.variables.items()} | variables
    first = [str(Path(each).parent) for host in hosts for each in host.programs.values()]
    env["PATH"] = os.pathsep.join([*first, *os.get_exec_path()])
    version, variants = _packaged_version(name, real), list[str]()
    if name == "python":
        answer = _output([str(program), "-I", "-S", "-c", _ASK_PYTHON], env).splitlines()
        if len(answer) < 3:
            return None
        version, prefix, variants = answer[0], Path(answer[1]), ["headers"] * (answer[2] == "True")
        homes = [prefix / "lib", prefix / "include"]
        programs |= dict.fromkeys(("python", f"python3.{release(version)[1]}"), str(program))
        if prefix.parent.name == "versions" and (prefix.parent.parent / "shims").is_dir():
            # Other shims on PATH, such as pytest's, then belong to this version.
            variables["PYENV_VERSION"] = prefix.name
    elif not version:
        said = _output([str(program), *tool.ask], env)
        version = number[1] if (number := _VERSION.search(said)) else ""
        version = version.removeprefix("1.") if name == "java" else version
        variants = ["nightly"] * ("-nightly" in said)
    if not version or (name == "libpq" and not _has_libpq(program, env)):
        return None
    readable = tuple(dict.fromkeys([*(str(home) for home in homes if home.exists()), *programs.values()]))
    return Toolchain(
        tool=name, version=version, programs=programs, variables=variables, readable=readable, variants=tuple(variants)
    )


def _packaged_version(name: str, real: Path) -> str:
    """npm's version, which is slow to ask for."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        if name == "npm" and real.name == "npm-cli.js":
            return str(json.loads((real.parent.parent / "package.json").read_bytes())["version"])
    return ""


def _has_libpq(pg_config: Path, env: dict[str, str]) -> bool:
    """Debian has a pg_config even without the library's headers."""
    return Path(_output([str(pg_config), "--includedir"], env), "libpq-fe.h").is_file()


def _output(argv: Sequence[str], env: dict[str, str]) -> str:
    with tempfile.TemporaryDirectory() as home, suppress(OSError):
        done = process.run(argv, env={"HOME": home, **_NO_DOWNLOADS, **env}, cwd=Path(home), timeout=_SECONDS)
        return done.output if done.ok else ""
    return ""
