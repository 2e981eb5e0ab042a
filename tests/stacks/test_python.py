import pytest

UNITTEST = "import unittest\n\nclass Case(unittest.TestCase):\n    def test_it(self): ...\n"


def project(name, *dependencies, more=""):
    return f'[project]\nname = "{name}"\ndependencies = {list(dependencies)}\n{more}'


@pytest.mark.parametrize(
    "requirements",
    [
        "FastAPI[all]==0.115.4\nUvicorn[standard]\n",
        "\ufeff# web\r\n  FastAPI [ all, standard ] == 0.115.4  # pinned\r\n",
        'fastapi==0.115.4 ; python_version >= "3.9" \\\n    --hash=sha256:00\n--no-index\n',
        "-r config/base.pip\n-r requirements.txt\n",
        "FASTAPI\n-c config/base.pip\n",
    ],
)
def test_a_requirements_file_alone_gives_python_and_its_framework(scan, requirements):
    found = scan({"requirements.txt": requirements, "config/base.pip": "fastapi==0.115.4\n"})
    assert found["."].profiles == ("generic", "python", "fastapi")
    assert found["."].package_managers == ("pip",)
    assert found.verdict("fastapi") == ("confirmed", "0.115.4")
    assert not found.warnings


def test_a_constraint_is_not_a_dependency(scan):
    found = scan({"requirements/base.txt": "flask\n-c ../limits.txt\n", "limits.txt": "django==5.1\n"})
    assert found["."].profiles == ("generic", "python")


def test_a_line_that_is_no_requirement_is_named_and_the_rest_are_read(scan):
    found = scan({"requirements.txt": "flask\npip install requests\nDjango==5.1\n"})
    assert [(each.path, each.line) for each in found.detection.warnings] == [("requirements.txt", 2)]
    assert "django" in found["."].profiles


def test_a_python_dependency_named_like_a_javascript_package_makes_no_edge(scan):
    found = scan(
        {
            "package.json": {"workspaces": ["packages/*"]},
            "packages/redis/package.json": {"name": "redis"},
            "packages/web/package.json": {"name": "web", "dependencies": {"api": "*"}},
            "packages/api/pyproject.toml": project("api", "redis"),
        }
    )
    assert len(found.targets) == 4
    assert found.edges == set()


def test_a_uv_workspace_shares_its_manager_lockfile_and_test_tools(scan):
    found = scan(
        {
            "pyproject.toml": '[dependency-groups]\ndev = ["pytest"]\n'
            '[tool.uv.workspace]\nmembers = ["libs/*"]\nexclude = ["libs/old"]\n',
            "uv.lock": '[[package]]\nname = "fastapi"\nversion = "0.115.4"\n',
            "libs/core/pyproject.toml": project("Depot_Core"),
            "libs/api/pyproject.toml": project("api", "depot-core", "fastapi"),
            "libs/api/tests/test_api.py": "",
            "libs/old/pyproject.toml": project("old"),
            "apart/pyproject.toml": project("apart", "depot-core"),
        }
    )
    assert found.edges == {("libs/api", "libs/core")}
    assert found.verdict("fastapi", "libs/api") == ("confirmed", "0.115.4")
    assert (found.gates("libs/api"), found.gates("libs/core")) == (["uv run pytest"], [])
    assert found.excluded == {"libs/old": "its workspace excludes it"}


def test_dependencies_that_a_hatch_hook_fills_in_are_read(scan):
    hook = '[tool.hatch.metadata.hooks.versions]\ndependencies = ["core=={{ version }}", "fastapi>=0.110"]\n'
    found = scan(
        {
            "pyproject.toml": '[tool.uv.workspace]\nmembers = ["*"]\n',
            "core/pyproject.toml": project("core"),
            "api/pyproject.toml": f'[project]\nname = "api"\n{hook}',
        }
    )
    assert found.edges == {("api", "core")}
    assert "fastapi" in found["api"].profiles


