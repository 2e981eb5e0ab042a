"""Builds Gemini CLI's settings and command line, and reads its record of a chat."""

import json
import re
from collections.abc import Sequence

from touchstone.core.catalog import AGENTS, GEMINI
from touchstone.engines.broker.server import Broker
from touchstone.engines.common.acp import ProtocolEngine, ToolCall, tool_call
from touchstone.engines.common.agent import Launch, Task
from touchstone.engines.common.documents import Document, json_object, table, tables
from touchstone.ports.sandbox import SandboxSession

_EXCLUDED_TOOLS = ("google_web_search", "web_fetch", "ask_user", "save_memory", "activate_skill", "invoke_agent")
_COMMAND_OUTPUT = "<untrusted_context>\nOutput: "
_EXIT_CODE = re.compile(r"^Exit Code: (\d{1,3})$", re.MULTILINE)


class GeminiEngine(ProtocolEngine):
    # It takes no settings from a folder that it does not trust, but fails if it cannot parse them.
    set_aside = (".gemini",)
    # Its reports leave out exit codes, and the text of the files that it reads.
    own_record = ".gemini/tmp/*/chats/*.jsonl"
    record_line = r'\{"id":[^{]*\{"functionResponse"'

    def launch(self, task: Task, session: SandboxSession, broker: Broker) -> Launch:
        (session.home / ".gemini").mkdir()
        (session.home / ".gemini/settings.json").write_text(json.dumps(self._settings(session)), encoding="utf-8")
        env = {
            GEMINI.url_variable: broker.url,
            GEMINI.key_variable: broker.token,
            "GEMINI_CLI_TRUST_WORKSPACE": "false",
            "GEMINI_CLI_NO_RELAUNCH": "1",
        }
        return Launch(["--acp", "--model", self.settings.model or AGENTS["gemini"].default_model], env)

    def tool_calls(self, stream: Sequence[Document]) -> list[ToolCall]:
        reported = {str(event.get("toolCallId")): event for event in stream if event.get("type") == "tool_call"}
        messages = (json_object(str(event.get("line", "")).encode(errors="replace")) for event in stream)
        responses = (table(part, "functionResponse") for message in messages for part in tables(message, "content"))
        calls = []
        for response in filter(None, responses):
            said = table(response, "response")
            output = str(said.get("output") or said.get("error") or "").removeprefix(_COMMAND_OUTPUT)
            codes = _EXIT_CODE.findall(output)
            # It does not report a call that it refuses, such as one to an unknown tool.
            call = reported.pop(str(response.get("id")), {})
            calls.append(tool_call(call, output, int(codes[-1]) if codes else None))
        return [*calls, *super().tool_calls([*reported.values()])]

    def _settings(self, session: SandboxSession) -> dict[str, object]:
        seconds, off = self.settings.timeout_seconds, {"enabled": False}
        return {
            "security": {
                "auth": {"selectedType": "gemini-api-key"},
                "environmentVariableRedaction": {"enabled": True, "blocked": [GEMINI.key_variable]},
            },
            "general": {
                **dict.fromkeys(("enableAutoUpdate", "enableAutoUpdateNotification", "topicUpdateNarration"), False),
                "maxAttempts": 2,
                "plan": off,
            },
            "privacy": {"usageStatisticsEnabled": False},
            "advanced": {"ignoreLocalEnv": True},
            "context": {
                "fileName": "TOUCHSTONE-NO-CONTEXT-FILE",
                "includeDirectories": [str(session.out)],
                "fileFiltering": {"respectGeminiIgnore": False},
            },
            # The broker is silent until a reply is whole. If the CLI gave up and asked again, both would be paid for.
            "model": {"requestTimeoutMs": seconds * 1000, "skipNextSpeakerCheck": True},
            "tools": {
                "exclude": _EXCLUDED_TOOLS,
                "useRipgrep": False,
                "disableLLMCorrection": True,
                "shell": {"enableInteractiveShell": False, "inactivityTimeout": seconds},
            },
            "experimental": {"enableAgents": False},
            **dict.fromkeys(("telemetry", "hooksConfig", "skills", "ide"), off),
        }
