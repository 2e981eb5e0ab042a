"""Finds the programs that were installed with Touchstone."""

import os
import shutil
import sysconfig
from functools import cache
from pathlib import Path


@cache
def own_program(name: str) -> Path | None:
    """PATH is not searched, as it may lead into the repository."""
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    found = shutil.which(name, path=os.pathsep.join(sysconfig.get_path("scripts", scheme) for scheme in schemes))
    return Path(found) if found else None
