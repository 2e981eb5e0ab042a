"""Every adapter, as plain data. Other code asks a row what an adapter can do, and never compares against its name."""

from typing import NamedTuple


class ApiSpec(NamedTuple):
    """A model API. Its protocol is in `engines/broker/apis.py`."""

    vendor_url: str
    key_variable: str
    url_variable: str
    account_variables: dict[str, str]
    """Each variable that chooses among a key's accounts, and the header that carries its value."""


class LoginSpec(NamedTuple):
    """Where an agent CLI keeps the login of a subscription."""

    factory: str
    """`module:attribute` of its `Login` class."""
    folder_variable: str
    default_folder: str
    file: str
    token_variable: str | None = None
    """Holds a token that is used instead of the file."""


class AgentSpec(NamedTuple):
    """An agent CLI. Its program on PATH, and the extra that installs it, have the engine's name."""

    title: str
    api: ApiSpec
    login: LoginSpec
    package: str
    """The Python package that bundles the program."""
    path_in_package: str
    root_marker: str | None = None
    """A file that marks the root folder of an installation found on PATH."""
    refuses_chat: bool = False
    """Whether `wire_api = "chat"` is an error."""


class EngineSpec(NamedTuple):
    name: str
    factory: str
    """`module:attribute` of what takes the engine's settings and gives an `Engine`."""
    agent: AgentSpec | None = None
    """None for an engine that runs the user's own `argv`."""
    follows_prompt: bool = True
    """Whether the prompt steers it. If not, one run covers every file."""

    @property
    def metered(self) -> bool:
        """Whether it calls a model through the broker, which counts tokens and money."""
        return self.agent is not None

    @property
    def endpoint_variables(self) -> tuple[str, ...]:
        """The variables that choose its server and account."""
        return (self.agent.api.url_variable, *self.agent.api.account_variables) if self.agent else ()


class ForgeSpec(NamedTuple):
    name: str
    factory: str
    """`module:attribute` of what takes the forge's settings, an origin and a cache folder, and gives a `Forge`."""
    title: str
    self_hosted_title: str = ""
    """What a customer's own server is called."""
    lister: str = ""
    """`module:attribute` of what takes the forge's settings and an owner, and gives that owner's repositories."""
    token_variable: str = ""
    app_variables: tuple[str, ...] = ()
    """The variables of an App that can sign in instead of the token."""
    other_token_variables: tuple[str, ...] = ()
    """The variables in which its other clients keep a token."""
    package_addresses: tuple[str, ...] = ()
    """Where its own package registries are, given the server's `{url}` and `{host}`."""
    default_url: str = ""
    """The server to use when `forge.url` is not set."""
    default_hosts: tuple[str, ...] = ()
    """Every host that the default server has in a clone address."""
    other_hosts: tuple[str, ...] = ()
    """Other hosts that are known to run this forge. One that starts with a dot matches every subdomain."""
    hosted: bool = True
    """Whether it is a server. Otherwise it is a bare repository on this machine, and needs no credential."""
    has_actions: bool = False
    """Whether Touchstone can run there as a GitHub Actions workflow."""
    may_hide_checks: bool = False
    """Whether a token can lack the permission to read a commit's checks."""

    @property
    def needs_url(self) -> bool:
        return self.hosted and not self.default_url

    def runs_on(self, host: str) -> bool:
        domains = tuple(each for each in self.other_hosts if each.startswith("."))
        return host in (*self.default_hosts, *self.other_hosts) or host.endswith(domains)


