"""Types of arguments that several `eval` commands take."""

import math
from argparse import ArgumentTypeError
from pathlib import Path


def existing_folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise ArgumentTypeError(f"there is no folder {text!r}")
    return Path(text)


def existing_file(text: str) -> Path:
    if not Path(text).exists() or Path(text).is_dir():
        raise ArgumentTypeError(f"there is no file {text!r}")
    return Path(text)


def dollars(text: str) -> float:
    try:
        amount = float(text)
    except ValueError:
        amount = 0
    if not 0 < amount < math.inf:
        raise ArgumentTypeError("give an amount above 0, like 25 or 2.50")
    return amount
