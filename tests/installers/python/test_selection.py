"""What is chosen for a project's gates, from its files alone."""

import pytest

from tests.support.git import make_checkout
from touchstone.installers.python.project import read_project
from touchstone.installers.python.requirements import Indexes, Lines, parse
from touchstone.installers.python.selection import Selector
from touchstone.installers.python.tables import need_of
from touchstone.stacks.ecosystems.python_tasks import read_tasks
from touchstone.stacks.scan import Scan
from touchstone.stacks.tree import CheckoutTree

PROJECT = '[project]\nname = "app"\n'
EXTRAS = f'{PROJECT}optional-dependencies = {{fast = ["a"], slow = ["z"]}}\n'
TOX = """
[tox]
envlist = py{310-312}-django{42,52,main}, py311-django52-gpu, docs
[base]
deps = b
newest =
    y
    z
[testenv]
extras = fast
deps =
    {[base]deps}
    django42: z
    django52,other: c  # newest
    djangomain: {[base]newest}
    gpu: z
    !py311: z
    -r{toxinidir}/more/list.txt
[testenv:docs]
deps = z
"""
WORKFLOW = """
jobs:
  docs:
    steps: [{run: pip install z}]
  test:
    steps:
      - run: |
          pip install --timeout 5 -e ".[fast]" b django==${{ matrix.django }} | tee z
          pip install -i https://example.invalid z
      - {run: pip install z, if: matrix.old}
      - run: pytest
"""


@pytest.fixture
def chosen(tmp_path):
    def choose(files, *programs):
        make_checkout(tmp_path / "app", {"pyproject.toml": PROJECT, **files})
        scan = Scan(CheckoutTree(tmp_path / "app"), (), ())
        selector = Selector(read_project(scan, "."), Lines(scan, Indexes()), read_tasks(scan, ".", "3.11"), False)
        selection = selector.select(programs)
        return " ".join(sorted(set(map(str, [*selection.required, *selection.optional]))))

    return choose


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (
            {"pyproject.toml": f'{PROJECT}optional-dependencies = {{Testing = ["app[x]"], x = ["a"], docs = ["z"]}}'},
            "a",
        ),
        (
            {"pyproject.toml": '[dependency-groups]\ndev = [{include-group = "x"}, "twine"]\nx = ["a", "Sphinx"]\n'},
            "a",
        ),
        ({"pyproject.toml": '[dependency-groups]\ntests = ["sphinx"]\ntests-random = ["z"]\n'}, "sphinx"),
        ({"pyproject.toml": '[tool.pdm.dev-dependencies]\nqa = ["a"]\ndoc = ["z"]\n'}, "a"),
        (
            {"pyproject.toml": '[tool.poetry.group]\nx.dependencies.a = "*"\ny = {optional=true, dependencies.z="*"}'},
            "a",
        ),
        ({"pyproject.toml": f'{EXTRAS}[tool.hatch.envs.test]\nfeatures = ["fast"]\ndependencies = ["b"]'}, "a b"),
        ({"pyproject.toml": f'{EXTRAS}[tool.tox.env_run_base]\nextras = ["fast"]\ndeps = ["b"]'}, "a b"),
        (
            {"pyproject.toml": '[dependency-groups]\nx = ["a"]', "tox.toml": 'env_run_base.dependency_groups = ["x"]'},
            "a",
        ),
        ({"pyproject.toml": EXTRAS, "tox.ini": TOX, "more/list.txt": "d"}, "a b c d"),
        ({"pyproject.toml": EXTRAS, ".github/workflows/ci.yml": WORKFLOW}, "a b"),
        ({"pyproject.toml": EXTRAS, "noxfile.py": "def tests(session):\n  session.install('.[fast]', 'b')"}, "a b"),
        ({"pyproject.toml": EXTRAS, "tests/test_it.py": "import a\nimport unlisted\n"}, "a"),
        ({"tests/requirements.txt": "a", "requirements/test.in": "z", "requirements/test.txt": "b"}, "a b"),
        ({"requirements-docs.txt": "z", "requirements/tests-min.txt": "z", "dev-requirements.txt": "a"}, "a"),
        ({"setup.py": "setup(tests_require=['a'])", "setup.cfg": "[options]\ntests_require =\n  b\n"}, "a b"),
    ],
)
def test_test_dependencies_are_found_where_projects_keep_them(chosen, files, names):
    assert chosen(files) == names


def test_the_runner_and_the_plugins_that_its_settings_need_are_added(chosen):
    assert chosen({"pytest.ini": "[pytest]\naddopts = --cov=app\n"}, "pytest") == "pytest pytest-cov"


def test_a_checker_comes_with_its_own_list_and_only_for_a_gate(chosen):
    files = {"requirements/typing.txt": "mypy==1\ntypes-a\n", "requirements/lint.txt": "flake8\nflake8-a\n"}
    assert chosen(files, "mypy") == "mypy==1 types-a"


@pytest.mark.parametrize(
    ("written", "versions"),
    [
        ("^1.2.3", ">=1.2.3,<2"),
        ("^0.2.3", ">=0.2.3,<0.3"),
        ("^0.0", ">=0.0,<0.1"),
        ("~1.2.3", ">=1.2.3,<1.3"),
        ("~1", ">=1,<2"),
        ("1.2.*", "==1.2.*"),
        (">= 1.2 < 1.5", ">=1.2,<1.5"),
        ("^2.0b1 || 3", ">=2.0b1,<3||==3"),
        ("*", ""),
    ],
)
def test_poetry_s_ranges_become_standard_ones(written, versions):
    assert need_of("a", {"version": written}, "pyproject.toml", {}).versions == versions


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        ("-e '../my lib[a,b]'", ("", "my lib", "", ("a", "b"))),
        ("Core[a] @ file:///${PROJECT_ROOT}/core", ("core", "api/core", "", ("a",))),
        ("core @ {root:uri}/../core", ("core", "core", "", ())),
        ("core-1-py3-none-any.whl", ("", "api/core-1-py3-none-any.whl", "", ())),
        ("git+ssh://git@host/a.git@v1#egg=A_b", ("a-b", "", "git+ssh://git@host/a.git@v1#egg=A_b", ())),
        ("a @ https://host/a.zip ; os_name == 'nt'", ("a", "", "https://host/a.zip", ())),
    ],
)
def test_paths_and_addresses_are_told_apart(line, parts):
    need = parse(line, "api/requirements.txt", "api")
    assert (need.name, need.path, need.url, need.extras) == parts
