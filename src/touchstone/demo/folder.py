"""Recognises the demo's folder, whose members run on this machine and not in containers."""

from pathlib import Path

from touchstone.config.locate import CONFIG_NAME
from touchstone.demo.examples import EXAMPLES

HUB_STATE = "state/hub"


def demo_configurations(folder: Path) -> list[Path]:
    """Each member's configuration; none if the demo did not make this folder."""
    names = [name for name in EXAMPLES if (folder / "origins" / f"{name}.git").is_dir()]
    files = [folder / name / CONFIG_NAME for name in names] if (folder / "fixer.py").is_file() else []
    return [file for file in files if file.is_file()]
