#!/usr/bin/python3
"""Stands in for Claude Code, and runs the Python in its last argument. The hosts are those of agent_hosts.py."""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

LOGIN = Path.home() / ".claude/.credentials.json"


def post(url, token=None, body=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def prompt(token):
    return post("https://api.anthropic.com/v1/messages", token, {"model": "m"})[0]


def login():
    return json.loads(LOGIN.read_text())["claudeAiOauth"]


def refresh(old):
    form = {"grant_type": "refresh_token", "refresh_token": old["refreshToken"]}
    issued = json.loads(post("https://platform.claude.com/v1/oauth/token", body=form)[1])
    new = {"accessToken": issued["access_token"], "refreshToken": issued["refresh_token"]}
    LOGIN.write_text(json.dumps({"claudeAiOauth": new}))
    return new


def shell(script):
    subprocess.run(["sh", "-c", script], check=False)


def servers():
    files = [path for path in (Path.home() / ".claude.json", Path(".mcp.json")) if path.exists()]
    return [entry for path in files for entry in json.loads(os.path.expandvars(path.read_text()))["mcpServers"].values()]


def start(server):
    if "url" in server:
        print(post(server["url"], server["headers"]["Authorization"].removeprefix("Bearer "))[0])
    else:
        subprocess.run([server["command"], *server["args"]], env=os.environ | server["env"], check=True)


sys.stdout.reconfigure(line_buffering=True)
exec(sys.argv[-1])