@pytest.mark.parametrize(
    ("name", "content", "manager"),
    [
        ("pyproject.toml", '[tool.poetry.dependencies]\ncore = { path = "../core" }\n', "poetry"),
        ("pyproject.toml", project("api", "core", more='[tool.uv.sources]\ncore = { path = "../core" }'), "uv"),
        ("pyproject.toml", project("api", "core @ file:///${PROJECT_ROOT}/../core", more="[tool.pdm.scripts]"), "pdm"),
        ("requirements.txt", "-e ../core[fast]\n", "pip"),
    ],
)
def test_a_dependency_by_path_is_an_edge(scan, name, content, manager):
    found = scan({f"api/{name}": content, "api/main.py": "", "core/pyproject.toml": project("core")})
    assert found.edges == {("api", "core")}
    assert found["api"].package_managers == (manager,)


def test_projects_that_a_pdm_root_installs_are_its_members(scan):
    editable = [f"-e {name} @ file:///${{PROJECT_ROOT}}/packages/{name}" for name in ("api", "core")]
    found = scan(
        {
            "pyproject.toml": f"[dependency-groups]\ndev = {editable}\n",
            "pdm.lock": "",
            "packages/core/pyproject.toml": project("core"),
            "packages/api/pyproject.toml": project("api", "core"),
        }
    )
    assert ("packages/api", "packages/core") in found.edges
    assert found["packages/api"].package_managers == ("pdm",)


@pytest.mark.parametrize(
    ("files", "gates"),
    [
        ({"requirements.txt": "pytest==8.0"}, []),
        ({"requirements.txt": "pytest==8.0", "tests/test_a.py": UNITTEST}, ["python -m pytest"]),
        ({"poetry.lock": "", "a_test.py": "def test_a(): ..."}, ["poetry run pytest"]),
        ({"pdm.lock": "", "pytest.ini": "[pytest]", "test_a.py": ""}, ["pdm run pytest"]),
        ({"tests/test_a.py": UNITTEST}, ["python -m unittest discover -s tests"]),
        ({"tests/test_a.py": UNITTEST, "tests/__init__.py": ""}, ["python -m unittest discover"]),
        ({"tests/fixtures/test_a.py": UNITTEST}, []),
        (
            {"requirements.txt": "Django==5.1", "manage.py": "", "shop/tests.py": ""},
            ["python manage.py test --noinput", "python manage.py check"],
        ),
        (
            {"requirements.txt": "Django==5.1\npytest-django==4.9", "manage.py": "", "shop/tests.py": ""},
            ["python -m pytest", "python manage.py check"],
        ),
    ],
)
def test_the_test_runner_is_chosen_by_evidence(scan, files, gates):
    assert scan({"pyproject.toml": project("shop"), **files}).gates() == gates


def test_a_nested_manage_py_runs_in_its_own_folder(scan):
    found = scan({"requirements.txt": "Django==5.1", "site/manage.py": "", "site/shop/tests.py": ""})
    assert [gate.cwd for gate in found["."].validation[1:]] == ["site", "site"]


def test_a_setup_py_is_read_and_never_run(scan, tmp_path):
    ran = tmp_path / "ran"
    script = f"from setuptools import setup\nopen({str(ran)!r}, 'w')\nNEEDS = ['Django>=4.2']\n"
    found = scan({"setup.py": script + "setup(name='Shop', install_requires=NEEDS)\n"})
    assert (found["."].id, found["."].profiles) == ("shop", ("generic", "python", "django"))
    assert not ran.exists()


def test_a_module_called_setup_is_not_a_project(scan):
    found = scan({"pyproject.toml": project("a"), "a/__init__.py": "", "a/setup.py": "import setuptools"})
    assert list(found.targets) == ["."]


def test_requirements_for_tools_do_not_make_a_python_project(scan):
    found = scan(
        {"go.mod": "module a", "requirements.txt": "codespell", "docs/requirements.txt": "", "docs/conf.py": ""}
    )
    assert found["."].profiles == ("generic", "go")
    assert list(found.excluded) == ["docs"]


