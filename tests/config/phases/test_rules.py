import pytest

from touchstone.config.files import FolderFiles
from touchstone.config.loader import load
from touchstone.config.phases.loader import BUILTIN_PIPELINES, load_pipeline
from touchstone.core.errors import ConfigError

CONFIG = """version = 2
[forge]
provider = "local"
[loop.code]
brief = "builtin:code-audit"
pipeline = "flows/mine.toml"
"""
PIPELINE = """version = 1
start = "survey"
terminal_outcomes = ["none", "approve", "skipped"]
[[phases]]
name = "survey"
output = "json"
brief = "../briefs/survey.md"
json_schema = "survey.json"
transitions = [{ outcome = "ready", target = "mend" }]
[[phases]]
name = "mend"
output = "finding"
inputs = ["survey"]
mutation = "repository-write"
transitions = [{ outcome = "proposed", target = "judge" }, { outcome = "none", publish = false }]
[[phases]]
name = "judge"
output = "verdict"
transitions = [
  { outcome = "approve", pause = true },
  { outcome = "reject", target = "mend", max_traversals = 2 },
  { outcome = "skipped" },
]
"""
FILES = {
    "touchstone.toml": CONFIG,
    "flows/mine.toml": PIPELINE,
    "flows/survey.json": '{\n"type": "object"\n}\n',
    "flows/wrong.json": '{"type": "thing"}',
    "briefs/survey.md": "Look.\nThen tell.\n",
}
VERDICT = 'output = "verdict"'
WRITES = 'mutation = "repository-write"'


def saved(folder, *edits, encode=str.encode):
    for name, text in FILES.items():
        edited = text
        for old, new in edits:
            edited = edited.replace(old, new)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(encode(edited))
    return FolderFiles(folder)


def refusals(folder, *edits):
    with pytest.raises(ConfigError) as refusal:
        load(saved(folder, *edits))
    return [(each.code, each.path.removeprefix(f"{folder}/"), each.line) for each in refusal.value.problems]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('start = "survey"', 'start = "survy"', [("unknown-phase", 2)]),
        ('target = "judge"', 'target = "jduge"', [("unknown-phase", 15)]),
        ('["survey"]', '["surveys"]', [("unknown-phase", 13)]),
        ('["survey"]', '["judge"]', [("missing-input", 13)]),
        ('["survey"]', '["mend"]', [("missing-input", 13)]),
        ('start = "survey"', 'start = "mend"', [("unreachable-phase", 5), ("missing-input", 13)]),
        ('"mend" }]', '"mend" }, { outcome = "ready", target = "judge" }]', [("duplicate-outcome", 9)]),
        ('name = "judge"', 'name = "mend"', [("unknown-phase", 15), ("duplicate-phase", 17)]),
        (", max_traversals = 2", "", [("unbounded-cycle", 21)]),
        ('"mend" }]', '"mend" }, { outcome = "again", target = "survey" }]', [("unbounded-cycle", 9)]),
        (
            'target = "mend" }',
            'target = "survey", max_traversals = 1 }',
            [("endless-phase", 5), ("unreachable-phase", 11), ("unreachable-phase", 17)],
        ),
        ('  { outcome = "skipped" },\n', "", [("missing-outcome", 19)]),
        ('outcome = "skipped"', 'outcome = "skip"', [("missing-outcome", 19), ("unknown-outcome", 22)]),
        ('"approve", "skipped"]', '"approve"]', [("undeclared-end", 22)]),
        ('"judge"', '"repair"', [("reserved-name", 17)]),
        (VERDICT, f'{VERDICT}\nengine = "other"', [("unknown-engine", 19)]),
        (VERDICT, f"{VERDICT}\n{WRITES}", [("conflicting-keys", 19)]),
        (VERDICT, f"{VERDICT}\nverify = false", [("unknown-key", 19)]),
        (WRITES, f'{WRITES}\nrequired_headings = ["A"]', [("conflicting-keys", 15)]),
        (WRITES, f'{WRITES}\nstop_conditions = ["unsafe"]', [("conflicting-keys", 15)]),
        (WRITES, f'{WRITES}\nallowlist = ["docs/"]', [("conflicting-keys", 15)]),
        (WRITES, 'mutation = "allowlist"', [("incomplete-keys", 14)]),
        (WRITES, "", [("conflicting-keys", 10), ("conflicting-keys", 20)]),
        ("publish = false", "publish = false, pause = true", [("conflicting-keys", 15)]),
        ('target = "judge"', 'target = "judge", publish = false', [("conflicting-keys", 15)]),
        ("../briefs/survey.md", "survey.md", [("unknown-brief", 7)]),
        ("../briefs/survey.md", "builtin:../pipelines/x", [("unknown-brief", 7)]),
        ("survey.json", "absent.json", [("unknown-schema", 8)]),
        ("survey.json", "wrong.json", [("invalid-schema", 8)]),
    ],
)
def test_a_fault_is_refused_at_its_line(tmp_path, old, new, expected):
    assert refusals(tmp_path, (old, new)) == [(code, "flows/mine.toml", line) for code, line in expected]


@pytest.mark.parametrize("reference", ["builtin:plans", "plan", "flows/absent.toml", ""])
def test_an_unknown_pipeline_is_refused_where_the_loop_names_it(tmp_path, reference):
    assert [each[1:] for each in refusals(tmp_path, ("flows/mine.toml", reference))] == [("touchstone.toml", 6)]


@pytest.mark.parametrize(
    ("inside", "outside"),
    [
        ("flows/mine.toml", "../other/flows/mine.toml"),
        ("../briefs/survey.md", "../../other/briefs/survey.md"),
        ("survey.json", "{other}/flows/survey.json"),
    ],
)
def test_a_file_outside_the_repository_is_refused_though_it_exists(tmp_path, inside, outside):
    saved(tmp_path / "other")

    with pytest.raises(ConfigError, match="must stay inside the repository"):
        load(saved(tmp_path / "own", (inside, outside.format(other=tmp_path / "other"))))


def test_the_faults_of_both_files_are_reported_together(tmp_path):
    edits = [("code-audit", "audit"), (", max_traversals = 2", ""), ("survey.json", "absent.json")]

    assert [code for code, *_ in refusals(tmp_path, *edits)] == ["unknown-schema", "unbounded-cycle", "unknown-brief"]


def test_a_limit_on_visits_bounds_a_cycle(tmp_path):
    files = saved(tmp_path, (", max_traversals = 2", ""), (VERDICT, f"{VERDICT}\nmax_visits = 2"))

    assert load_pipeline(files, "flows/mine.toml").phase("judge").max_visits == 2


def test_files_saved_on_windows_are_the_same_pipeline(tmp_path):
    windows = saved(tmp_path / "windows", encode=lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"))

    assert load_pipeline(windows, "flows/mine.toml") == load_pipeline(saved(tmp_path / "clean"), "flows/mine.toml")


@pytest.mark.parametrize("reference", BUILTIN_PIPELINES)
def test_a_built_in_pipeline_keeps_the_rules_and_ends_in_a_review(tmp_path, reference):
    assert load_pipeline(FolderFiles(tmp_path), reference).file.phases[-1].output == "verdict"
