import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from touchstone.config.schema import Gate, Target
from touchstone.stacks.reader import Reader
from touchstone.stacks.tree import Tree
from touchstone.toolchains.need import Need
from touchstone.toolchains.needs import needs_of, provided_programs
from touchstone.toolchains.ranges import ANY, parse


class Files(Tree):
    def __init__(self, files):
        super().__init__(files)
        self.files = {path: each if isinstance(each, str) else json.dumps(each) for path, each in files.items()}

    def read(self, path, limit=0):
        return self.files[path].encode()

    def preload(self, paths):
        pass


def needs(manager, files, path="."):
    tree, gate = Files(files), Gate(argv=["check"], preparation="locked-install")
    return needs_of(Target(path=path, package_managers=[manager], validation=[gate]), tree, Reader(tree))


def installed(found):
    return {Need(need.tool, need.pin).text for need in found.tools}


def locked(name, *tags):
    wheels = "".join(f'{{ url = "https://files.example/{name}-1.0-{tag}.whl" }},\n' for tag in tags)
    return f'[[package]]\nname = "{name}"\nsdist = {{ url = "{name}-1.0.tar.gz" }}\nwheels = [\n{wheels}]\n'


def compiled_for(*minors):
    return [f"cp3{minor}-cp3{minor}-manylinux_2_17_x86_64" for minor in minors]


def package(**keys):
    return {"package.json": keys}


REQUIRES = {"pyproject.toml": '[project]\nrequires-python = ">=3.8"\n'}
BACKPORT = '{ name = "backports-zoneinfo", marker = "python_full_version < \'3.9\'" }\n'
GRADLE_7 = {"gradle/wrapper/gradle-wrapper.properties": "distributionUrl=https\\://any.example/gradle-7.2-bin.zip\n"}
NET_8 = {"src/A/A.csproj": "<TargetFrameworks>net48;net6.0;net8.0</TargetFrameworks>"}


