"""A program of its own, which calls a build backend: `backend.py ACTION SOURCE OUT [BACKEND PATH...]`.

It runs in the sandbox on the project's Python, which may be as old as 3.8. Its results are files in OUT.
"""

from __future__ import annotations

import functools
import hashlib
import importlib
import json
import os
import shutil
import sys
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any


def unpack(source: Path, out: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, out, symlinks=True, ignore=shutil.ignore_patterns("node_modules"))
    else:
        shutil.unpack_archive(str(source), str(out), "zip" if zipfile.is_zipfile(source) else "tar")


def load(name: str, paths: list[str]) -> Any:
    # A patch may have named another backend since the install.
    with suppress(ImportError, FileNotFoundError):
        system = importlib.import_module("tomllib").loads(Path("pyproject.toml").read_text("utf-8-sig"))
        declared = system.get("build-system", {}).get("build-backend", name)
        name = name if declared == "poetry.masonry.api" else declared
    sys.path[:0] = [str(Path(path).resolve()) for path in paths]
    module, _, attributes = name.partition(":")
    return functools.reduce(getattr, filter(None, attributes.split(".")), importlib.import_module(module))


def requires(backend: Any, out: Path, kind: str) -> None:
    hook = getattr(backend, f"get_requires_for_build_{kind if hasattr(backend, 'build_editable') else 'wheel'}", None)
    (out / "requires.json").write_text(json.dumps(list(hook(None)) if hook else []))


def metadata(backend: Any, out: Path) -> None:
    if hasattr(backend, "prepare_metadata_for_build_wheel"):
        shutil.copy(out / backend.prepare_metadata_for_build_wheel(str(out), None) / "METADATA", out)
    else:
        wheel(backend.build_wheel, out)


def wheel(hook: Any, out: Path) -> list[str]:
    built = out / hook(str(out), None, None)
    (out / "wheel.txt").write_text(built.as_uri())
    with zipfile.ZipFile(built) as archive:
        name = next(each for each in archive.namelist() if each.partition(".dist-info/")[2] == "METADATA")
        (out / "METADATA").write_bytes(archive.read(name))
        return archive.namelist()


def files_here() -> set[str]:
    found: set[str] = set()
    for folder, folders, names in os.walk("."):
        is_environment = "pyvenv.cfg" in names and folder != "."
        folders[:] = [] if is_environment else [each for each in folders if each not in (".git", "node_modules")]
        found.update(str(Path(folder, name)) for name in names if not is_environment)
    return found


def digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest() if Path(path).is_file() else ""


def editable(name: str, paths: list[str], out: Path) -> None:
    """Records what the build read, made and packed. What the last build made goes first, so none of it is stale."""
    record = out / "record.json"
    for path, known in json.loads(record.read_text())["made"].items() if record.exists() else ():
        if known and digest(path) == known:
            Path(path).unlink()
    before, opened = files_here(), set()
    sys.addaudithook(lambda event, args: opened.add(args[0]) if event == "open" else None)
    backend = load(name, paths)
    packed = wheel(getattr(backend, "build_editable", None) or backend.build_wheel, out)
    read = [os.path.normpath(Path.cwd() / os.fsdecode(path)) for path in list(opened) if not isinstance(path, int)]
    made = {path: digest(path) for path in files_here() - before}
    record.write_text(json.dumps({"read": read, "made": made, "packed": packed}))


def main(action: str, source: str, folder: str, name: str = "", *paths: str) -> None:
    out = Path(folder)
    if action == "unpack":
        return unpack(Path(source), out)
    out.mkdir(parents=True, exist_ok=True)
    os.chdir(source)
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    if action == "editable":
        editable(name, list(paths), out)
    elif action == "wheel":
        wheel(load(name, list(paths)).build_wheel, out)
    elif action == "metadata":
        metadata(load(name, list(paths)), out)
    else:
        requires(load(name, list(paths)), out, action.partition("-")[2])
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
