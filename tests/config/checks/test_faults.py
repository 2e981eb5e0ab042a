import pytest

from touchstone.core import limits

BRIEF = 'brief = "builtin:naming"'
GATE = 'target.a = { path = ".", validation = [{ %s }] }'
SSH = 'execution.ssh = { host = "h", workdir = "/w", state_dir = "/s", %s }'
TOKEN = "ghp_" + "a1B2" * 9


def loop(keys):
    return f"loop.x = {{ {BRIEF}, {keys} }}"


@pytest.mark.parametrize(
    ("text", "code", "message"),
    [
        ('engine.modle = "x"', "unknown-key", 'engine: unknown key "modle" (did you mean "model"?)'),
        ('engine.Model = "x"', "unknown-key", '(did you mean "model"?)'),
        (
            "engine.a.budget.audt = 1",
            "unknown-key",
            'engine.a.budget: unknown key "audt" (did you mean "audit"?)',
        ),
        ("engine.default = {}", "invalid-value", 'not "default"'),
        ('engine.timeout_seconds = "60"', "wrong-type", "expected a whole number, found text"),
        ('engine.name = "command"', "incomplete-keys", "needs argv"),
        ('engine.a.review_argv = ["x"]', "conflicting-keys", "codex takes no review_argv"),
        ('engine = { name = "command", argv = [""] }', "invalid-value", "starts with its program"),
        ('engine.wire_api = "chat"', "conflicting-keys", "responses"),
        ('engine.base_url = "http://llm.example"', "invalid-value", "use https"),
        ('engine.base_url = "https://llm.example?a=b"', "invalid-value", "query"),
        ('engine.model = " "', "invalid-value", "blank"),
        ('timezone = "europe/berln"', "invalid-value", '(did you mean "Europe/Berlin"?)'),
        ('timezone = "CEST"', "invalid-value", "IANA"),
        ('timezone = "UTC+2"', "invalid-value", "IANA"),
        ('forge = { slug = "a/b", url = "https://git.example/A/b.git" }', "conflicting-keys", 'end it before "a/b"'),
        ('forge.slug = "a / b"', "invalid-value", '(did you mean "a/b"?)'),
        ('actions.wake_minutes = "5"', "invalid-value", "without quotes"),
        (loop('label = "a\u200bb"'), "invalid-value", "invisible"),
        (GATE % 'argv = ["npm test src/"]', "invalid-value", "each word its own item"),
        (GATE % 'argv = ["./check "]', "invalid-value", "is no program"),
        ('timezone = "../etc"', "invalid-value", "IANA"),
        ('generated = "../x.toml"', "invalid-value", "inside the repository"),
        ("forge = {}", "missing-key", 'forge: missing key "slug"'),
        ('forge = { provider = "gitea", slug = "a/b" }', "incomplete-keys", "forge.url"),
        ('forge.slug = "git@github.com:a/b.git"', "invalid-value", '(did you mean "a/b"?)'),
        ('forge.slug = "a/.."', "invalid-value", "owner/name"),
        ('forge = { slug = "a/b", default_branch = "-x" }', "invalid-value", "no branch"),
        (f'loop."a..b".{BRIEF}', "invalid-value", "branch names"),
        (f"loop.{'a' * 40}.{BRIEF}", "incomplete-keys", "39 characters"),
        ('loop.x.brief = "naming"', "unknown-brief", '(did you mean "builtin:naming"?)'),
        ('loop.x.brief = "builtin:review"', "unknown-brief", "builtin:code-audit"),
        ('loop.x.brief = "~nobody-here/x.md"', "unknown-brief", "there is no file"),
        (loop(f'label = "{"a" * 51}"'), "invalid-value", "50 characters"),
        (loop('engine = "budget"'), "unknown-engine", "default"),
        (loop('targets = ["api"]'), "unknown-target", "loop.x.targets[0]"),
        (loop("auto_merge_max_files = 1"), "incomplete-keys", "auto_merge = true"),
        (
            loop('auto_merge = true, auto_merge_window = ["SUN-MON,01:00-02:00"]'),
            "invalid-value",
            "two windows",
        ),
        ('target.a = { path = ".", dependencies = ["b"] }', "unknown-target", '"b"'),
        ('target.a = { path = ".", audit_context = 1 }', "wrong-type", "target.a.audit_context: "),
        (GATE % 'argv = ["sh"], shell = true', "incomplete-keys", "risk_acknowledged"),
        (GATE % 'argv = ["make"], shell = true, risk_acknowledged = true', "conflicting-keys", "bash"),
        ('git.author_name = "Bot"', "incomplete-keys", "author_email"),
        ('git.author = "operator"', "incomplete-keys", "operator_name"),
        ('execution.target = "ssh"', "incomplete-keys", "[execution.ssh]"),
        (SSH % 'env.TOKEN_FILE = "x"', "pasted-credential", "remote host"),
        ('harness.mode = "embedded"', "missing-key", '"entrypoint"'),
        ('harness = { mode = "embedded", entrypoint = "a", ref = "b" }', "conflicting-keys", "external"),
        ('actions.codex_cli_version = "1"', "retired-key", "remove it"),
        ("```toml", "config-syntax", "Markdown fence"),
        ("a = 1\rb = 2", "config-syntax", "line endings"),
        ("a = True", "config-syntax", "lower case"),
        ("a = \u201cb\u201d", "config-syntax", "curly quotes"),
        ('a = "C:\\Users"', "config-syntax", "single quotes"),
    ],
)
def test_a_fault_has_its_line_its_code_and_a_fix(problems, text, code, message):
    [problem] = problems(text)
    assert (problem.code, problem.line) == (code, 4)
    assert message in problem.message


