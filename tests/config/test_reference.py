import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from touchstone.config.reference import layer_schema, merged_schema, sections

PAGE = Path(__file__).parents[2] / "docs/configuration.md"


@pytest.fixture(scope="module")
def validator():
    return Draft202012Validator(layer_schema())


def test_the_reference_is_what_the_command_prints(touchstone):
    printed = touchstone("config", "schema", "--markdown", expect=0).stdout
    assert PAGE.read_text() == printed, "run: .venv/bin/touchstone config schema --markdown > docs/configuration.md"


def test_every_key_is_described_and_in_the_reference():
    schema = merged_schema()
    keys = {
        (model["title"], name): key.get("description")
        for model in (schema, *schema["$defs"].values())
        for name, key in model["properties"].items()
    }
    assert not [key for key, meaning in keys.items() if not meaning], "add a docstring under each, in config/schema.py"
    shown = "\n".join(part.meaning for section in sections() for part in (section, *section.rows))
    assert not [key for key, meaning in keys.items() if " ".join(meaning.replace("|", "\\|").split()) not in shown]


def test_the_command_prints_a_valid_json_schema(touchstone):
    printed = touchstone("config", "schema", expect=0).json()
    Draft202012Validator.check_schema(printed)
    assert printed == layer_schema()


@pytest.mark.parametrize(
    "layer",
    [
        "version = 1",
        'version = 2\nextends = ".touchstone/fleet.toml"\nloop.code.schedule = "Weekly@sun, 4:00"',
        '[[target.api.validation]]\nargv = ["make", "test"]\nenabled = true',
        '[engine]\nname = "claude"\nbudget = { audit = 5, prices.output = 8 }\n[engine.cheap]\nmodel = "small"',
        '[target.api]\npath = "api"\nevidence = [{ profile = "python" }]\n[metadata]\npackage_version = "1"',
        'execution.ssh.connect_timeout = 5\nharness.ref = "v2"\nloop.code.context.audience = ""',
    ],
)
def test_the_schema_accepts_a_partial_layer(validator, layer):
    validator.validate(tomllib.loads(layer))


@pytest.mark.parametrize(
    "layer",
    [
        "version = 3",
        'loop.code.shedule = "hourly"',
        'engine.name = "claud"',
        'engine.modle = "x"',
        'engine.cheap.modle = "x"',
        'target.api.pth = "."',
        "[[target.api.validation]]\nenabled = true",
        "loop.code.priority = 0",
        'forge.required_workflows = "ci.yml"',
    ],
)
def test_the_schema_refuses_a_mistake(validator, layer):
    assert not validator.is_valid(tomllib.loads(layer))
