"""Runs a command in a terminal, and plays the person who logs in with a browser.

usage: log_in.py COMMAND...
"""

import os
import pty
import re
import select
import sys
import urllib.error
import urllib.request
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

# Where the test's xdg-open leaves its address.
OPENED = Path("opened")

child, terminal = pty.fork()
if child == 0:
    os.execvp(sys.argv[1], sys.argv[1:])

shown, has_logged_in = "", False
while True:
    try:
        text = os.read(terminal, 65536).decode(errors="replace") if select.select([terminal], [], [], 0.1)[0] else ""
    except OSError:
        break
    print(text, end="", file=sys.stderr)
    shown += text + (OPENED.read_text() if OPENED.exists() else "")
    if "[Y/n]" in text:
        os.write(terminal, b"y\r")
    link = re.search(r"https://[^\s\x07\x1b]*/auth[a-z]*\?[^\s\x07\x1b]*(?=[\s\x07\x1b])", shown)
    if link and not has_logged_in:
        has_logged_in = True
        query = dict(parse_qsl(urlsplit(link[0]).query))
        if not query.get("redirect_uri", "").startswith("http:"):
            os.write(terminal, b"code#state\r")
            continue
        try:
            urllib.request.urlopen(f"{query['redirect_uri']}?code=code&state={query['state']}", timeout=20).read()
        except (urllib.error.URLError, OSError) as error:
            print("the browser:", error, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
