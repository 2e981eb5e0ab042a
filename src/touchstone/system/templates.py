"""Renders the text templates."""

from functools import cache
from typing import TYPE_CHECKING

from touchstone.core import inert
from touchstone.core.lazy import LazyModule
from touchstone.system.resources import resource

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
        optimized=False,  # Most are rendered once, so compiling is what takes the time.
    )
    environment.filters.update(
        prose=inert.prose, code_span=inert.code_span, code_block=inert.code_block, shorten=inert.shorten
    )
    return environment
