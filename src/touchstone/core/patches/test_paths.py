"""Tells tests, and the files that support them, from the code under test. Only names are read."""

import re

_FOLDER = re.compile(
    r"(?i:tests?|specs?|e2e|testdata|__(?:tests|mocks|snapshots|fixtures)__|.+[._-]tests|tests?[_-](?:data|utils))"
    r"|.+\.\w*Tests?"
)
_FILE = re.compile(
    r"test[_-].+\.(?:py|rb|[cm]?[jt]sx?|sh|c|cc|cpp|lua)|(?:tests?|conftest)\.(?:py|rs|sh|[cm]?[jt]s)"
    r"|.+[._-](?:tests?|spec|test-d)\.(?:py|go|rs|rb|exs|dart|sh|c|cc|cpp|lua|[cm]?[jt]sx?)(?:\.snap)?"
    r"|.+Tests?\.(?:cs|fs|vb|java|kt|php|swift)"
)
_SUPPORT = re.compile(
    r".+\.(?:snap|snapshot|ambr|golden)|.+\.(?:approved|verified|expected)\.\w+|(?:site|user)customize\.py"
    r"|(?i:(?:jest|vitest|mocha|tests?)[._-]?(?:setup|hooks)|setup[._-]?(?:jest|vitest|tests?))[\w.-]*\.[cm]?[jt]sx?"
)
_RUNNER_SETTINGS = re.compile(
    r"\.?pytest\.(?:ini|toml)|tox\.ini|noxfile\.py|conftest\.py|(?:jest|vitest|ava)[\w.-]*\.(?:config|workspace)\.\w+"
    r"|\.mocharc\.\w+|mocha\.opts|.+\.runsettings|run[_-]?tests?\.(?:py|sh|[cm]?js)"
)
_SHARED_SETTINGS = re.compile(
    r"pyproject\.toml|setup\.cfg|package\.json|Cargo\.toml|vite\.config\.\w+|Makefile|[jJ]ustfile|.+\.csproj"
)
_DATA_FOLDER = re.compile(r"(?i:fixtures?|snapshots?|goldens?|expected|baselines?|cassettes|test[_-]?cases)")


def is_test_path(path: str) -> bool:
    *folders, name = path.split("/")
    return bool(_FILE.fullmatch(name) or _SUPPORT.fullmatch(name)) or any(map(_FOLDER.fullmatch, folders))


def is_named_as_test(path: str) -> bool:
    """Whether a runner would take the file itself for a test."""
    name = path.rpartition("/")[2]
    return bool(_FILE.fullmatch(name)) and name != "conftest.py" and not name.endswith(".snap")


def configures_tests(path: str) -> bool:
    """Whether it does nothing but set up a test runner."""
    return bool(_RUNNER_SETTINGS.fullmatch(path.rpartition("/")[2]))


def may_configure_tests(path: str) -> bool:
    return configures_tests(path) or bool(_SHARED_SETTINGS.fullmatch(path.rpartition("/")[2]))


def is_in_data_folder(path: str) -> bool:
    """Whether its folder has a name that tests' data often has, and a program's own data sometimes."""
    return any(map(_DATA_FOLDER.fullmatch, path.split("/")[:-1]))


def specification_folder(path: str) -> str | None:
    """The `spec` folder that alone makes this a test's path. A program may have one of its own."""
    found = re.match(r"(?i)(.*/|)specs?/", path)
    return found[0] if found and not is_test_path(path.replace(found[0], found[1], 1)) else None
