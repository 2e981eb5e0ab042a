"""A scripted model endpoint for the real agent CLIs.

It speaks Anthropic's Messages, OpenAI's Responses and Chat Completions, and Gemini's API, under any path prefix.
Over the last two, the steps use the tools of OpenCode and of Gemini CLI.
Each model request takes one step of the script:

    {"shell": "make test"}            run a command with the CLI's shell tool
    {"write": PATH, "content": TEXT}  create a file with the CLI's edit tool
    {"final": {...}}                  give the structured answer
    {"text": "..."}                   give plain text and end the turn
    {"tool": NAME, "input": ...}      call any tool (for Codex, a str input is a custom tool call)
    {"status": 429, "error": {...}, "headers": {...}}    fail with an HTTP error
    {"stream_error": {...}}           fail with an error event in a stream; with "after": STEP, once its output is sent

A step may add "delay" (seconds), "cut" (end the stream halfway), "hold" (a threading.Event to wait for
halfway), "usage" ([input, cached, output]), "more_usage" and "served" (more keys for the reply's usage and for the
reply), "headers" or "repeat" (never advance). A final finding may leave out the
keys that the schema requires but a test does not care about: see `complete`. Past the end of the script
every request is refused for lack of credit. Codex has no edit tool for a model outside its catalogue.
OpenCode and Gemini CLI answer in a file, so for them "final" is a command, and the request after it uses no step.

    with ScriptedModel(steps, token="made-up") as model:
        ...  # base_url = model.url
        model.requests  # [{"time", "method", "path", "headers", "body"}, ...]
"""

import contextlib
import json
import re
import shlex
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DEFAULT_USAGE = (1000, 200, 50)
NO_CREDIT = {
    "status": 429,
    "error": {"type": "insufficient_quota", "code": "insufficient_quota", "message": "script exhausted"},
    "headers": {"x-should-retry": "false"},
}
BAD_TOKEN = {"status": 401, "error": {"type": "authentication_error", "message": "invalid key"}}
NOT_FOUND = {"status": 404, "error": {"type": "not_found_error", "message": "not scripted"}}


def complete(answer):
    """A finding as a model bound by the schema gives it: with every key."""
    if answer.get("status") == "none":
        answer = {"risk": "low", "title": "", "commit_subject": "", "rationale": "", **answer}
    return {"tests": [], "defect": None, **answer} if "status" in answer else answer


def is_opencode(request):
    return any(tool.get("name") == "bash" for tool in request.get("tools") or [])


def for_opencode(step, request):
    """The step with OpenCode's tools, which are the same over every API."""
    text, name, args = text_or_call(step, request, "bash", ("write", "filePath"))
    kept = {key: value for key, value in step.items() if key not in ("shell", "write", "final")}
    return kept | ({"tool": name, "input": args} if name else {"text": text})


def anthropic_tool_call(step):
    if "shell" in step:
        return "Bash", {"command": step["shell"]}
    if "write" in step:
        return "Write", {"file_path": step["write"], "content": step["content"]}
    if "final" in step:
        return "StructuredOutput", complete(step["final"])
    return step["tool"], step["input"]


def anthropic_events(step, request, n):
    if "text" in step:
        block, stop = {"type": "text", "text": ""}, "end_turn"
        delta = {"type": "text_delta", "text": step["text"]}
    else:
        name, args = anthropic_tool_call(step)
        block, stop = {"type": "tool_use", "id": f"toolu_{n}", "name": name, "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(args)}
    fresh, cached, output = step.get("usage", DEFAULT_USAGE)
    message = {
        "id": f"msg_{n}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": [],
        "usage": {"input_tokens": fresh, "cache_read_input_tokens": cached, "output_tokens": 1},
    }
    message["usage"] |= step.get("more_usage", {})
    message |= step.get("served", {})
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": output}},
        {"type": "message_stop"},
    ]


def anthropic_message(events):
    """The same answer unstreamed: Claude Code asks for this after broken streams."""
    start, opened, chunk, _, closing, _ = events
    delta, message = chunk["delta"], start["message"]
    filled = {"text": delta["text"]} if "text" in delta else {"input": json.loads(delta["partial_json"])}
    return {
        **message,
        **closing["delta"],
        "content": [{**opened["content_block"], **filled}],
        "usage": {**message["usage"], **closing["usage"]},
    }


def uses_code_mode(request):
    """Newer Codex models get one JavaScript `exec` tool in place of direct tools."""
    return not any(tool.get("name") == "exec_command" for tool in request.get("tools") or [])


