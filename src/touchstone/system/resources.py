"""Files that ship with the package."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent


def resource(name: str) -> Path:
    """`images` and `templates` are in the wheel, but at the top of a source checkout."""
    packaged = PACKAGE / "resources" / name
    return packaged if packaged.exists() else PACKAGE.parent.parent / name
