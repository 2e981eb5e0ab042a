"""What the hub's Compose service and its pod have in common."""

from touchstone.core import hub
from touchstone.fleet.project.loader import Project

PROGRAM = ["/usr/local/bin/touchstone", "hub"]
# Debian's `nobody`, who owns the hub's folder in the image.
USER = 65534
MEMORY_MIB = 512


def arguments(project: Project) -> list[str]:
    """The arguments hold the limits and the members, so that changing either restarts only the hub."""
    outline = project.outline
    limits = {name: value for name, value in outline.limits.model_dump().items() if value is not None}
    return [
        *("--host=0.0.0.0", f"--state={hub.STATE}", f"--name={outline.name}", f"--timezone={outline.timezone}"),
        *(f"--{name.replace('_', '-')}={_plain(value)}" for name, value in limits.items()),
        *("--members", *outline.slugs),
    ]


def _plain(number: float) -> str:
    return f"{number:f}".rstrip("0").rstrip(".")
