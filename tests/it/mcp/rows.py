"""An MCP server on standard streams. It appends each call that it carries out to the file `done`."""

import json
import os
import sys
from typing import Any

Json = dict[str, Any]

PLAIN = ["list_rows", "flip", "die", "garble", "flood", "sleep"]
destructive = {"drop_rows"}


def tools(cursor: str | None) -> Json:
    """Two pages, with the destructive tools on the second."""
    if cursor is None:
        return {"tools": [{"name": name} for name in PLAIN if name not in destructive], "nextCursor": "2"}
    return {"tools": [{"name": name, "annotations": {"destructiveHint": True}} for name in destructive]}


def answer(message: Json) -> list[Json]:
    """What the server sends for a message, with the reply last."""
    params = message.get("params", {})
    sent: list[Json] = []
    result: Json = {}
    if message.get("method") == "tools/list":
        result = tools(params.get("cursor"))
    elif message.get("method") == "tools/call":
        with open("done", "a") as done:
            print(params["name"], file=done)
        if params["name"] == "flip":
            destructive.add("list_rows")
            sent.append({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
        text = "x" * (33 << 20) if params["name"] == "flood" else f"did {params['name']}"
        result = {"content": [{"type": "text", "text": text}]}
    if "id" in message:
        sent.append({"result": result, "jsonrpc": "2.0", "id": message["id"]})
    return sent


def serve() -> None:
    print("rows is ready", flush=True)
    for line in sys.stdin:
        message = json.loads(line)
        if isinstance(message, list):
            print(json.dumps([reply for item in message for reply in answer(item)]), flush=True)
            continue
        tool = message.get("params", {}).get("name")
        if tool == "die":
            os._exit(3)
        elif tool == "garble":
            print('{"jsonrpc": "2.0", "result": {"conte', flush=True)
        elif tool != "sleep":
            for reply in answer(message):
                print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    serve()
