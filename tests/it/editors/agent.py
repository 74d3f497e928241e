#!/usr/bin/env python3
"""An agent for editors, in the protocol that its arguments choose.

A prompt is a shell script. One that starts with `>` is a line to send as it is, after which the
agent says the reply. One that starts with `=` is Python, whose value the agent says.
"""

import json
import os
import subprocess
import sys
from typing import Any

Json = dict[str, Any]
SEEN: list[Json] = []


def send(**message: Any) -> None:
    print(json.dumps(message), flush=True)


def shell(script: str) -> str:
    return subprocess.run(["sh", "-c", script], stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout


def work(blocks: list[Json]) -> str:
    prompt: str = blocks[-1]["text"]
    if prompt.startswith(">"):
        print(prompt[1:], flush=True)
        return sys.stdin.readline()
    if prompt.startswith("="):
        return json.dumps(eval(prompt[1:]))
    return shell(prompt)


def start_server(server: Json) -> None:
    variables = os.environ | {pair["name"]: pair["value"] for pair in server["env"]}
    subprocess.run([server["command"], *server["args"]], env=variables, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)


def start_listed(servers: Json) -> None:
    for server in servers.values():
        start_server(server | {"env": [{"name": name, "value": value} for name, value in server["env"].items()]})


def acp(method: str, params: Json) -> Json:
    if method == "initialize":
        methods = [
            {"id": "own", "name": "Own"},
            {"id": "typed", "name": "Typed", "type": "terminal"},
            {"id": "meta", "name": "Meta", "_meta": {"terminal-auth": {"command": "sh"}}},
        ]
        return {"protocolVersion": 1, "authMethods": methods}
    if method == "session/new":
        for server in params["mcpServers"]:
            start_server(server)
        modes = [{"id": name, "name": name} for name in ("default", "bypassPermissions")]
        return {"sessionId": "one", "modes": {"currentModeId": "default", "availableModes": modes}}
    if method == "session/prompt":
        update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": work(params["prompt"])}}
        send(jsonrpc="2.0", method="session/update", params={"sessionId": params["sessionId"], "update": update})
        return {"stopReason": "end_turn"}
    return {}


def app_server(method: str, params: Json) -> Json:
    if method == "turn/start":
        turn = {"threadId": params["threadId"], "turn": {"id": "turn"}}
        send(method="turn/started", params=turn)
        said = work(params["input"])
        send(method="turn/completed", params=turn)
        return {"said": said}
    if params.get("ephemeral"):
        return {"thread": {"id": "side", "ephemeral": True}}
    return {"thread": {"id": "one", "cwd": os.path.expanduser("~/project")}}


def stream_json(message: Json) -> None:
    if message["type"] == "user":
        send(type="result", session_id="one", result=work(message["message"]["content"]))


def main() -> None:
    for line in sys.stdin:
        message = json.loads(line)
        SEEN.append(message)
        if "stream-json" in sys.argv:
            stream_json(message)
        elif "id" in message and "method" in message:
            serve = app_server if "app-server" in sys.argv else acp
            send(jsonrpc="2.0", id=message["id"], result=serve(message["method"], message.get("params", {})))


main()
