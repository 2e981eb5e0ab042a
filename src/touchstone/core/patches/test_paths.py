"""Tells tests, and the files that support them, from the code under test. Only names are read."""

import re

_FOLDER = re.compile(
    r"(?i:tests?|specs?|e2e|testdata|__(?:tests|mocks|snapshots|fixtures)__|.+[._-]tests|tests?[_-](?:data|utils))"
    r"|.+\.\w*Tests?"
)
_FILE = re.compile(
    r"test[_-].+\.(?:py|rb|[cm]?[jt]sx?|sh|c|cc|cpp|lua)|(?:tests?|conftest)\.(?:py|rs|sh|[cm]?[jt]s)"
    r"|.+[._-](?:tests?|spec)\.(?:py|go|rs|rb|exs|dart|sh|c|cc|cpp|lua|[cm]?[jt]sx?)(?:\.snap)?"
    r"|.+Tests?\.(?:cs|fs|vb|java|kt|php|swift)"
)


def is_test_path(path: str) -> bool:
    *folders, name = path.split("/")
    return bool(_FILE.fullmatch(name)) or any(_FOLDER.fullmatch(folder) for folder in folders)


def is_named_as_test(path: str) -> bool:
    """Whether a runner would take the file itself for a test."""
    name = path.rpartition("/")[2]
    return bool(_FILE.fullmatch(name)) and name != "conftest.py" and not name.endswith(".snap")
