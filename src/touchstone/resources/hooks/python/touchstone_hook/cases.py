"""Names tests and describes their failures, in the same way for each runner."""

from __future__ import annotations

import os
import re
import time
from os.path import join, normpath
from traceback import walk_tb
from typing import Any

from . import FOLDER

MOST_CHARACTERS = 4_000
_START = os.getcwd()
with open(join(FOLDER, "..", "root"), encoding="utf-8") as _file:
    _ROOT = _file.read()
_CHANGING = [
    (re.compile(pattern), stand_in)
    for pattern, stand_in in (
        (re.escape(_ROOT) + "/?", ""),
        (re.escape(os.environ.get("TMPDIR", "/tmp")) + r"/[\w.-]+", "TMP"),
        (re.escape(normpath(join(FOLDER, "../../.."))), ""),
        (r"\b0x[0-9a-f]{9,12}\b|(?<= at )0x[0-9a-f]+|(?<= id=')\d{9,}", "ADDRESS"),
        (r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}", "UUID"),
        (time.strftime("%Y-%m-%d") + r"[T ]\d\d:\d\d:\d\d(\.\d+)?", "NOW"),
    )
]


def stable(name: str) -> str:
    """The name without what differs between runs and between copies."""
    for pattern, stand_in in _CHANGING:
        name = pattern.sub(stand_in, name)
    return name


def failure(error: BaseException, output: str, cause: str = "") -> dict[str, Any]:
    files = [frame.f_code.co_filename for frame, _ in walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        files.append(error.filename)
    try:
        message = str(error)
    except Exception:
        message = ""
    return {
        "outcome": "failed",
        "cause": cause or ("assertion" if isinstance(error, AssertionError) else "error"),
        "error": f"{type(error).__name__}: {message}"[:MOST_CHARACTERS] if message else type(error).__name__,
        # The test's mocks of the file system may still be in place, so this reads nothing from it.
        "stack": [normpath(join(_START, file)) for file in dict.fromkeys(reversed(files)) if not file.startswith("<")],
        "output": output[-MOST_CHARACTERS:],
    }
