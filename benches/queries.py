"""Database servers on loopback, and the benchmark's clients for them.

usage: queries.py serve | queries.py postgres|mysql|redis PORT
"""

import importlib
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

ROUNDS = 5000


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def server_command(kind: str, folder: Path, port: int) -> list[str]:
    if kind == "postgres":
        programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        subprocess.run([programs / "initdb", "--no-sync", "-U", "dev", folder], check=True, stdout=subprocess.DEVNULL)
        return [f"{programs}/postgres", "-D", str(folder), "-k", "", "-p", str(port)]
    if kind == "mysql":
        options = ["--no-defaults", "--skip-grant-tables", "--skip-innodb", "--default-storage-engine=MyISAM"]
        places = [f"--datadir={folder}", f"--socket={folder}/s", "--bind-address=127.0.0.1", f"--port={port}"]
        return ["/usr/sbin/mariadbd", *options, *places]
    return ["redis-server", "--save", "", "--bind", "127.0.0.1", "--port", str(port)]


def serve() -> None:
    """Prints each server's kind and port once it answers, and stops them when its input ends."""
    servers = []
    for kind in ["postgres", "mysql", "redis"]:
        folder = Path(kind).resolve()
        folder.mkdir()
        port = free_port()
        command = server_command(kind, folder, port)
        server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        servers.append(server)
        while not answers(kind, port):
            assert server.poll() is None, f"{kind} did not start"
            time.sleep(0.1)
        print(kind, port, flush=True)
    sys.stdin.read()
    for server in servers:
        server.terminate()
        server.wait()


def answers(kind: str, port: int) -> bool:
    client = [sys.executable, __file__, kind, str(port)]
    return subprocess.run(client, capture_output=True).returncode == 0


def simple_query(kind: str, port: int) -> Callable[[], object]:
    if kind == "redis":
        client = importlib.import_module("redis").Redis("127.0.0.1", port)
        return lambda: client.get("key")
    if kind == "postgres":
        login = f"host=127.0.0.1 port={port} user=dev dbname=postgres"
        cursor = importlib.import_module("psycopg2").connect(login).cursor()
    else:
        cursor = importlib.import_module("pymysql").connect(host="127.0.0.1", port=port, user="dev").cursor()
    return lambda: (cursor.execute("SELECT 1"), cursor.fetchall())


def microseconds(query: Callable[[], object]) -> float:
    started = time.perf_counter()
    query()
    return (time.perf_counter() - started) * 1e6


if sys.argv[1] == "serve":
    serve()
else:
    query = simple_query(sys.argv[1], int(sys.argv[2]))
    print(statistics.median(microseconds(query) for _ in range(ROUNDS)))
