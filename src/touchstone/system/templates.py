"""Renders the text templates."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from touchstone.core import sanitize
from touchstone.core.lazy import LazyModule
from touchstone.system.resources import resource

if TYPE_CHECKING:
    import jinja2
else:
    jinja2 = LazyModule("jinja2")


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def keep_compiled(folder: Path) -> None:
    """Caches compiled templates in `folder`, as compiling is slow. It holds code, so only the runner may write it."""
    folder.mkdir(mode=0o700, exist_ok=True)
    # Jinja notices a changed template, but not a changed option.
    _environment().bytecode_cache = jinja2.FileSystemBytecodeCache(
        str(folder), f"{Path(__file__).stat().st_mtime_ns}-%s"
    )


def stop_keeping_compiled() -> None:
    """Call it before that folder is removed."""
    _environment().bytecode_cache = None


@cache
def _environment() -> "jinja2.Environment":
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(resource("templates")),
        autoescape=jinja2.select_autoescape(["html.j2"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        prose=sanitize.prose, code_span=sanitize.code_span, code_block=sanitize.code_block, shorten=sanitize.shorten
    )
    return environment
