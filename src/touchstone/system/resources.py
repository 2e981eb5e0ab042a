"""Files that ship with the package."""

from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent


@cache
def resource(name: str) -> Path:
    """The path of a shipped file. `images` and `templates` are in the wheel, but at the top of a source checkout."""
    packaged = PACKAGE / "resources" / name
    return packaged if packaged.exists() else PACKAGE.parent.parent / name
