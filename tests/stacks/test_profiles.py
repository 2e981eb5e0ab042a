import pytest

from touchstone.config.toml.document import parse
from touchstone.core.errors import ConfigError
from touchstone.stacks.profile_schema import check
from touchstone.system.resources import resource

PATH = ".touchstone/profiles/own.toml"
HEAD = 'name = "own"\nversion = "1"\ncategory = "framework"\n'


def test_the_built_in_profiles_keep_the_rules_of_local_ones():
    files = sorted(resource("profiles").glob("*.toml"))
    documents = [parse(file.read_bytes(), file.name) for file in files]
    assert check(documents) == []
    assert [document.data["name"] for document in documents] == [file.stem for file in files] != []


def test_a_local_gate_is_on_unless_it_says_otherwise(scan):
    gates = '[[validation]]\nargv = ["./a"]\n[[validation]]\nargv = ["./b"]\nenabled = false'
    found = scan({PATH: f'{HEAD}detect = [{{ kind = "file", path = "**/*.tf" }}]\n{gates}', "infra/main.tf": ""})
    enabled = {gate.argv[0]: gate.enabled for gate in found["."].validation}
    assert enabled == {"git": True, "./a": True, "./b": False}
    assert not found.warnings


def test_a_local_profile_replaces_the_built_in_one_of_its_name(scan):
    profile = (
        'name = "go"\nversion = "7"\ncategory = "language"\nnaming = { packages = "short" }\n'
        'detect = [{ kind = "file", path = "go.mod" }]\n'
        'validation = [{ argv = ["go", "test", "./..."], timeout_seconds = 77 }]\n'
    )
    found = scan({PATH: profile, "go.mod": "module a\nrequire b v1.0.0", "a_test.go": ""})
    assert (found["."].naming, found.detection.profile_versions["go"]) == ("go: packages short.", "7")
    [test] = [gate for gate in found["."].validation if "test" in gate.argv]
    assert (test.timeout_seconds, test.preparation) == (77, "locked-install")


def test_a_local_profile_is_detected_by_a_dependency_and_adds_its_conventions(scan):
    rule = (
        'detect = [{ kind = "dependency", ecosystem = "python", name = "Flask_Login" }]\nnaming = { views = "verbs" }'
    )
    found = scan({PATH: HEAD + rule, "api/requirements.txt": "flask-login"})
    assert (found["."].profiles, found["api"].profiles) == (("generic",), ("generic", "python", "own"))
    assert "snake_case" in found["api"].naming
    assert found["api"].naming.endswith("own: views verbs.")


def test_every_fault_in_a_local_profile_is_named_with_its_line(scan):
    with pytest.raises(ConfigError) as refusal:
        scan({PATH: HEAD + 'suported = "1"\nprotected_paths = ["../up"]\nsupported = "^4"\n'})
    assert [(each.path, each.line) for each in refusal.value.problems] == [(PATH, 4), (PATH, 5), (PATH, 6)]
    with pytest.raises(ConfigError, match='missing key "ecosystem"'):
        scan({PATH: HEAD + 'detect = [{ kind = "dependency", name = "a" }]'})
