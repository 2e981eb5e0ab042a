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
    hosted: bool
    """Whether it is a server. Otherwise it is a bare repository on this machine, and needs no credential."""
    token_variable: str | None = None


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
FORGES = {
    spec.name: spec
    for spec in (
        ForgeSpec("github", "touchstone.forges.github.client:open_forge", hosted=True, token_variable="GH_TOKEN"),
        ForgeSpec("gitea", "touchstone.forges.gitea.client:open_forge", hosted=True, token_variable="GITEA_TOKEN"),
        ForgeSpec("local", "touchstone.forges.local.client:open_forge", hosted=False),
    )
}
