import subprocess
import tomllib

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from tests.support.cli import BIN
from tests.support.git import make_checkout, write_files
from touchstone.config.toml import document

OWN = 'version = 2\nforge.provider = "local"\n'
LOOP = 'loop.code.brief = "builtin:naming"\n'
# Parsing this takes gigabytes, so a command that tries fails under the memory limit below.
LONG_KEY = " . ".join(["'part'"] * 30_000) + " = true\n"


@pytest.fixture
def in_little_memory(touchstone):
    def run(*words, cwd):
        argv = ["sh", "-c", 'ulimit -v 1000000; exec "$@"', "-", BIN / "touchstone", *words]
        return subprocess.run(argv, cwd=cwd, env=touchstone.env, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("path", "own", "command"),
    [
        ("touchstone.toml", "", "status"),
        ("fleet.toml", 'extends = "fleet.toml"', "config check"),
        ("found.toml", 'generated = "found.toml"', "run code"),
        ("flow.toml", 'loop.code.pipeline = "flow.toml"', "graph code"),
        (".touchstone/profiles/ours.toml", "", "profile detect"),
        ("touchstone-project.toml", "", "sync --check"),
        ("../home/.config/touchstone/harnesses.toml", "", "harness list"),
    ],
)
def test_a_long_dotted_key_is_refused_in_each_kind_of_file(in_little_memory, tmp_path, path, own, command):
    checkout = make_checkout(tmp_path / "app", {"touchstone.toml": OWN + LOOP + own})
    write_files(checkout, {path: f"# Ours\n{LONG_KEY}"})

    done = in_little_memory(*command.split(), cwd=checkout)

    assert done.returncode == 78
    assert f"{path.rpartition('/')[2]}:2: keys or values nest past the limit of 32" in done.stderr


def test_a_manifest_past_a_limit_is_named_and_the_other_targets_are_found(in_little_memory, tmp_path):
    files = {"api/pyproject.toml": LONG_KEY, "web/package.json": '{"name": "shop"}'}

    done = in_little_memory("profile", "detect", cwd=make_checkout(tmp_path / "app", files))

    assert done.returncode == 0 and "shop" in done.stdout
    assert "api/pyproject.toml:1" in done.stderr and "limit of 32" in done.stderr


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        pytest.param("[[" + "t." * 9000 + "t]]", "32 deep", id="header"),
        pytest.param("a = " + "{b = " * 9000, "32 deep", id="inline tables"),
        pytest.param("[" + "t." * 20 + "t]\n" + "k." * 20 + "k = 1", "32 deep", id="header and key together"),
        pytest.param("engine.timeout_seconds = " + "7" * 6000, "1,000 characters", id="digits"),
        pytest.param("engine.timeout_seconds = 0x" + "f" * 17, "64 bits", id="integer"),
        pytest.param("a = [" + "0," * 500_000 + "]", "500,000 keys", id="items"),
        pytest.param("#\n" * 1_000_000, "1,000,000 lines", id="lines"),
    ],
)
def test_a_file_past_a_limit_is_told_which(problems, text, limit):
    [problem] = problems(text)

    assert problem.code == "config-syntax" and limit in problem.message


def test_a_pipeline_with_too_many_phases_is_told_the_limit(problems):
    phase = '[[phases]]\nname = "p{}"\noutput = "markdown"\ntransitions = [{{ outcome = "done" }}]\n'
    flow = 'version = 1\nstart = "p0"\nterminal_outcomes = ["done"]\n' + "".join(map(phase.format, range(101)))

    [problem] = problems(f'{LOOP}loop.code.pipeline = "flow.toml"', files={"flow.toml": flow})

    assert "limit of 100 entries" in problem.message


def test_a_list_of_faults_ends_and_says_so(problems):
    found = problems("".join(f"stray{number} = 1\n" for number in range(900)))

    assert len(found) == 201 and "further faults are not shown" in found[-1].message


TEXT = st.lists(st.sampled_from(["a." * 40, "w" * 1100, '"', "'", '"""', "\\", "#", "\n"]), max_size=6).map("".join)


@given(st.dictionaries(TEXT.map('"{}'.format), TEXT, max_size=3), st.booleans())
def test_what_is_in_strings_and_comments_counts_toward_no_limit_and_hides_nothing(data, multiline):
    values = {name: tomlkit.string(value, multiline=multiline) for name, value in data.items()}
    text = tomlkit.dumps(values) + "# it's " + "a." * 40 + "\n"

    assert document.loads(text) == tomllib.loads(text)
    with pytest.raises(document.OverLimit) as refusal:
        document.loads(text + "a." * 40 + "a = 1")
    assert refusal.value.line == text.count("\n") + 1
