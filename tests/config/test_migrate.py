import codecs
import stat
import tomllib

import pytest

from tests.support.git import write_files
from touchstone.config.files import FolderFiles
from touchstone.config.gates import targets_of
from touchstone.config.loader import load
from touchstone.config.locate import GENERATED_PATH
from touchstone.config.migrate import plan_version_1, plan_version_2
from touchstone.core.errors import ConfigError
from touchstone.system import folders

UNVERSIONED = """\
# The shop.
repo_path = "../shop"  # beside this folder
owners = [
  "ops",
]

[forge]
slug = "acme/shop"
audit_label = "audit"  # blue

[loop.bugs]
brief = "briefs/code-audit.md"  # bundled
schedule = "hourly"

[loop.rules]
  brief = "briefs/harness-review.md"

# No longer read.
[notify]
room = "ops"
"""
VERSION_1 = """\
version = 1
# The shop.
project.path = "../shop"  # beside this folder
# owners = [
#   "ops",
# ]

[forge]
slug = "acme/shop"
provider = "github"
required_workflows = []
# audit_label = "audit"  # blue

[loop.bugs]
brief = "builtin:code-audit"  # bundled
schedule = "hourly"

[loop.rules]
  brief = "builtin:harness-review"
  drafts_hold_slot = true

# No longer read.
# [notify]
# room = "ops"
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "touchstone.toml"


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("start", "newline"), [(b"", b"\n"), (codecs.BOM_UTF8, b"\r\n")])
def test_an_unversioned_file_keeps_its_comments_order_and_line_endings(file, start, newline):
    before, after = (start + text.encode().replace(b"\n", newline) for text in (UNVERSIONED, VERSION_1))
    file.write_bytes(before)
    file.chmod(0o640)
    migration = plan_version_1(file)
    backup = migration.write()
    assert (file.read_bytes(), backup.read_bytes(), backup.name) == (after, before, "touchstone.toml.v0.bak")
    assert {stat.S_IMODE(path.stat().st_mode) for path in (file, backup)} == {0o640}
    assert [note.line for note in migration.notes] == [3, 19, 9]


@pytest.mark.parametrize(
    "tables",
    [
        'forge = { audit_label = "a", slug = "a/b", harness_label = "h" }\n'
        'loop = { "x.y" = { brief = "briefs/harness-review.md" } }',
        'forge.slug = "a/b"\nloop."x.y".brief = \'briefs/harness-review.md\'\nforge . audit_label = """\na"""',
        '[loop]\n"x.y".brief = "briefs/harness-review.md"\n[[old]]\na.b = 1\n[forge]\nslug="a/b"#no newline',
    ],
)
def test_every_way_of_writing_a_table_migrates_alike(file, tables):
    file.write_text(f'"repo_path"="."\n{tables}')
    assert tomllib.loads(plan_version_1(file).after.decode()) == {
        "version": 1,
        "project": {"path": "."},
        "forge": {"slug": "a/b", "provider": "github", "required_workflows": []},
        "loop": {"x.y": {"brief": "builtin:harness-review", "drafts_hold_slot": True}},
    }


def test_a_brief_that_the_repository_has_stays_its_own(file):
    write_files(file.parent, {file.name: UNVERSIONED, "briefs/code-audit.md": "Ours."})
    plan_version_1(file).write()
    assert load(FolderFiles(file.parent)).settings.loop["bugs"].brief == "briefs/code-audit.md"


def test_version_1_means_the_same_loaded_and_migrated(file):
    write_files(file.parent, {file.name: 'extends = "old.toml"\n' + VERSION_1, "old.toml": 'engine.model = "unused"'})
    old = load(FolderFiles(file.parent))
    plan_version_2(file, "UTC", 0).write()
    new = load(FolderFiles(file.parent))
    added = {"generated", "target", "metadata"}
    assert new.settings.model_dump(exclude=added) == old.settings.model_dump(exclude=added)
    assert targets_of(new.settings)["repository"].validation == targets_of(old.settings)["repository"].validation
    assert (old.written_version, new.written_version, new.settings.engine.model, new.warnings) == (1, 2, None, [])


@pytest.mark.parametrize(
    ("plan", "text", "code", "line"),
    [
        (plan_version_1, UNVERSIONED.replace("schedule", "shedule"), "unknown-key", 13),
        (plan_version_1, UNVERSIONED.replace("room", "token"), "pasted-credential", 20),
        (plan_version_1, "\nrepo_path = 1", "invalid-value", 2),
        (plan_version_1, VERSION_1, "unsupported-version", 1),
        (plan_version_2, VERSION_1.replace('"hourly"', '"daily@25:00"'), "invalid-value", 16),
        (plan_version_2, VERSION_1.replace("# The shop.", 'timezone = "UTC"'), "unsupported-version", 2),
        (plan_version_2, UNVERSIONED, "unsupported-version", 2),
        (plan_version_2, "version = 2", "unsupported-version", 1),
    ],
)
def test_a_fault_is_reported_at_the_users_own_line(file, plan, text, code, line):
    file.write_text(text)
    with pytest.raises(ConfigError) as refusal:
        plan(file, *(("UTC", 0) if plan is plan_version_2 else ()))
    assert [(problem.code, problem.line) for problem in refusal.value.problems] == [(code, line)]


def test_neither_a_generated_file_nor_an_earlier_backup_is_replaced(file):
    write_files(file.parent, {file.name: VERSION_1, f"{file.name}.v1.bak": "earlier", GENERATED_PATH: "# mine"})
    with pytest.raises(ConfigError, match="move it away"):
        plan_version_2(file, "UTC", 0)
    (file.parent / GENERATED_PATH).unlink()
    assert plan_version_2(file, "UTC", 0).write().name == "touchstone.toml.v1.1.bak"
    assert (file.parent / "touchstone.toml.v1.bak").read_text() == "earlier"


def test_an_interrupted_migration_leaves_the_file_and_can_be_repeated(file, monkeypatch):
    write_files(file.parent, {"kept.toml": VERSION_1})
    file.symlink_to("kept.toml")
    write = folders.replace

    def fail_last(path, content, **options):
        if path == file:
            raise OSError("the disk is full")
        write(path, content, **options)

    with monkeypatch.context() as patched, pytest.raises(OSError, match="full"):
        patched.setattr(folders, "replace", fail_last)
        plan_version_2(file, "UTC", 0).write()
    assert file.read_text() == VERSION_1
    plan_version_2(file, "UTC", 0).write()
    assert file.is_symlink() and load(FolderFiles(file.parent)).written_version == 2


def test_a_version_1_member_of_a_fleet_is_told_to_migrate(tmp_path, touchstone):
    project = 'version = 1\nname = "acme"\nmember."acme/shop".path = "shop"'
    write_files(tmp_path, {"touchstone-project.toml": project, "shop/touchstone.toml": VERSION_1})
    [line] = touchstone("sync", cwd=tmp_path, expect=78).stderr.splitlines()
    assert "shop/touchstone.toml:1:" in line and "migrate-v2" in line


def test_the_commands_take_an_unversioned_file_to_version_2(file, touchstone):
    file.write_text(UNVERSIONED)
    assert "touchstone config migrate" in touchstone("--config", file, "config", "check", expect=78).stderr
    assert "forge.audit_label is retired" in touchstone("config", "migrate", file, expect=0).stderr
    command = ("config", "migrate-v2", file, "--timezone", "Asia/Tokyo", "--hourly-minute", "7")
    before = snapshot(file.parent)
    assert '+schedule = "hourly@07"' in touchstone(*command, expect=3).stdout
    assert "Asia/Tokyo" in touchstone(*command, "--timezone", "Asia/Tokio", "--write", expect=2).stderr
    assert snapshot(file.parent) == before
    touchstone(*command, "--write", expect=0)
    top = f'version = 2\ngenerated = "{GENERATED_PATH}"\ntimezone = "Asia/Tokyo"'
    assert file.read_text() == VERSION_1.replace("version = 1", top).replace("hourly", "hourly@07")
