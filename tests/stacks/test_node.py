import pytest

from touchstone.stacks.model import KnownTarget

TESTED = {"scripts": {"test": "jest"}, "devDependencies": {"jest": "^29"}}
LOCKS = {
    "package-lock.json": '{"packages": {"node_modules/react": {"version": "18.3.1"}}}',
    "npm-shrinkwrap.json": '{"lockfileVersion": 1, "dependencies": {"react": {"version": "18.3.1"}}}',
    "pnpm-lock.yaml": "importers:\n\n  .:\n    dependencies:\n      react:\n        specifier: '*'\n"
    "        version: 18.3.1(other@1.0.0)\n\npackages:\n\n  react@17.0.0:\n    version: 17.0.0\n",
    "yarn.lock": 'react@^17:\n  version "17.0.2"\n\nreact@*, react@^18:\n  version "18.3.1"\n',
    "bun.lock": '{\n  "packages": {\n    "react": ["react@18.3.1", "", {}, ""],\n  }\n}\n',
}
OLDER_FORMATS = [
    ("pnpm-lock.yaml", "lockfileVersion: 5.4\nspecifiers:\n  react: '*'\ndependencies:\n  react: 18.3.1_abc\n"),
    ("yarn.lock", '__metadata:\r\n  version: 8\r\n\r\n"react@npm:*":\r\n  version: 18.3.1\r\n'),
]


def test_catalog_versions_resolve_and_members_inherit_the_manager_named_at_the_root(scan):
    found = scan(
        {
            "package.json": {"name": "shop", "packageManager": "pnpm@10.1.0"},
            "pnpm-workspace.yaml": "packages: ['apps/*']\ncatalog:\n  react: ^19.1.0\n"
            "catalogs:\n  old:\n    next: 14.10\n",
            "apps/web/package.json": {**TESTED, "dependencies": {"react": "catalog:", "next": "catalog:old"}},
        }
    )
    assert found.verdict("react", "apps/web") == ("confirmed", "19.1.0")
    assert found.verdict("nextjs", "apps/web") == ("confirmed", "14.10")
    assert found["apps/web"].package_managers == ("pnpm",)
    assert found.gates("apps/web") == ["pnpm run test"]
    assert not found.detection.candidates


def test_a_catalog_that_lacks_an_entry_is_named(scan):
    spec = {"dependencies": {"react": "catalog:"}}
    found = scan({"pnpm-workspace.yaml": "catalog:\n  react\u00a0: ^19\n", "package.json": spec})
    assert found.warnings == [("catalog-incomplete", "pnpm-workspace.yaml")]
    assert found.verdict("react") == ("candidate", None)


def test_a_bun_catalog_resolves(scan):
    root = {"workspaces": {"packages": ["{apps,libs}/*"], "catalog": {"react": "19.0.0"}}}
    found = scan(
        {"package.json": root, "bun.lockb": b"\0", "libs/ui/package.json": {"dependencies": {"react": "catalog:"}}}
    )
    assert found.verdict("react", "libs/ui") == ("confirmed", "19.0.0")
    assert found["libs/ui"].package_managers == ("bun",)


@pytest.mark.parametrize(("name", "lock"), [*LOCKS.items(), *OLDER_FORMATS])
def test_a_floating_version_resolves_through_the_lockfile(scan, name, lock):
    assert scan({"package.json": {"dependencies": {"react": "*"}}}).verdict("react") == ("candidate", None)
    assert scan({name: lock}).verdict("react") == ("confirmed", "18.3.1")


def test_a_member_gets_its_own_locked_version_before_the_hoisted_one(scan):
    locked = {"node_modules/react": {"version": "19.0.0"}, "old/node_modules/react": {"version": "15.7.0"}}
    spec = {"dependencies": {"react": "*"}}
    found = scan(
        {
            "package.json": {"workspaces": ["old", "new"]},
            "package-lock.json": {"packages": locked},
            "old/package.json": spec,
            "new/package.json": spec,
        }
    )
    assert found.verdict("react", "old") == ("unsupported", "15.7.0")
    assert found.verdict("react", "new") == ("confirmed", "19.0.0")


