"""A scripted model endpoint for the real Claude Code and Codex CLIs.

It speaks Anthropic's Messages API and OpenAI's Responses API, under any path prefix.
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

    with ScriptedModel(steps, token="made-up") as model:
        ...  # base_url = model.url
        model.requests  # [{"time", "method", "path", "headers", "body"}, ...]
"""

import contextlib
import json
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


def openai_events(step, request, n):
    fresh, cached, output = step.get("usage", DEFAULT_USAGE)
    usage = {
        "input_tokens": fresh + cached,
        "input_tokens_details": {"cached_tokens": cached},
        "output_tokens": output,
        "total_tokens": fresh + cached + output,
        **step.get("more_usage", {}),
    }
    return [
        {"type": "response.output_item.done", "item": openai_item(step, request, n)},
        {"type": "response.completed", "response": {"id": f"resp_{n}", "usage": usage, **step.get("served", {})}},
    ]


ROUTES = {"messages": anthropic_events, "responses": openai_events}


def failing_events(route, step, request, n):
    error = step["stream_error"]
    begun = ROUTES[route](step["after"], request, n) if "after" in step else []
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
        given = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
        if self.server.token not in (None, given):
            return self.fail(BAD_TOKEN)
        if route == "messages/count_tokens":
            return self.reply(200, {"input_tokens": DEFAULT_USAGE[0]})
        if route not in ROUTES or body is None:
            return self.fail(NOT_FOUND)
        step, n = self.server.next_step()
        time.sleep(step.get("delay", 0))
        if "status" in step:
            return self.fail(step)
        if "stream_error" in step:
            return self.stream(step, failing_events(route, step, body, n))
        events = ROUTES[route](step, body, n)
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
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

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

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exc):
        self.shutdown()
        self.server_close()
