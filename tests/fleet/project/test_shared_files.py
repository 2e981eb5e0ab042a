import pytest
import tomlkit

from tests.support.git import git, write_files
from touchstone.config.files import FolderFiles
from touchstone.config.loader import load_file
from touchstone.config.phases.loader import load_pipeline
from touchstone.core.errors import ConfigError
from touchstone.core.patches.risk import OWN_CONFIGURATION
from touchstone.core.paths import protects
from touchstone.fleet.project.loader import load_project
from touchstone.fleet.sync.drift import changes, file_differences, standing
from touchstone.fleet.sync.propose import propose
from touchstone.system.resources import resource

AUDIT = resource("pipelines/audit.toml").read_text()
PIPELINE = AUDIT.replace('output = "verdict"', 'output = "verdict"\nbrief = "../briefs/judge.md"')
FILES = {"briefs/a.md": "Look.\nFix.\n", "briefs/judge.md": "Judge.\n", "flows/p.toml": PIPELINE}
SHARED = {"brief": "fleet:briefs/a.md", "pipeline": "fleet:flows/p.toml"}
BRIEF = ".touchstone/fleet/briefs/a.md"


@pytest.fixture
def members(tmp_path):
    def load(loop=SHARED, files=None, entries=None):
        loops = {"code": loop, "plain": {"brief": "builtin:naming"}}
        entries = entries or {"acme/api": {"path": "api"}, "acme/web": {"path": "web", "loops": ["plain"]}}
        text = tomlkit.dumps({"version": 1, "name": "acme", "defaults": {"loop": loops}, "member": entries})
        write_files(tmp_path / "ops", {"p.toml": text, "api/keep": "", "web/keep": "", **FILES, **(files or {})})
        return load_project(tmp_path / "ops/p.toml", None).members

    return load


def test_only_members_that_use_the_files_get_them_and_can_load_them(members):
    api, web = members(files={"briefs/review.md": "Doubt.\n"})
    assert web.delivery.contents == {}
    assert api.delivery.contents.keys() == {f".touchstone/fleet/{name}" for name in (*FILES, "briefs/review.md")}
    write_files(api.checkout, changes(api, FolderFiles(api.checkout)))
    files = FolderFiles(api.checkout)
    loop = load_file(api.checkout / "touchstone.toml").settings.loop["code"]
    assert files.read(loop.brief) == b"Look.\nFix.\n"
    assert load_pipeline(files, loop.pipeline).texts["../briefs/judge.md"] == "Judge."

    write_files(api.checkout, {BRIEF: b"Look.\r\nFix.\r\n"})
    assert standing(api, FolderFiles(api.checkout)) == "current"
    write_files(api.checkout, {BRIEF: "Edited.\n"})
    files = FolderFiles(api.checkout)
    assert (standing(api, files), [each.field for each in file_differences(api, files)]) == ("drifted", [BRIEF])


def test_a_pipeline_brings_its_schema_but_nothing_from_outside(members, tmp_path):
    def naming(schema):
        phase = f'name = "note"\noutput = "json"\nbrief = "../briefs/a.md"\njson_schema = "{schema}"\n'
        head = 'version = 1\nstart = "note"\nterminal_outcomes = ["done"]\n[[phases]]\n'
        return {"flows/p.toml": head + phase + 'transitions = [{ outcome = "done" }]\n', "flows/s.json": "{}"}

    assert members(files=naming("s.json"))[0].delivery.contents[".touchstone/fleet/flows/s.json"] == b"{}"
    write_files(tmp_path, {"s.json": "{}"})
    with pytest.raises(ConfigError, match=r"\.\./s\.json"):
        members(files=naming("../../s.json"))


def test_a_byte_order_mark_and_crlf_change_nothing(members):
    saved = {name: text.replace("\n", "\r\n").encode("utf-8-sig") for name, text in FILES.items()}
    assert members(files=saved) == members()


@pytest.mark.parametrize("name", ["briefs/absent.md", "../outside.md", "link.md", "/etc", "briefs", ""])
def test_a_name_must_be_a_file_in_the_project_folder(members, tmp_path, name):
    write_files(tmp_path, {"outside.md": "Private.\n", "ops/keep": ""})
    (tmp_path / "ops/link.md").symlink_to(tmp_path / "outside.md")
    with pytest.raises(ConfigError) as refusal:
        members({"brief": f"fleet:{name}"})
    [problem] = refusal.value.problems
    lines = (tmp_path / "ops/p.toml").read_text().splitlines()
    assert (problem.code, lines[problem.line - 1]) == ("unknown-brief", f'brief = "fleet:{name}"')


@pytest.mark.parametrize(
    ("name", "text"), [("briefs/judge.md", "Use\nghp_" + "aB3dE6gH9" * 4), ("flows/p.toml", "version = 1\nstart = x\n")]
)
def test_a_fault_in_a_shared_file_names_the_operators_copy_once(members, tmp_path, name, text):
    with pytest.raises(ConfigError) as refusal:
        members(files={name: text}, entries={"acme/api": {"path": "api"}, "acme/web": {"path": "web"}})
    assert [(each.path, each.line) for each in refusal.value.problems] == [(str(tmp_path / "ops" / name), 2)]


def test_an_engine_that_members_lack_is_reported_once_at_the_operators_pipeline(members, tmp_path):
    text = PIPELINE.replace('output = "verdict"', 'output = "verdict"\nengine = "absent"')
    with pytest.raises(ConfigError) as refusal:
        members(files={"flows/p.toml": text}, entries={"acme/api": {"path": "api"}, "acme/web": {"path": "web"}})
    line = text.splitlines().index('engine = "absent"') + 1
    assert [(each.path, each.line) for each in refusal.value.problems] == [(str(tmp_path / "ops/flows/p.toml"), line)]


def test_an_agent_may_not_change_a_delivered_file():
    assert protects(OWN_CONFIGURATION, BRIEF)


def test_pull_requests_bring_update_and_remove_the_files(members, local_host, tmp_path):
    repository = local_host.create(tmp_path / "api", {"README.md": "Hello\n"})
    entries = {repository.slug: {"url": repository.origin, "overrides": {"forge": repository.forge_settings}}}

    def sync(loop=SHARED, files=None):
        return propose(members(loop, files, entries)[0], "acme").outcome

    def merged(number):
        repository.merge(number)
        return git(repository.origin, "ls-tree", "-r", "--name-only", repository.default_branch, ".touchstone/fleet/")

    assert [sync(), sync(), sync(files={"briefs/a.md": "New.\n"})] == ["opened", "already open", "updated"]
    assert len(merged(1).split()) == len(FILES)
    assert sync(files={"briefs/a.md": "New.\n"}) == "current"
    assert sync({"brief": "fleet:briefs/a.md"}) == "opened"
    assert merged(2).split() == [BRIEF]
