"""Every adapter, as plain data. Other code asks a row what an adapter can do, and never compares against its name."""

from typing import NamedTuple


class EngineSpec(NamedTuple):
    name: str
    factory: str
    """`module:attribute` of what takes the engine's settings and gives an `Engine`."""
    metered: bool
    """Whether it calls a model through the broker, which counts tokens and money."""
    follows_prompt: bool
    """Whether the prompt steers it. One that it does not covers every file in one run."""
    key_variable: str | None = None
    endpoint_variables: tuple[str, ...] = ()
    """The variables that choose its server and account."""


class ForgeSpec(NamedTuple):
    name: str
    factory: str
    """`module:attribute` of what takes the forge's settings, an origin and a cache folder, and gives a `Forge`."""
    hosted: bool
    """Whether it is a server. Otherwise it is a bare repository on this machine, and needs no credential."""
    token_variable: str | None = None


ENGINES = {
    spec.name: spec
    for spec in (
        EngineSpec(
            "codex",
            "touchstone.engines.codex.engine:CodexEngine",
            metered=True,
            follows_prompt=True,
            key_variable="OPENAI_API_KEY",
            endpoint_variables=("OPENAI_BASE_URL", "OPENAI_ORGANIZATION", "OPENAI_PROJECT"),
        ),
        EngineSpec(
            "claude",
            "touchstone.engines.claude.engine:ClaudeEngine",
            metered=True,
            follows_prompt=True,
            key_variable="ANTHROPIC_API_KEY",
            endpoint_variables=("ANTHROPIC_BASE_URL", "ANTHROPIC_WORKSPACE_ID"),
        ),
        EngineSpec("command", "touchstone.engines.command.engine:CommandEngine", metered=False, follows_prompt=False),
    )
}
FORGES = {
    spec.name: spec
    for spec in (
        ForgeSpec("github", "touchstone.forges.github.client:open_forge", hosted=True, token_variable="GH_TOKEN"),
        ForgeSpec("gitea", "touchstone.forges.gitea.client:open_forge", hosted=True, token_variable="GITEA_TOKEN"),
        ForgeSpec("local", "touchstone.forges.local.client:open_forge", hosted=False),
    )
}