@pytest.mark.parametrize(
    ("manager", "files", "expected"),
    [
        ("pip", {}, "python@3.13"),
        ("pip", {".python-version": "\ufeff# ours\r\nmy-venv\r\n3.10.4\r\n3.12\r\n"}, "python@3.10.4"),
        ("pip", {".python-version": "3.7", **REQUIRES}, "python@3.13"),
        ("pip", {".tool-versions": "nodejs 20.1.0\npython 3.9.2 # old\n"}, "python@3.9.2"),
        ("pip", {"mise.toml": '[tools]\npython = [{ version = "3.14" }]'}, "python@3.14"),
        ("pip", {"setup.cfg": "[options]\npython_requires = >=3.6, <3.11\n"}, "python@3.10"),
        ("pip", {"pyproject.toml": '[project]\nrequires-python = ">3.15"'}, "python@3.15"),
        ("pip", {"requirements/base.txt": "NumPy==1.24.0\nlxml==4.0 ; python_version < '3'\n"}, "python@3.11"),
        (
            "uv",
            {**REQUIRES, "uv.lock": locked("a", *compiled_for(10, 11)) + locked("b", "py3-none-any")},
            "python@3.11",
        ),
        ("uv", {**REQUIRES, "uv.lock": locked("a", "cp39-abi3-manylinux1_x86_64", "cp39-cp39-win32")}, "python@3.13"),
        ("uv", {**REQUIRES, "uv.lock": BACKPORT + locked("backports_zoneinfo", *compiled_for(8))}, "python@3.13"),
        ("uv", {"pyproject.toml": '[tool.uv]\nrequired-version = "==0.5.1"'}, "uv@0.5.1"),
        ("poetry", {"pyproject.toml": '[tool.poetry.dependencies]\npython = "~3.9"'}, "python@3.9"),
        ("poetry", {"poetry.lock": '[metadata]\nlock-version = "2.0"'}, "poetry@2"),
        ("poetry", {"poetry.lock": 'lock-version = "2.0"', **REQUIRES}, "poetry@1"),
        ("poetry", {".tool-versions": "poetry 1.4.2"}, "poetry@1.4.2"),
        ("poetry", {"poetry.lock": '[metadata]\nlock-version = "2.1"'}, "poetry@2"),
        ("npm", package(engines={"node": ">= 12"}), "node@24"),
        ("npm", package(engines={"node": "^16.13 || 18.x"}), "node@18"),
        ("npm", {".nvmrc": "lts/Iron\n"}, "node@20"),
        ("npm", {".nvmrc": "12\n", **package(engines={"node": ">=18"})}, "node@24"),
        ("npm", {".node-version": "v20.11.1"}, "node@20.11.1"),
        ("npm", package(volta={"node": "18.17.0"}), "node@18.17.0"),
        ("npm", package(devEngines={"runtime": [{"name": "bun"}, {"name": "node", "version": "^22"}]}), "node@22"),
        ("pnpm", package(packageManager="pnpm@9.1.0+sha512.abc"), "pnpm@9.1.0"),
        ("pnpm", {"pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "pnpm@8"),
        ("yarn", {"yarn.lock": "# yarn lockfile v1\n"}, "yarn@1"),
        ("yarn", {"yarn.lock": "__metadata:\n  version: 6\n"}, "yarn@3"),
        ("yarn", {".yarnrc.yml": "yarnPath: .yarn/releases/yarn-4.5.1.cjs\n"}, "yarn@4.5.1"),
        ("bun", {".bun-version": "1.1.38\n"}, "bun@1.1.38"),
        ("go", {"go.mod": "module a\ngo 1.21\ntoolchain go1.23.4\n"}, "go@1.23"),
        ("go", {"go.mod": "module a\ngo 1.13\n"}, "go"),
        ("cargo", {"rust-toolchain.toml": '[toolchain]\nchannel = "1.81.0"'}, "rust@1.81.0"),
        ("maven", {"pom.xml": "<maven.compiler.release>21</maven.compiler.release>"}, "java@21"),
        ("maven", {"pom.xml": "<source>1.6</source>"}, "java@11"),
        ("maven", {".java-version": "temurin-11.0.2"}, "java@11"),
        ("gradle", {"app/build.gradle.kts": "kotlin { jvmToolchain(25) }"}, "java@25"),
        ("gradle", GRADLE_7, "java@11"),
        ("gradle", GRADLE_7, "gradle@7.2"),
        ("dotnet", NET_8, "dotnet@8.0"),
        ("dotnet", {"global.json": '// ours\n{"sdk": {"version": "8.0.101"}}'}, "dotnet@>=8.0.101 <8.0.200"),
    ],
)
def test_a_declaration_chooses_the_version(manager, files, expected):
    assert expected in installed(needs(manager, files))


def test_the_nearest_declaration_above_a_target_wins():
    files = {".nvmrc": "18", "apps/.nvmrc": "20", "apps/web/package.json": {}, "other/.nvmrc": "22"}

    assert "node@20" in installed(needs("npm", files, "apps/web"))


@pytest.mark.parametrize(
    ("files", "serves"),
    [
        ({}, True),
        (package(devDependencies={"vitest": "*"}), False),
        ({"package-lock.json": {"packages": {"a": {"engines": {"node": ">=22"}}}}}, False),
        ({"package-lock.json": {"packages": {"a": {"engines": {"node": ">=22"}, "optional": True}}}}, True),
        ({"package-lock.json": {"packages": {"a": {"engines": {"node": "0.10"}}}}}, True),
        (package(packageManager="pnpm@11.0.0"), False),
    ],
)
def test_an_older_node_serves_unless_something_needs_a_newer_one(files, serves):
    assert needs("pnpm", files).tools[0].wanted.holds("20.20.2") == serves


@pytest.mark.parametrize(
    ("manager", "files", "compiles", "libraries"),
    [
        ("pip", {"requirements.txt": "psycopg2==2.9.9\n"}, True, {"libpq-dev"}),
        ("pip", {"requirements.txt": "psycopg2-binary==2.9.9\n# psycopg2\n"}, False, set()),
        ("pip", {"requirements.txt": "psycopg2-binary==2.9.9\n", ".python-version": "3.13"}, True, {"libpq-dev"}),
        ("poetry", {"poetry.lock": '[package.extras]\npg = ["psycopg2"]\n'}, False, set()),
        ("uv", {"uv.lock": locked("a")}, True, set()),
        ("pip", {"setup.py": "", "src/fast.c": ""}, True, set()),
        ("npm", {"binding.gyp": ""}, True, set()),
        ("go", {"go.mod": "require github.com/mattn/go-sqlite3 v1.14.0"}, True, set()),
        ("cargo", {"Cargo.lock": 'name = "openssl-sys"'}, True, {"libssl-dev"}),
    ],
)
def test_what_is_built_from_source_brings_a_compiler_and_its_libraries(manager, files, compiles, libraries):
    found = needs(manager, files)

    assert ("cc" in {need.tool for need in found.tools}, found.libraries) == (compiles, libraries)


def test_only_enabled_gates_bring_programs_and_services():
    gates = [
        Gate(argv=["sh", "-ec", "CI=1 pnpm test && echo go"], services=["redis"], setup=["python3.12", "seed.py"]),
        Gate(argv=["cargo", "test"], enabled=False, services=["postgresql"]),
        Gate(argv=["./node"]),
    ]

    programs = provided_programs(Target(path=".", package_managers=["poetry"], validation=gates))

    assert {"pnpm", "node", "redis-server", "python3.12"} <= programs
    assert programs.isdisjoint({"go", "cargo", "postgres", "poetry"})


@pytest.mark.parametrize("text", ["pnpm@https://evil.example/9.tgz", "pnpm@npm:evil@9", "evil@9.0.0", "pnpm@../9", 9])
def test_a_declaration_cannot_name_a_package_or_an_address(text):
    assert installed(needs("pnpm", package(packageManager=text))) == {"node@24", "pnpm@10"}


@given(
    st.lists(st.sampled_from([*"0129.x*^~<>=!|, -v\"';$\n", "||", ">=", "18", "3.11", "٣"]), max_size=12).map("".join)
)
def test_any_text_gives_a_range_of_plain_numbers_that_reads_back(text):
    need = Need("node", parse(text))

    assert set(str(need.wanted)) <= set("0123456789.<>=|* ")
    assert Need.from_text(need.text) == need and need.pin & need.wanted & ANY


@pytest.mark.parametrize(
    ("wanted", "best"),
    [("20", "20.9.0"), (">=18", "24.1.0"), ("20.2.0", "20.5.0"), ("20.12.0", "20.9.0"), ("21", "22.3.0"), ("16", None)],
)
def test_the_newest_wanted_version_is_best_and_then_the_nearest_of_its_line(wanted, best):
    published = ["18.1.0", "20.1.0", "20.5.0", "20.9.0", "22.3.0", "24.1.0", "26.0.0"]

    assert next(iter(Need("node", parse(wanted)).ranked(published)), None) == best
