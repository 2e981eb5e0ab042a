"""Gives each target an id that later detections keep."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping

from touchstone.stacks.folders import ROOT, basename


def assign_ids(names: Mapping[str, str], bound: Mapping[str, str]) -> dict[str, str]:
    """Ids by folder, from the packages' names by folder. `bound` holds the folders that already have one."""
    wanted = {
        folder: _slug(name) or ("root" if folder == ROOT else _slug(basename(folder)))
        for folder, name in names.items()
        if folder not in bound
    }
    if ROOT in wanted and [*wanted.values(), *bound.values()].count(wanted[ROOT]) > 1:
        wanted[ROOT] = "root"  # A workspace is often named after its main package, which has the better claim.
    claims = Counter([*wanted.values(), *bound.values()])
    ids = {folder: bound[folder] for folder in names if folder in bound}
    return ids | {folder: name if name and claims[name] == 1 else _from_path(folder) for folder, name in wanted.items()}


def _slug(text: str) -> str:
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))
    return re.sub("[^a-z0-9]+", "-", unaccented.lower()).strip("-")


def _from_path(folder: str) -> str:
    return f"{_slug(folder) or 'target'}-{hashlib.sha256(folder.encode()).hexdigest()[:8]}"
