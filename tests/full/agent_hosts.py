"""The login and model hosts of Claude Code, Codex, Gemini and opencode, for servers.py.

There is one account. Each login or refresh issues the next tokens, and uses up the refresh token before them.
Every real token holds `REAL` and its number. What happens is logged to `seen`, after the word `agent`.
"""

import base64
import json
import os
import re
import threading
import time
from urllib.parse import parse_qsl

DOMAINS = ("anthropic.com", "claude.com", "openai.com", "chatgpt.com", "googleapis.com", "amazonaws.com", "azure.com", "githubcopilot.com")
ACCOUNT = {"chatgpt_account_id": "account", "chatgpt_plan_type": "plus", "chatgpt_user_id": "user"}
SCOPE = "user:inference user:profile user:sessions:claude_code user:mcp_servers"
USAGE = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
lock = threading.Lock()
latest = 0


def jwt(signature, lifetime):
    claims = {"email": "dev@example.test", "exp": int(time.time()) + lifetime, "https://api.openai.com/auth": ACCOUNT}
    parts = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in ({"alg": "RS256"}, claims)]
    return ".".join([*parts, signature])


def tokens(host, number):
    secret = f"REAL{number}x" + "k3Vd9Qw1" * 4
    if "openai" in host:
        return {"access_token": jwt(secret, 9999), "refresh_token": f"rt_{secret}", "id_token": jwt(f"id{secret}", 9999)}
    if "google" in host:
        return {"access_token": f"ya29.{secret}", "refresh_token": f"1//{secret}", "token_type": "Bearer"}
    account = {"account": {"uuid": "a", "email_address": "dev@example.test"}, "organization": {"uuid": "o"}}
    return {"access_token": f"sk-ant-oat01-{secret}", "refresh_token": f"sk-ant-ort01-{secret}", "scope": SCOPE, **account}


def number_in(token):
    found = re.search(r"REAL(\d+)x", token)
    return int(found[1]) if found else None


def issue(host, form, log):
    global latest
    grant = form["grant_type"]
    if "token-exchange" in grant:
        return 400, {"error": "unsupported_grant_type"}
    with lock:
        # gcloud's refresh token can be used again, and Claude Code does so for each request to Vertex.
        if latest and form.get("client_id") == "gcloud" and number_in(form["refresh_token"]) == 0:
            return 200, {**tokens(host, latest), "expires_in": 9999}
        if grant == "refresh_token" and number_in(form["refresh_token"]) != latest:
            log("agent", "stale")
            return 400, {"error": "invalid_grant"}
        latest += 1
        log("agent", grant)
        issued = {**tokens(host, latest), "expires_in": 9999}
    while os.path.exists("hold"):
        time.sleep(0.02)
    return 200, issued


def anthropic_events(request):
    message = {"id": "m", "type": "message", "role": "assistant", "model": request["model"], "content": [], "usage": USAGE}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Answered."}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": USAGE},
        {"type": "message_stop"},
    ]


def openai_events():
    item = {"id": "i", "type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Answered.", "annotations": []}]}
    response = {"id": "r", "created_at": 0, "model": "m"}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.added", "output_index": 0, "item": {**item, "content": []}},
        {"type": "response.output_text.delta", "output_index": 0, "content_index": 0, "item_id": "i", "delta": "Answered."},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": {**response, "output": [item], "usage": USAGE}},
    ]


def chat_events(request):
    """A prompt of `fetch URL` gets a call to opencode's web tool."""
    last = request["messages"][-1]
    wanted = re.search(r"fetch (https:[\w./]+)", json.dumps(last)) if last["role"] == "user" and request.get("tools") else None
    delta, reason = {"role": "assistant", "content": "Answered."}, "stop"
    if wanted:
        function = {"name": "webfetch", "arguments": json.dumps({"url": wanted[1], "format": "text"})}
        delta, reason = {"tool_calls": [{"index": 0, "id": "c", "type": "function", "function": function}]}, "tool_calls"
    head = {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": request["model"]}
    return [{**head, "choices": [{"index": 0, "delta": part, "finish_reason": end}]} for part, end in ((delta, None), ({}, reason))]


def gemini_events():
    candidate = {"content": {"role": "model", "parts": [{"text": "Answered."}]}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "response": {"candidates": [candidate]}}]


def route(request, body, log):
    host, path = request.headers["Host"], request.path.split("?")[0]
    if path.endswith("/token"):
        return issue(host, json.loads(body) if body.startswith(b"{") else dict(parse_qsl(body.decode())), log)
    credential = " ".join(request.headers.get(name, "") for name in ("Authorization", "x-api-key", "x-goog-api-key"))
    log("agent-request", host + path, credential, request.headers.get("Accept-Encoding"))
    if "Upgrade" in request.headers:
        return 426, {}
    if path.endswith("/chat/completions") and number_in(credential):
        return 200, chat_events(json.loads(body))
    if path.endswith(":streamRawPredict") and number_in(credential):
        return 200, anthropic_events({"model": "m"})
    if path.endswith(("/v1/messages", "/responses", ":streamGenerateContent")):
        # The tests start with the expired tokens of number 0.
        if not number_in(credential):
            return 401, {"error": {"type": "authentication_error", "message": "expired"}}
        if path.endswith("/v1/messages"):
            return 200, anthropic_events(json.loads(body))
        return 200, openai_events() if path.endswith("/responses") else gemini_events()
    if path.endswith(":loadCodeAssist"):
        return 200, {"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "project"}
    if path.endswith("/accounts/check"):
        routing = {"workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT"}
        return 200, {"accounts": [{"id": "account", **routing}]}
    if path.endswith("/oauth/profile"):
        return 200, {"account": {"uuid": "a", "email": "dev@example.test"}, "organization": {"uuid": "o", "organization_type": "claude_max"}}
    return (200, {"scope": "", "expires_in": 9999}) if path.endswith(("/tokeninfo", "/roles")) else (404, {})


def answer(request, body, log):
    status, reply = route(request, body, log)
    kind, text = "application/json", json.dumps(reply)
    if isinstance(reply, list):
        names = [f"event: {event['type']}\n" if "type" in event else "" for event in reply]
        kind, text = "text/event-stream", "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, reply))
    request.wfile.write(f"HTTP/1.1 {status} -\r\nContent-Type: {kind}\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode())