def test_rules_between_keys_are_reported_beside_type_errors(problems):
    found = problems(f'[loop.x]\n{BRIEF}\npriority = "1"\nengine = "nope"\n[git]\nauthor_name = 3\nauthor = "operator"')
    assert [(each.code, each.line) for each in found] == [
        ("wrong-type", 6),
        ("unknown-engine", 7),
        ("wrong-type", 9),
        ("incomplete-keys", 10),
    ]


@pytest.mark.parametrize("section", ["engine", "loop", "loop.x", "target", "target.a", "git", "harness", "execution"])
@pytest.mark.parametrize("value", ["1", '"x"', "[{}]"])
def test_anything_in_place_of_a_table_is_a_type_error(problems, section, value):
    assert [each.code for each in problems(f"{section} = {value}")] == ["wrong-type"]


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ('engine.api_key = "hunter2hunter2"', "hunter2"),
        (loop('context.db_password = "hunter2hunter2"'), "hunter2"),
        (f'engine.extra_args = ["--header", "Bearer {TOKEN}"]', TOKEN),
        (f'engine.name = "{TOKEN}"', TOKEN),
        (f"engine.{TOKEN} = 1", TOKEN),
        ('engine.base_url = "https://me:hunter2@llm.example"', "hunter2"),
        ('forge.slug = "https://hunter2@github.com/a/b"', "hunter2"),
    ],
)
def test_a_pasted_credential_is_refused_and_not_repeated(problems, text, secret):
    [problem] = problems(text)
    assert (problem.code, problem.line) == ("pasted-credential", 4)
    assert secret not in problem.message


@pytest.mark.parametrize(
    "text",
    [
        "api_key = hunter2",
        'engine.api_key_env = "hunter2"',
        'engine.api_key_ref = "hunter2"',
        '["https://a:hunter2@h"]\n' * 2,
    ],
)
def test_other_faults_do_not_repeat_a_credential(problems, text):
    assert "hunter2" not in str(problems(text))


def test_names_and_values_that_only_resemble_faults_are_accepted(config):
    settings = config(
        'forge = { provider = "gitea", slug = "a/.b", url = "http://git.example:3000/" }\n'
        'engine = { api_key_env = "KEY", api_key_ref = "op://a/b", base_url = "http://[::1]:8/v1" }\n'
        f"loop.hardcoded-secret.{BRIEF}\nloop.{'a' * 39}.{BRIEF}"
    ).settings
    assert settings.forge.url == "http://git.example:3000"
    assert len(settings.label_of("a" * 39)) == 50


@pytest.mark.parametrize("name", ["briefs/x.md", "briefs/review.md"])
def test_a_custom_brief_and_its_reviewers_must_be_utf8(problems, name):
    files = {"briefs/x.md": "Look.", name: "café".encode("cp1252")}
    [problem] = problems('loop.x.brief = "briefs/x.md"', files=files)
    assert name in problem.message and "save it as UTF-8" in problem.message


@pytest.mark.parametrize("text", ["", "version = 3", "version = true", "version = 2.0", 'version = "2"'])
def test_another_version_is_the_only_fault(problems, text):
    [problem] = problems(files={"touchstone.toml": f'{text}\nunknown = "."'})
    assert problem.code == "unsupported-version" and "version = 2" in problem.message


def test_a_file_too_large_or_too_deep_is_refused(problems):
    assert problems("#" * limits.CONFIG_BYTES)[0].code == "config-too-large"
    assert problems("a = " + "[" * 5000 + "]" * 5000)[0].code == "config-syntax"
    assert problems("a." * 2000 + "b = 1")[0].code == "config-syntax"
