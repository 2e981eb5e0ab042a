"""The part of Touchstone's source that installs toolchains in an image.

It is copied apart from the rest, so that a change to any other module does not rebuild the toolchains' layers.
"""

import ast
from collections.abc import Iterator, Mapping

_START = "touchstone/toolchains/in_image.py"
# The installer loads these by name.
_SOURCES = "touchstone/toolchains/sources/"
# The real file changes with every release.
_PACKAGE = {"touchstone/__init__.py": b'__version__ = "image"\n'}


def installer_files(context: Mapping[str, bytes]) -> dict[str, bytes]:
    """The installer's module and all that it imports, by their paths in a build context."""
    files = dict(_PACKAGE)
    waiting = [_START, *(path for path in context if path.startswith(_SOURCES))]
    while waiting:
        if (path := waiting.pop()) in context and path not in files:
            files[path] = context[path]
            waiting += [f"{path.rpartition('/')[0]}/__init__.py", *_imported_paths(context[path])]
    return {f"installer/{path}": content for path, content in files.items()}


def _imported_paths(source: bytes) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module:
            package = node.module.replace(".", "/")
            for module in (package, *(f"{package}/{each.name}" for each in node.names)):
                yield from (f"{module}.py", f"{module}/__init__.py")
