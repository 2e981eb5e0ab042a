"""A small agent that speaks the Agent Client Protocol. Its argument chooses what it does with a prompt."""

import json
import os
import sys
from pathlib import Path

MODE = sys.argv[1]
ANSWER = Path(os.environ["TOUCHSTONE_RESULT"])


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def ask_for_files_and_a_terminal(repo):
    requests = {
        "fs/read_text_file": {"path": f"{repo}/app.txt"},
        "fs/write_text_file": {"path": f"{repo}/served.txt", "content": "x"},
        "terminal/create": {"command": "touch", "args": [f"{repo}/served.txt"]},
    }
    for method, params in requests.items():
        send(id=method, method=method, params={"sessionId": "s", **params})
        yield json.loads(input()).get("result")


def turn(prompt, offered, repo):
    if MODE == "crash":
        sys.exit("out of order")
    if MODE == "error":
        return {"error": {"code": -32000, "message": "Sign in first"}}
    if MODE == "hang":
        input()
    if MODE == "link":
        ANSWER.unlink(missing_ok=True)
        ANSWER.symlink_to("/proc/self/environ")
    if MODE == "ask":
        summary = json.dumps([offered, list(ask_for_files_and_a_terminal(repo)), str(Path.cwd()) == repo])
        ANSWER.write_text(json.dumps({"status": "none", "summary": summary}))
    if MODE == "forgetful" and "is missing" in prompt:
        ANSWER.write_text('\ufeff{"outcome": "planned"}\r\n', encoding="utf-8")
    return {"result": {"stopReason": "refusal" if MODE == "refuse" else "end_turn"}}


for line in sys.stdin:
    request = json.loads(line)
    params = request["params"]
    if request["method"] == "initialize":
        offered, reply = params.get("clientCapabilities", {}), {"result": {"protocolVersion": 1}}
    elif request["method"] == "session/new":
        repo, reply = params["cwd"], {"result": {"sessionId": "s"}}
    else:
        reply = turn(params["prompt"][0]["text"], offered, repo)
    send(id=request["id"], **reply)
