"""Folders whose names say that they hold none of the repository's own projects."""

from touchstone.stacks.folders import ROOT

VENDORED = "vendored or installed code"
_FOLDER_KINDS = {
    VENDORED: "node_modules bower_components site-packages venv vendor vendored third_party third-party thirdparty",
    "a test fixture": "fixture fixtures test-fixtures test_fixtures testdata test-data test_data testassets mocks",
    "an example": "example examples sample samples demos playground playgrounds",
    "a template": "template templates boilerplate",
    "a fuzzer or benchmark": "fuzz bench benches benchmark benchmarks",
}
_KIND_OF = {name: kind for kind, names in _FOLDER_KINDS.items() for name in names.split()}
TEST_FOLDERS = ("test", "tests", "__tests__", "spec")


def aside(folder: str, *, tests_are_projects: bool = False) -> str | None:
    """Why a folder's place says that it is not one of the repository's own projects."""
    names = [] if folder == ROOT else folder.split("/")
    if kind := next(filter(None, map(kind_of, names)), None):
        return kind
    in_tests = not tests_are_projects and any(name.lower() in TEST_FOLDERS for name in names[:-1])
    return "a test fixture" if in_tests else None


def kind_of(name: str) -> str | None:
    if name.startswith("."):
        return "in a hidden folder"
    return "a template" if "{{" in name else _KIND_OF.get(name.lower().strip("_"))