def openai_item(step, request, n):
    if "text" in step or "final" in step:
        text = step["text"] if "text" in step else json.dumps(complete(step["final"]))
        return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    if "shell" in step:
        name, args = "exec_command", {"cmd": step["shell"]}
    elif "write" in step:
        added = "".join(f"+{line}\n" for line in step["content"].splitlines())
        name, args = "apply_patch", f"*** Begin Patch\n*** Add File: {step['write']}\n{added}*** End Patch\n"
    else:
        name, args = step["tool"], step["input"]
    if "tool" not in step and uses_code_mode(request):
        name, args = "exec", f"text(await tools.{name}({json.dumps(args)}))"
    if isinstance(args, str):
        return {"type": "custom_tool_call", "call_id": f"call_{n}", "name": name, "input": args}
    return {"type": "function_call", "call_id": f"call_{n}", "name": name, "arguments": json.dumps(args)}


def opening_events(item, request, n):
    """OpenCode's client takes an item only if it has an id and a status, and was announced."""
    item |= {"id": f"item_{n}", "status": "completed"}
    yield {"type": "response.created", "response": {"id": f"resp_{n}", "created_at": 1, "model": request["model"]}}
    yield {"type": "response.output_item.added", "output_index": 0, "item": item}
    for part in item.get("content", ()):
        yield {"type": "response.output_text.delta", "item_id": item["id"], "delta": part["text"]}


def openai_events(step, request, n):
    fresh, cached, output = step.get("usage", DEFAULT_USAGE)
    usage = {
        "input_tokens": fresh + cached,
        "input_tokens_details": {"cached_tokens": cached},
        "output_tokens": output,
        "total_tokens": fresh + cached + output,
        **step.get("more_usage", {}),
    }
    item = openai_item(step, request, n)
    return [
        *(opening_events(item, request, n) if is_opencode(request) else ()),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{n}", "usage": usage, **step.get("served", {})}},
    ]


def answers_in_a_file(step, request):
    return "final" in step and bool(request.get("tools"))


def text_or_call(step, request, shell, write):
    """The text of a step, or else its tool's name and arguments. `write` is the tool's name and its key for a path."""
    if "final" in step:
        text = json.dumps(complete(step["final"]))
        saved = {"shell": f'printf %s {shlex.quote(text)} > "$TOUCHSTONE_RESULT"'}
        step = saved if answers_in_a_file(step, request) else {"text": text}
    if "text" in step:
        return step["text"], None, None
    if "shell" in step:
        return None, shell, {"command": step["shell"], "description": "A scripted command"}
    if "write" in step:
        return None, write[0], {write[1]: step["write"], "content": step["content"]}
    return None, step["tool"], step["input"]