ANTHROPIC = ApiSpec(
    "https://api.anthropic.com",
    key_variable="ANTHROPIC_API_KEY",
    url_variable="ANTHROPIC_BASE_URL",
    account_variables={"ANTHROPIC_WORKSPACE_ID": "anthropic-workspace-id"},
)
OPENAI = ApiSpec(
    "https://api.openai.com/v1",
    key_variable="OPENAI_API_KEY",
    url_variable="OPENAI_BASE_URL",
    account_variables={"OPENAI_ORGANIZATION": "openai-organization", "OPENAI_PROJECT": "openai-project"},
)
ENGINES = {
    spec.name: spec
    for spec in (
        EngineSpec(
            "codex",
            "touchstone.engines.codex.engine:CodexEngine",
            AgentSpec(
                "Codex",
                OPENAI,
                LoginSpec("touchstone.engines.codex.login:CodexLogin", "CODEX_HOME", "~/.codex", "auth.json"),
                package="codex_cli_bin",
                path_in_package="bin/codex",
                root_marker="codex-package.json",
                refuses_chat=True,
            ),
        ),
        EngineSpec(
            "claude",
            "touchstone.engines.claude.engine:ClaudeEngine",
            AgentSpec(
                "Claude Code",
                ANTHROPIC,
                LoginSpec(
                    "touchstone.engines.claude.login:ClaudeLogin",
                    "CLAUDE_CONFIG_DIR",
                    "~/.claude",
                    ".credentials.json",
                    token_variable="CLAUDE_CODE_OAUTH_TOKEN",
                ),
                package="claude_agent_sdk",
                path_in_package="_bundled/claude",
            ),
        ),
        EngineSpec("command", "touchstone.engines.command.engine:CommandEngine", follows_prompt=False),
    )
}
DEFAULT_ENGINE = "codex"
AGENTS = {name: agent for name in sorted(ENGINES) if (agent := ENGINES[name].agent)}
ARGV_ENGINES = tuple(name for name in ENGINES if name not in AGENTS)
APP_ID_VARIABLE, APP_KEY_VARIABLE = APP_VARIABLES = ("TOUCHSTONE_APP_ID", "TOUCHSTONE_APP_PRIVATE_KEY")
FORGES = {
    spec.name: spec
    for spec in (
        ForgeSpec(
            "github",
            "touchstone.forges.github.client:open_forge",
            title="GitHub",
            self_hosted_title="GitHub Enterprise",
            lister="touchstone.forges.github.client:list_repositories",
            token_variable="GH_TOKEN",
            app_variables=APP_VARIABLES,
            other_token_variables=("GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"),
            package_addresses=(
                *(f"https://{kind}{part}.{{host}}/" for part in (".pkg", "") for kind in ("npm", "maven", "nuget")),
                "{url}/_registry/",
            ),
            default_url="https://github.com",
            default_hosts=("github.com", "www.github.com", "ssh.github.com"),
            other_hosts=(".ghe.com",),
            has_actions=True,
            may_hide_checks=True,
        ),
        ForgeSpec(
            "gitea",
            "touchstone.forges.gitea.client:open_forge",
            title="Gitea",
            self_hosted_title="Gitea",
            lister="touchstone.forges.gitea.client:list_repositories",
            token_variable="GITEA_TOKEN",
            package_addresses=("{url}/api/packages/",),
            other_hosts=("gitea.com", "codeberg.org"),
        ),
        ForgeSpec("local", "touchstone.forges.local.client:open_forge", title="the local forge", hosted=False),
    )
}
DEFAULT_FORGE, LOCAL_FORGE = FORGES["github"], FORGES["local"]
HOSTED_FORGES = {name: spec for name, spec in FORGES.items() if spec.hosted}
# Each module in stacks/ecosystems, with its package managers. A folder with several packages is named after the first.
ECOSYSTEMS = {
    "node": ("npm", "pnpm", "yarn", "bun"),
    "python": ("uv", "poetry", "pdm", "pip"),
    "cargo": ("cargo",),
    "go": ("go",),
    "dotnet": ("dotnet",),
    "java": ("maven", "gradle"),
}
PACKAGE_MANAGERS = tuple(manager for managers in ECOSYSTEMS.values() for manager in managers)
TEST_SERVICES = ("postgresql", "redis")
# What ast-grep parses, with the endings of its files. The parser is given each file under the first.
PARSED_LANGUAGES = {
    "Bash": "sh bash bats ksh zsh",
    "C": "c",
    "C#": "cs",
    "C++": "cpp cc cxx c++ cu ino h hh hpp hxx",
    "CSS": "css scss",
    "Dart": "dart",
    "Elixir": "ex exs",
    "Go": "go",
    "Haskell": "hs",
    "HCL": "tf hcl nomad",
    "HTML": "html htm xhtml",
    "Java": "java",
    "JavaScript": "js jsx mjs cjs",
    "JSON": "json",
    "Kotlin": "kt kts",
    "Lua": "lua",
    "Markdown": "md markdown mdx",
    "Nix": "nix",
    "PHP": "php",
    "Python": "py pyi pyw bzl",
    "Ruby": "rb rake gemspec",
    "Rust": "rs",
    "Scala": "scala sc sbt",
    "Solidity": "sol",
    "Swift": "swift",
    "TSX": "tsx",
    "TypeScript": "ts mts cts",
    "YAML": "yml yaml",
    "Zig": "zig",
}
# The tools that a loop's source may name in place of a SARIF command.
LINTERS = ("ruff", "eslint", "semgrep", "ast-grep")


def list_hosted_forges(template: str, separator: str = " or ") -> str:
    """For messages: `--provider {name}` gives "--provider github or --provider gitea"."""
    return separator.join(template.format(**spec._asdict()) for spec in HOSTED_FORGES.values())
