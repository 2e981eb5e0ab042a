"""Names what is wrong when a model server of the operator's own fails, or its model gives no usable answer."""

import re
from dataclasses import dataclass

from touchstone.core.errors import TouchstoneError
from touchstone.engines.broker.endpoint import Endpoint
from touchstone.engines.common.programs import excerpt

MORE_CONTEXT = "raise it with llama.cpp's --ctx-size, Ollama's OLLAMA_CONTEXT_LENGTH or vLLM's --max-model-len"
NO_KEY = "local_url sends none; start the server without one, or use base_url with https and api_key_env"
_TOOL_CALLS = (
    "use a model that is trained to call tools, and turn them on with llama.cpp's --jinja "
    "or vLLM's --enable-auto-tool-choice and --tool-call-parser"
)
TOO_LONG = re.compile(
    r"exceed_context_size|context_length_exceeded|context size has been exceeded|max_model_len"
    r"|maximum (context|model) length|exceeds the (available )?context|(prompt|input) is too long"
    r"|exceeds the maximum number of tokens",
    re.IGNORECASE,
)
_NO_TOOLS = re.compile("does not support tools|--jinja|--enable-auto-tool-choice|--tool-call-parser")
_SET_UP = "engine-endpoint-invalid"


def refusal(endpoint: Endpoint, status: int, text: str) -> TouchstoneError | None:
    """The error for a fault in the server's setup, which a retry would not fix."""
    url, said = endpoint.url, f"(HTTP {status}: {excerpt(text)})"
    if status in (401, 402, 403):
        return TouchstoneError(_SET_UP, f"{url} asks for a key, and {NO_KEY} {said}")
    if _NO_TOOLS.search(text):
        return TouchstoneError(_SET_UP, f"{url} does not let this model call tools; {_TOOL_CALLS} {said}")
    if status in (404, 405, 501):
        fix = "check the engine's model and local_url with `touchstone doctor`, or update the server"
        message = f'{url} lacks the model, or the "{endpoint.api.spec.name}" API; {fix} {said}'
        return TouchstoneError(_SET_UP, message)
    return None


def overflow(endpoint: Endpoint, text: str) -> TouchstoneError | None:
    if not TOO_LONG.search(text):
        return None
    message = f"the context of the model at {endpoint.url} is too small; {MORE_CONTEXT} ({excerpt(text)})"
    return TouchstoneError("engine-failed", message)


@dataclass
class Observations:
    """What the broker saw a local model do in one engine call. It stays empty for any other endpoint."""

    overflow: TouchstoneError | None = None
    """Set while the latest request did not fit. The CLI may still compact its context and go on."""
    was_offered_tools: bool = False
    called_a_tool: bool = False

    def check_tools_were_used(self) -> None:
        """An audit with no tool call has read nothing, whatever its answer says."""
        if self.was_offered_tools and not self.called_a_tool:
            fix = f"{_TOOL_CALLS}. A context that is too small can also hide the tools"
            message = f"the local model never called a tool, so it read and changed nothing; {fix}"
            raise TouchstoneError("engine-failed", message)


def unusable_answer(error: TouchstoneError) -> TouchstoneError:
    fix = "a local server may ignore the answer's schema, so use a model that can keep to it unaided"
    return TouchstoneError(error.code, f"{error}; {fix}")
