import pytest

from tests.support.git import write_files
from touchstone.config.loader import load_file
from touchstone.config.locate import GENERATED_PATH
from touchstone.core.errors import ConfigError
from touchstone.stacks.generated import plan_refresh, render_generated

OWN = (
    f'version = 2\ngenerated = "{GENERATED_PATH}"\n[forge]\nprovider = "local"\n[loop.code]\nbrief = "builtin:naming"\n'
)
FILES = {
    "web/package.json": {"name": 'the "web"', "scripts": {"test": "jest"}, "dependencies": {"react": "19.1.0"}},
    "api/requirements.txt": "fastapi==0.115.4\ndjango\n",
    "api/test_api.py": "def test_it(): ...",
    "engine/Cargo.toml": '[package]\nname = "engine"',
    'tool "é"/go.mod': "module tool",
    "desk/Desk.csproj": "<Project />",
}


@pytest.fixture
def adopt(scan, checkout):
    def adopt(files, own="", **choices):
        generated = render_generated(scan(files, **choices).detection, ["code"])
        write_files(checkout, {"touchstone.toml": OWN + own, GENERATED_PATH: generated})
        return checkout / "touchstone.toml"

    return adopt


def test_the_generated_layer_loads_with_its_gates_on(adopt):
    config = load_file(adopt(FILES))
    targets = config.settings.target
    assert list(targets) == ["root", "api", "desk", "engine", "tool-e", "the-web"]
    assert targets["tool-e"].path == 'tool "é"'
    enabled = [gate.enabled for target in targets.values() for gate in target.validation]
    assert len(enabled) > len(targets) and all(enabled)
    assert "fastapi" in config.settings.loop["code"].context["project"]
    assert not config.settings.loop["code"].require_change_under
    assert not config.warnings


def test_unrelated_files_and_patch_versions_change_no_byte(scan):
    before = render_generated(scan(FILES).detection)
    changes = {
        "api/requirements.txt": "anyio==4.0\nfastapi==0.115.9\ndjango\n",
        "web/package.json": {**FILES["web/package.json"], "version": "2.0.0", "dependencies": {"react": "19.1.7"}},
        "api/jobs/nightly.py": "",
        "examples/one/package.json": {},
        "NOTES.md": "",
    }
    assert render_generated(scan(changes).detection) == before
    assert render_generated(scan({"api/requirements.txt": "flask"}).detection) != before


def test_choices_made_at_the_start_are_not_drift(adopt):
    files = {**FILES, "web/yarn.lock": "", "web/bun.lock": ""}
    assert not plan_refresh(adopt(files, profiles=["django", "nextjs"], package_managers=["bun"])).has_drifted


def test_line_endings_and_the_release_that_wrote_it_are_not_drift(adopt, checkout):
    config = adopt(FILES)
    file = checkout / GENERATED_PATH
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n").replace(b'package_version = "', b'package_version = "9'))
    assert not plan_refresh(config).has_drifted


def test_a_refresh_drops_stale_profiles_and_keeps_what_a_person_declared(adopt, scan):
    own = '[target.api]\nprofiles = ["rust"]\n[target.tour]\npath = "./examples/tour/"\n'
    config = adopt({**FILES, "examples/tour/go.mod": "module tour"}, own, profiles=["django"])
    scan({"api/requirements.txt": "flask", "engine/Cargo.toml": '[package]\nname = "motor"'})
    plan_refresh(config).write()
    targets = load_file(config).settings.target
    assert targets["api"].profiles == ["generic", "python", "rust"]
    assert "Cargo.lock" in targets["api"].protected_paths
    assert targets["tour"].profiles == ["generic", "go"]
    assert "engine" in targets
    assert not plan_refresh(config).has_drifted


def test_a_refresh_that_would_break_the_configuration_writes_nothing(adopt, checkout):
    config = adopt(FILES, 'targets = ["desk"]\n')
    before = (checkout / GENERATED_PATH).read_bytes()
    (checkout / "desk/Desk.csproj").unlink()
    with pytest.raises(ConfigError, match='unknown target "desk"'):
        plan_refresh(config).write()
    assert (checkout / GENERATED_PATH).read_bytes() == before


def test_a_refresh_does_not_choose_between_rival_lockfiles(adopt, scan):
    config = adopt(FILES)
    scan({"web/yarn.lock": "", "web/bun.lock": ""})
    with pytest.raises(ConfigError, match=r"web/bun.lock and web/yarn.lock"):
        plan_refresh(config)


def test_a_refresh_mends_a_generated_layer_that_a_merge_broke(adopt, checkout):
    config = adopt(FILES)
    file = checkout / GENERATED_PATH
    before = file.read_bytes()
    file.write_bytes(b"<<<<<<< HEAD\n" + before)
    plan_refresh(config).write()
    assert file.read_bytes() == before
