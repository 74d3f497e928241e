"""A model that speaks Anthropic's Messages API and OpenAI's Responses API, and runs a command with that as its server.

usage: scripted_model.py LOG COMMAND...

A prompt is a JSON list of tool calls, which the model makes in order, or a key of such a list in
~/prompts.json. Each request is appended to LOG.
"""

import json
import os
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PROMPTS_FILE = Path.home() / "prompts.json"
PROMPTS = json.loads(PROMPTS_FILE.read_text()) if PROMPTS_FILE.exists() else {}


def remaining_calls(request):
    calls = []
    for message in request["messages"]:
        content = message["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] == "tool_result":
                calls = calls[1:]
            elif message["role"] == "user" and block.get("text", "").startswith("[["):
                calls = json.loads(block["text"])
            elif message["role"] == "user":
                calls = PROMPTS.get(block.get("text", "").strip(), calls)
    return calls if request.get("tools") else []


def events(request):
    calls = remaining_calls(request)
    if calls:
        name, arguments = calls[0]
        block = {"type": "tool_use", "id": f"call_{uuid.uuid4().hex}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    else:
        block = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": "Done."}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{uuid.uuid4().hex}", "role": "assistant", "model": request["model"]}
    return [
        {"type": "message_start", "message": {**message, "type": "message", "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if calls else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def responses_events(request):
    calls = []
    for item in request["input"]:
        if item.get("type", "").endswith("_call_output"):
            calls = calls[1:]
        elif item.get("role") == "user" and item["content"][-1].get("text", "").startswith("[["):
            calls = json.loads(item["content"][-1]["text"])
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    if calls:
        # Codex has its model call tools from JavaScript.
        name, arguments = calls[0]
        code = f"text(await tools.{name}({json.dumps(arguments)}))"
        item = {"type": "custom_tool_call", "call_id": f"call_{uuid.uuid4().hex}", "name": "exec", "input": code}
    response = {"id": f"resp_{uuid.uuid4().hex}"}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": response},
    ]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with open(sys.argv[1], "a") as log:
            print(json.dumps(request.get("messages") or request["input"]), file=log)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in responses_events(request) if "input" in request else events(request):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
os.environ["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{server.server_port}"
os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{server.server_port}/v1"
sys.exit(subprocess.call(sys.argv[2:]))
