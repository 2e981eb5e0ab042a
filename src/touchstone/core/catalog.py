"""Every adapter, as plain data. Other code asks a row what an adapter can do, and never compares against its name."""

from typing import NamedTuple


class ApiSpec(NamedTuple):
    """A model API. Its protocol is in `engines/broker/apis.py`, and `name` is its value of `wire_api`."""

    name: str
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
    """An agent CLI. Its program on PATH, and any extra that installs it, have the engine's name."""

    title: str
    api: ApiSpec
    """The API that it speaks, unless `wire_api` names one of its engine's `other_apis`."""
    login: LoginSpec | None = None
    package: str = ""
    """The Python package that bundles the program."""
    path_in_package: str = ""
    npm_package: str = ""
    """Its maker's npm package, for a program that no Python package bundles."""
    vendor_api: ApiSpec | None = None
    """What it speaks instead of `api` when the engine names no server."""
    default_model: str = ""
    """For a program that has no usable default of its own."""
    root_marker: str | None = None
    """A file that marks the root folder of an installation found on PATH."""
    ignored_apis: tuple[str, ...] = ()
    """Values of `wire_api` that have no effect on it, and that released versions accepted."""


class EngineSpec(NamedTuple):
    name: str
    factory: str
    """`module:attribute` of what takes the engine's settings and gives an `Engine`."""
    agent: AgentSpec | None = None
    """None for an engine that runs the user's own `argv`."""
    follows_prompt: bool = True
    """Whether it acts on the prompt. If not, one run covers every file."""
    keeps_record: bool = True
    """Whether it records what its tools showed the model. If not, it is asked to say which files it read."""
    reviews_with_argv: bool = False
    """Whether the program in `argv` also reviews, so that it takes no `review_argv`."""
    other_apis: tuple[ApiSpec, ...] = ()
    """What `wire_api` may name besides its usual API."""
    chosen_api: ApiSpec | None = None

    def configured(self, wire_api: str | None, *, broker: bool, names_a_server: bool = True) -> "EngineSpec":
        """The row with an engine's settings applied.

        With `broker`, any program counts as an agent that calls a model.
        """
        if not (self.metered or broker):
            return self
        named = next((api for api in (self.api, *self.other_apis) if api and api.name == wire_api), None)
        at_the_vendor = self.agent.vendor_api if self.agent and not names_a_server else None
        return self._replace(chosen_api=named or at_the_vendor or self.api or CHAT, follows_prompt=True)

    @property
    def api(self) -> ApiSpec | None:
        """The API that the broker serves to it."""
        return self.chosen_api or (self.agent.api if self.agent else None)

    @property
    def login(self) -> LoginSpec | None:
        return self.agent.login if self.agent else None

    @property
    def metered(self) -> bool:
        """Whether it calls a model through the broker, which counts tokens and money."""
        return self.api is not None

    @property
    def endpoint_variables(self) -> tuple[str, ...]:
        """The variables that choose its server and account."""
        return (self.api.url_variable, *self.api.account_variables) if self.api else ()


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
    """Where its own package registries are, given the server's `{url}` and `{host}`. A `*` is one part of a path."""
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
    nests_groups: bool = False
    """Whether a repository's owner can be a group inside other groups."""

    @property
    def needs_url(self) -> bool:
        return self.hosted and not self.default_url

    def runs_on(self, host: str) -> bool:
        domains = tuple(each for each in self.other_hosts if each.startswith("."))
        return host in (*self.default_hosts, *self.other_hosts) or host.endswith(domains)


ANTHROPIC = ApiSpec(
    "messages",
    "https://api.anthropic.com",
    key_variable="ANTHROPIC_API_KEY",
    url_variable="ANTHROPIC_BASE_URL",
    account_variables={"ANTHROPIC_WORKSPACE_ID": "anthropic-workspace-id"},
)
OPENAI = ApiSpec(
    "responses",
    "https://api.openai.com/v1",
    key_variable="OPENAI_API_KEY",
    url_variable="OPENAI_BASE_URL",
    account_variables={"OPENAI_ORGANIZATION": "openai-organization", "OPENAI_PROJECT": "openai-project"},
)
CHAT = OPENAI._replace(name="chat")
GEMINI = ApiSpec(
    "gemini",
    "https://generativelanguage.googleapis.com",
    key_variable="GEMINI_API_KEY",
    url_variable="GOOGLE_GEMINI_BASE_URL",
    account_variables={},
)
APIS = {api.name: api for api in (OPENAI, CHAT, ANTHROPIC, GEMINI)}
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
                ignored_apis=(OPENAI.name, CHAT.name),
            ),
        ),
        EngineSpec(
            "opencode",
            "touchstone.engines.opencode.engine:OpenCodeEngine",
            # Over Chat Completions it sends `max_tokens`, which OpenAI refuses for its newer models.
            AgentSpec("OpenCode", CHAT, npm_package="opencode-ai", vendor_api=OPENAI, default_model="gpt-5.5"),
            other_apis=(OPENAI, ANTHROPIC),
        ),
        EngineSpec(
            "gemini",
            "touchstone.engines.gemini.engine:GeminiEngine",
            AgentSpec("Gemini CLI", GEMINI, npm_package="@google/gemini-cli", default_model="gemini-3.1-pro-preview"),
        ),
        EngineSpec(
            "command",
            "touchstone.engines.command.engine:CommandEngine",
            follows_prompt=False,
            keeps_record=False,
            other_apis=tuple(APIS.values()),
        ),
        EngineSpec(
            "acp",
            "touchstone.engines.acp.engine:AcpEngine",
            reviews_with_argv=True,
            other_apis=tuple(APIS.values()),
            chosen_api=CHAT,
        ),
    )
}
DEFAULT_ENGINE = "codex"
AGENTS = {name: agent for name in sorted(ENGINES) if (agent := ENGINES[name].agent)}
LOGINS = {name: agent.login for name, agent in AGENTS.items() if agent.login}
ARGV_ENGINES = tuple(name for name in ENGINES if name not in AGENTS)
FIXER_ENGINE = "command"
"""The engine that runs any program, and needs no model."""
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
        ForgeSpec(
            "gitlab",
            "touchstone.forges.gitlab.client:open_forge",
            title="GitLab",
            self_hosted_title="GitLab Self-Managed",
            lister="touchstone.forges.gitlab.client:list_repositories",
            token_variable="GITLAB_TOKEN",
            other_token_variables=("GITLAB_ACCESS_TOKEN", "GITLAB_PRIVATE_TOKEN", "GL_TOKEN", "CI_JOB_TOKEN"),
            package_addresses=(
                "{url}/api/v4/projects/*/packages/",
                "{url}/api/v4/groups/*/-/packages/",
                "{url}/api/v4/packages/",
            ),
            default_url="https://gitlab.com",
            default_hosts=("gitlab.com", "www.gitlab.com", "altssh.gitlab.com"),
            nests_groups=True,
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