PYTEST = "def test_it(): ...\n"
CI = "jobs:\n  test:\n    services: {db: {image: 'postgres:16'}, cache: {image: redis}}\n    steps: [{run: pytest}]\n"


@pytest.mark.parametrize(
    ("files", "gates"),
    [
        ({"tests.py": PYTEST}, ["python -m pytest tests.py"]),
        (
            {"test_a.py": "", "pytest.ini": "[pytest]\nmarkers =\n  network: slow\n"},
            ["python -m pytest -m not network"],
        ),
        ({"test_a.py": "", "pytest.ini": "[pytest]\naddopts = -m a\nmarkers = network\n"}, ["python -m pytest"]),
        ({"test_a.py": "", "Makefile": "test:\n\tpytest -m 'not live'\n"}, ["python -m pytest -m not live"]),
        ({"tests/test_a.py": PYTEST, "extra/test_b.py": PYTEST}, ["python -m pytest tests"]),
        ({"tests/test_a.py": PYTEST, "extra/test_b.py": "", "Makefile": "test:\n\tpytest\n"}, ["python -m pytest"]),
        ({"test.py": UNITTEST}, ["python -m unittest discover"]),
        ({"tests/test_a.py": PYTEST, "examples/test_b.py": PYTEST}, ["python -m pytest tests"]),
        ({"tests/unit/test_a.py": PYTEST, "tests/integration/test_b.py": PYTEST}, ["python -m pytest tests/unit"]),
        ({"tests/test_a.py": UNITTEST, "tox.ini": "[testenv]\ncommands = pytest tests"}, ["python -m pytest"]),
        (
            {
                "a/test_a.py": PYTEST,
                "b/test_b.py": PYTEST,
                "tox.ini": "[testenv]\ncommands = pytest --cov b {posargs:a}",
            },
            ["python -m pytest a"],
        ),
        ({"requirements.txt": "django", "runtests.py": "", "tests/test_a.py": ""}, ["python runtests.py"]),
        (
            {"tests/test_a.py": "", "tox.ini": "[testenv]\ncommands = python -m django test --settings=tests.conf"},
            ["python -m django test --settings=tests.conf"],
        ),
    ],
)
def test_the_test_command_collects_what_the_project_runs(scan, files, gates):
    found = scan({"pyproject.toml": project("shop"), **files})
    assert (found.gates(), found.warnings) == (gates, [])


@pytest.mark.parametrize(
    ("listed", "settings", "gates"),
    [
        ("mypy flake8 pyright", {}, []),
        ("", {"mypy.ini": "[mypy]", ".flake8": "[flake8]"}, []),
        ("mypy flake8", {"setup.cfg": "[mypy]\n[flake8]"}, ["python -m flake8 shop tool.py", "python -m mypy shop"]),
        ("mypy", {"mypy.ini": "[mypy]\nfiles = shop"}, ["python -m mypy"]),
        ("", {"mypy.ini": "[mypy]", "tox.ini": "[testenv:t]\ndeps = mypy\ncommands = mypy ."}, ["python -m mypy ."]),
        ("pyright", {"pyrightconfig.json": "{}"}, []),
        ("pyright[nodejs]", {"pyrightconfig.json": "{}"}, ["python -m pyright"]),
    ],
)
def test_a_checker_is_a_gate_where_it_is_set_up_listed_and_works_offline(scan, listed, settings, gates):
    files = {"pyproject.toml": project("shop", *listed.split()), "shop/__init__.py": "", "tool.py": ""}
    assert scan(files | settings).gates() == gates


def test_tests_get_a_service_that_ci_starts_and_the_project_has_a_client_for(scan):
    files = {"pyproject.toml": project("shop", "psycopg[binary]"), "test_a.py": PYTEST}
    assert scan(files)["."].validation[1].services == ()
    assert scan({".github/workflows/ci.yml": CI})["."].validation[1].services == ("postgresql",)