def chat_events(step, request, n):
    text, name, args = text_or_call(step, request, "bash", ("write", "filePath"))
    function = {"name": name, "arguments": json.dumps(args)}
    calls = [{"index": 0, "id": f"call_{n}", "type": "function", "function": function}]
    delta = {"role": "assistant", "content": text} | ({"tool_calls": calls} if name else {})
    fresh, cached, output = step.get("usage", DEFAULT_USAGE)
    usage = {
        "prompt_tokens": fresh + cached,
        "prompt_tokens_details": {"cached_tokens": cached},
        "completion_tokens": output,
        "total_tokens": fresh + cached + output,
        **step.get("more_usage", {}),
    }
    chunk = {"id": f"chatcmpl-{n}", "object": "chat.completion.chunk", "created": 1, "model": request.get("model")}
    chunk |= step.get("served", {})
    reason = "tool_calls" if name else "stop"
    if not request.get("stream"):
        choice = {"index": 0, "message": delta, "finish_reason": reason}
        return [{**chunk, "object": "chat.completion", "choices": [choice], "usage": usage}]
    events = [
        {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": reason}]},
    ]
    asked = (request.get("stream_options") or {}).get("include_usage")
    return [*events, {**chunk, "choices": [], "usage": usage}] if asked else events


def gemini_events(step, request, n):
    text, name, args = text_or_call(step, request, "run_shell_command", ("write_file", "file_path"))
    part = {"functionCall": {"name": name, "args": args}, "thoughtSignature": "c2lnbmVk"} if name else {"text": text}
    fresh, cached, output = step.get("usage", DEFAULT_USAGE)
    prompt = {"promptTokenCount": fresh + cached, "cachedContentTokenCount": cached}
    usage = {**prompt, "candidatesTokenCount": output, "totalTokenCount": fresh + cached + output}
    chunk = {"responseId": f"r{n}", "modelVersion": request["model"], **step.get("served", {})}
    said = {"content": {"role": "model", "parts": [part]}}
    last = {"finishReason": "STOP", "content": {"role": "model", "parts": [{"text": ""}]}}
    closing = {**chunk, "usageMetadata": usage | step.get("more_usage", {})}
    if not request["stream"]:
        return [{**closing, "candidates": [last | said]}]
    return [{**chunk, "candidates": [said], "usageMetadata": prompt}, {**closing, "candidates": [last]}]


ROUTES = {
    "messages": anthropic_events,
    "responses": openai_events,
    "chat/completions": chat_events,
    "generateContent": gemini_events,
    "streamGenerateContent": gemini_events,
}
# The routes whose events have no type, and whose unstreamed reply is one event.
UNTYPED = ("chat/completions", "generateContent", "streamGenerateContent")


def failing_events(route, step, request, n):
    error = step["stream_error"]
    begun = ROUTES[route](step["after"], request, n) if "after" in step else []
    if route in UNTYPED:
        return [*begun[:1], {"error": error}]
    if route == "messages":
        return [*begun[:-2], {"type": "error", "error": error}]
    return [*begun[:-1], {"type": "response.failed", "response": {"id": f"resp_{n}", "error": error}}]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def handle(self):
        with contextlib.suppress(OSError):  # The client was stopped while it waited.
            super().handle()

    def answer(self):
        headers, body = self.record()
        route = self.path.partition("?")[0].rpartition("/v1/")[2]
        if gemini := re.search(r"/models/([^/]+):(\w+)", self.path):
            route = gemini[2]
            body = body and {**body, "model": gemini[1], "stream": route.startswith("stream")}
        given = headers.get("x-api-key") or headers.get("x-goog-api-key")
        given = given or headers.get("authorization", "").removeprefix("Bearer ")
        if self.server.token not in (None, given):
            return self.fail(BAD_TOKEN)
        if route == "messages/count_tokens":
            return self.reply(200, {"input_tokens": DEFAULT_USAGE[0]})
        if route == "countTokens":
            return self.reply(200, {"totalTokens": DEFAULT_USAGE[0]})
        if route == "models" and self.server.models:
            return self.reply(200, {"object": "list", "data": self.server.models})
        if route not in ROUTES or body is None:
            return self.fail(NOT_FOUND)
        step, n = self.server.next_step()
        time.sleep(step.get("delay", 0))
        if "status" in step:
            return self.fail(step)
        if "stream_error" in step:
            return self.stream(step, failing_events(route, step, body, n))
        events = ROUTES[route](for_opencode(step, body) if is_opencode(body) else step, body, n)
        if (route in UNTYPED or is_opencode(body)) and answers_in_a_file(step, body):
            self.server.put_first({"text": "Done.", "usage": step.get("usage", DEFAULT_USAGE)})
        if route in UNTYPED and not body.get("stream"):
            return self.reply(200, events[0])
        if route == "messages" and not body.get("stream"):
            return self.reply(200, anthropic_message(events))
        return self.stream(step, events)

    do_GET = do_HEAD = do_POST = do_CONNECT = answer

    def record(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            body = json.loads(self.rfile.read(int(headers.get("content-length", 0))))
        except ValueError:
            body = None
        self.server.requests.append(
            {"time": time.time(), "method": self.command, "path": self.path, "headers": headers, "body": body}
        )
        return headers, body

    def stream(self, step, events):
        self.start(200, {"content-type": "text/event-stream", **step.get("headers", {})})
        for index, event in enumerate(events):
            if index == len(events) // 2:
                if step.get("cut"):
                    return
                if "hold" in step:
                    step["hold"].wait(60)
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        if "choices" in events[-1]:
            self.wfile.write(b"data: [DONE]\n\n")

    def fail(self, step):
        error = step.get("error", {"type": "api_error", "message": "scripted failure"})
        self.reply(step["status"], {"type": "error", "error": error}, step.get("headers"))

    def reply(self, status, document, headers=None):
        data = json.dumps(document).encode()
        self.start(status, {"content-type": "application/json", "content-length": len(data), **(headers or {})})
        self.wfile.write(data)

    def start(self, status, headers):
        self.send_response(status)
        for name, value in {**headers, "connection": "close"}.items():
            self.send_header(name, str(value))
        self.end_headers()


class ScriptedModel(ThreadingHTTPServer):
    """Serves `steps` in order. With `token`, any other key gets a 401. `tls` is an ssl.SSLContext."""

    def __init__(self, steps, token=None, host="127.0.0.1", tls=None):
        super().__init__((host, 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://{host}:{self.server_port}"
        self.token = token
        self.requests = []
        self.models = []
        self._steps = list(steps)
        self._served = 0
        self._lock = threading.Lock()

    def next_step(self):
        with self._lock:
            self._served += 1
            if not self._steps:
                return NO_CREDIT, self._served
            step = self._steps[0] if self._steps[0].get("repeat") else self._steps.pop(0)
            return step, self._served

    def put_first(self, step):
        with self._lock:
            self._steps.insert(0, step)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exc):
        self.shutdown()
        self.server_close()
