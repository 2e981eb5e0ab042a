"""Renders the text templates."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.core import inert
from touchstone.core.lazy import LazyModule
from touchstone.system.resources import resource
from touchstone.system.rest import cache_folder

if TYPE_CHECKING:
    import jinja2
else:
    jinja2 = LazyModule("jinja2")


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> "jinja2.Environment":
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(resource("templates")),
        autoescape=jinja2.select_autoescape(["html.j2"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        bytecode_cache=_compiled(),
    )
    environment.filters.update(
        prose=inert.prose, code_span=inert.code_span, code_block=inert.code_block, shorten=inert.shorten
    )
    return environment


def _compiled() -> "jinja2.BytecodeCache | None":
    """Compiling takes far longer than rendering. Jinja notices a changed template, but not a changed option."""
    folder = Path(cache_folder(), "templates")
    with suppress(OSError):
        if folder.is_absolute():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if os.access(folder, os.W_OK) and folder.stat().st_uid == os.getuid():
                return jinja2.FileSystemBytecodeCache(str(folder), f"{Path(__file__).stat().st_mtime_ns}-%s")
    return None