@pytest.mark.parametrize(
    ("scripts", "gates"),
    [
        ({}, []),
        ({"test": 'echo "Error: no test specified" && exit 1'}, []),
        ({"test": "npm run unit", "unit": "exit 0"}, []),
        ({"test": 'echo "a; b" && mocha'}, ["npm run test"]),
        ({"test": "react-scripts test"}, ["npm run test -- --watchAll=false"]),
        ({"test": "jest --watchAll=false"}, ["npm run test"]),
        ({"test": "jest --watch", "test:ci": "jest"}, ["npm run test:ci"]),
        ({"test": "npm run unit -- --watch", "unit": "jest"}, ["npx jest"]),
        ({"lint": "npm run style", "style": "eslint --fix ."}, []),
        ({"lint": "eslint .", "build": "vite build"}, ["npm run lint", "npm run build"]),
    ],
)
def test_only_scripts_that_check_something_and_end_are_gates(scan, scripts, gates):
    assert scan({"package.json": {"scripts": scripts}}).gates() == gates


@pytest.mark.parametrize(
    ("scripts", "tests", "checks"),
    [
        ({"test": "xo && ava && tsd"}, ["npx ava"], ["npx xo", "npx tsd"]),
        ({"test": "npm run lint && node --test", "lint": "standard"}, ["node --test"], ["npm run lint"]),
        ({"test": "npm run only", "only": "tape t.js", "posttest": "npx npm@10 audit"}, ["npm run only"], []),
        ({"pretest": "npm run build", "build": "tsc", "test": "mocha; rm -r tmp"}, ["npm run test"], []),
        (
            {"test": "npm run build && tsc --noEmit && tap test/*.js", "build": "rollup -c"},
            ["npm exec -c npm run build && tap test/*.js"],
            ["npx tsc --noEmit"],
        ),
        (
            {"test": "run-s test:*", "test:size": "rollup -c && gzip a", "test:web": "karma start", "test:a": "jest"},
            ["npm run test:a"],
            [],
        ),
        (
            {"test": "cross-env TZ=UTC npm run all", "all": "jest && size-limit"},
            ["npm exec -c cross-env TZ=UTC jest"],
            [],
        ),
        ({"test": "prettier -w . && remark . -qfo && jest -u"}, ["npx jest"], []),
        ({"test": "eslint . && npx ava a/*"}, ["npm exec -c unset npm_config_call; npx ava a/*"], ["npx eslint ."]),
        ({"test": "playwright test", "test:unit": "vitest"}, ["npm run test:unit"], []),
        ({"test": "karma start"}, ["npm run test"], []),
        ({"test": "standard"}, [], ["npm run test"]),
        ({"test": "npm test && npm t"}, ["npm run test"], []),
    ],
)
def test_a_test_gate_reaches_the_tests_whatever_else_their_script_does(scan, scripts, tests, checks):
    gates = scan({"package.json": {"scripts": scripts}})["."].validation[1:]
    assert [" ".join(gate.argv) for gate in gates if gate.capability == "application-test"] == tests
    assert [" ".join(gate.argv) for gate in gates if gate.capability.startswith("package-")] == checks


def test_a_compiler_that_writes_what_the_tests_need_stays_in_their_gate(scan):
    files = {"tsconfig.json": '{"compilerOptions": {"noEmit": true}}'}
    assert scan({**files, "package.json": {"scripts": {"test": "tsc && ava"}}}).gates() == ["npx ava", "npx tsc"]
    assert scan({"package.json": {"scripts": {"test": "tsc -p tsconfig.build.json && ava"}}}).gates() == [
        "npm run test"
    ]


def test_scripts_that_call_each_other_without_end_are_read_in_bounded_time(scan):
    scripts = {f"s{n}": f"npm run s{n + 1} && npm run s{n + 1}" for n in range(2_000)}
    assert scan({"package.json": {"scripts": {**scripts, "test": "npm run s0"}}}).gates() == ["npm run test"]


@pytest.mark.parametrize(
    ("files", "manager"),
    [
        ({".github/workflows/ci.yml": "- run: npm i -g yarn\n- run: yarn --frozen-lockfile\n# npm ci\n"}, "yarn"),
        ({".travis.yml": "install: npm ci\n", ".yarnrc": ""}, "npm"),
        ({"package.json": {"scripts": {"test": "npm run a && yarn jest"}}}, "yarn"),
    ],
)
def test_rival_lockfiles_are_settled_by_what_the_repository_runs(scan, files, manager):
    found = scan({"package.json": TESTED, "yarn.lock": "", "package-lock.json": "{}", **files})
    assert (found["."].package_managers, found.detection.rivals) == ((manager,), ())


