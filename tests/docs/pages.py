"""The manual's pages, as text."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    """Each fenced block's language and text, in order."""
    return _FENCED.findall((ROOT / page).read_text())


def scripts(page):
    return [text for language, text in blocks(page) if language == "sh"]


def prose(page):
    return _FENCED.sub("", (ROOT / page).read_text())
