"""Builds OpenCode's configuration and command line."""

import json

from touchstone.core.catalog import AGENTS, ANTHROPIC, CHAT, OPENAI
from touchstone.engines.broker.server import Broker
from touchstone.engines.common.acp import ProtocolEngine
from touchstone.engines.common.agent import Launch, Task
from touchstone.ports.sandbox import SandboxSession

# For each API, a provider's name and its client. Under a vendor's name, OpenCode knows the limits of its models.
_PROVIDERS = {
    CHAT.name: ("broker", "@ai-sdk/openai-compatible"),
    OPENAI.name: ("openai", "@ai-sdk/openai"),
    ANTHROPIC.name: ("anthropic", "@ai-sdk/anthropic"),
}
_SWITCHED_OFF = (
    *("PROJECT_CONFIG", "CLAUDE_CODE", "EXTERNAL_SKILLS", "DEFAULT_PLUGINS"),
    *("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "EMBEDDED_WEB_UI", "FFF"),
)
# Its search tools would download ripgrep, so the model searches through the shell.
_ALLOWED = ("bash", "read", "edit", "todowrite", "external_directory", "doom_loop")
# It would ask for 32,000 tokens, and vLLM refuses a request that cannot fit. A context of 0 means an unknown one.
_LOCAL_LIMITS = {"limit": {"context": 0, "output": 8192}}
_SUBCOMMAND = "acp"
_PLUGIN_LIBRARY = "@opencode-ai/plugin"


class OpenCodeEngine(ProtocolEngine):
    # It runs the plugins that these name, even with --pure and with the project's configuration switched off.
    set_aside = (".opencode", "opencode.json", "opencode.jsonc")

    def launch(self, task: Task, session: SandboxSession, broker: Broker) -> Launch:
        folder = session.home / ".config/opencode"
        # Unless this library seems to be installed, OpenCode fetches it.
        (folder / "node_modules").mkdir(parents=True)
        locked = {"packages": {"": {"dependencies": {_PLUGIN_LIBRARY: "*"}}}}
        (folder / "package-lock.json").write_text(json.dumps(locked), encoding="utf-8")
        # In a file, the token stays out of the environment of the repository's own tests.
        (folder / "opencode.json").write_text(json.dumps(self._configuration(task, broker)), encoding="utf-8")
        env = {f"OPENCODE_DISABLE_{name}": "1" for name in _SWITCHED_OFF}
        return Launch([_SUBCOMMAND, "--pure"], env | {"OPENCODE_EXPERIMENTAL_DISABLE_FILEWATCHER": "1"})

    def _configuration(self, task: Task, broker: Broker) -> dict[str, object]:
        model = self.settings.model or AGENTS["opencode"].default_model
        provider, client = _PROVIDERS[broker.api.spec.name]
        # The broker is silent until a reply is whole. If OpenCode gave up and asked again, both would be paid for.
        timeouts = dict.fromkeys(("timeout", "headerTimeout", "chunkTimeout"), self.settings.timeout_seconds * 1000)
        options = {"baseURL": f"{broker.url}/v1", "apiKey": broker.token, **timeouts}
        # Many servers of Chat Completions refuse an effort.
        effort = {"reasoningEffort": task.effort} if broker.api.spec == OPENAI else {}
        # Without a variant of this name it takes the model's first, which has the least reasoning.
        models = {model: {"variants": {"default": effort}, **(_LOCAL_LIMITS if self._endpoint.is_local else {})}}
        return {
            "model": f"{provider}/{model}",
            "small_model": f"{provider}/{model}",
            "enabled_providers": [provider],
            "provider": {provider: {"npm": client, "options": options, "models": models}},
            "permission": {"*": "deny", **dict.fromkeys(_ALLOWED, "allow")},
            "agent": {"title": {"disable": True}},
            "share": "disabled",
            # Formatters and language servers are the repository's programs.
            **dict.fromkeys(("formatter", "lsp", "snapshot", "autoupdate"), False),
        }