@pytest.mark.parametrize(
    ("manager", "compiler"),
    [
        ("npm@11.0.0", "npx tsc"),
        ("pnpm@10.0.0", "pnpm exec tsc"),
        ("bun@1.2.0", "bun x tsc"),
        ("yarn@1.22.0", "yarn run tsc"),
        ("yarn@4.5.0", "yarn run --top-level tsc"),
    ],
)
def test_gates_use_the_package_manager_and_need_no_lockfile(scan, manager, compiler):
    root = {"packageManager": manager, "workspaces": ["lib"], "devDependencies": {"typescript": "^5"}}
    found = scan({"package.json": root, "lib/package.json": TESTED, "lib/tsconfig.json": "{}"})
    whitespace, test, types = found["lib"].validation
    assert found.gates("lib") == [f"{manager.split('@')[0]} run test", f"{compiler} --noEmit"]
    assert (whitespace.argv, whitespace.enabled) == (("git", "diff", "--check"), True)
    assert (test.capability, test.preparation, test.enabled) == ("application-test", "locked-install", True)
    assert types.enabled
    assert not found.warnings


def test_a_package_with_no_dependencies_needs_no_install(scan):
    found = scan({"package.json": {"scripts": {"test": "node --test"}}})
    assert found["."].validation[1].preparation == "none"
    assert not found.warnings


def test_an_edge_needs_the_dependency_to_be_installed_from_the_repository(scan):
    specs = {
        "protocol": {"core": "workspace:*"},
        "alias": {"base": "workspace:core@*"},
        "range": {"core": "^2.0.0"},
        "file": {"anything": "file:../core"},
        "older": {"core": "^1.6.0"},
        "registry": {"core": "npm:other@2"},
    }
    files = {f"packages/{name}/package.json": {"dependencies": spec} for name, spec in specs.items()}
    files |= {"package.json": {"workspaces": ["packages/*"]}}
    files |= {"packages/core/package.json": {"name": "core", "version": "2.1.0"}}
    files |= {"apart/package.json": {"dependencies": {"core": "^2"}}, "apart/yarn.lock": ""}
    assert scan(files).edges == {(f"packages/{name}", "packages/core") for name in list(specs)[:4]}


def test_pnpm_links_a_plain_range_only_if_its_lockfile_says_so(scan):
    entry = "  {}:\n    dependencies:\n      core:\n        specifier: ^1.0.0\n        version: {}\n"
    spec = {"dependencies": {"core": "^1.0.0"}}
    found = scan(
        {
            "pnpm-workspace.yaml": "packages:\n  - '*'\n",
            "pnpm-lock.yaml": "importers:\n" + entry.format("a", "link:../core") + entry.format("b", "1.0.0"),
            "core/package.json": {"name": "core", "version": "1.0.0"},
            "a/package.json": spec,
            "b/package.json": spec,
        }
    )
    assert found.edges == {("a", "core")}


@pytest.mark.parametrize(
    ("script", "edges"),
    [("vitest", {(".", "bare")}), ("turbo run test", set()), ("yarn each", set()), ("pnpm -r test", set())],
)
def test_a_root_that_runs_the_tests_itself_depends_on_members_that_have_none(scan, script, edges):
    root = {"workspaces": ["*"], "scripts": {"test": script, "each": "yarn workspaces foreach -A run test"}}
    assert scan({"package.json": root, "bare/package.json": {}, "tested/package.json": TESTED}).edges == edges


def test_rival_lockfiles_leave_no_manager_until_one_is_chosen(scan):
    found = scan({"package.json": TESTED, "yarn.lock": "", "package-lock.json": "{}"})
    assert [(each.path, each.managers) for each in found.detection.rivals] == [(".", ("npm", "yarn"))]
    assert (found["."].package_managers, found.gates()) == ((), [])
    assert scan({}, package_managers=["pnpm"]).detection.rivals
    for settled in (
        scan({}, package_managers=["yarn"]),
        scan({}, existing={"root": KnownTarget(".", package_managers=("yarn",))}),
        scan({"package.json": {**TESTED, "packageManager": "yarn@1.22.0"}}),
    ):
        assert (settled.detection.rivals, settled.gates()) == ((), ["yarn run test"])


def test_a_package_that_its_workspace_leaves_out_needs_a_lockfile_of_its_own(scan):
    found = scan(
        {
            "package.json": {"workspaces": ["packages/*", "!packages/old"]},
            "packages/kit/package.json": TESTED,
            "packages/kit/react/package.json": {"main": "../dist/react.js"},
            "packages/old/package.json": TESTED,
            "site/package.json": TESTED,
            "site/yarn.lock": "",
        }
    )
    assert list(found.targets) == [".", "packages/kit", "site"]
    assert found["site"].package_managers == ("yarn",)
    assert list(found.excluded) == ["packages/kit/react", "packages/old"]
