"""What the sandbox costs: one short command, and a download through the proxy. Needs curl.

The download comes from a server on loopback, so the direct one is as fast as this machine can copy.
"""

import asyncio
import os
import socket
import statistics
import sys
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_tui._config.home import Home
from agent_tui._config.settings import load_config
from agent_tui._features.registry import open_session
from agent_tui.testing import ModelServer

CALLS = 60
DOWNLOADS = 5
MEGABYTES = 1000


def serve(listener):
    block = bytes(1_000_000)
    while True:
        client, _ = listener.accept()
        with client:
            client.recv(65536)
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (MEGABYTES * len(block)))
            for _ in range(MEGABYTES):
                client.sendall(block)


async def timed(session, command, **arguments):
    started = time.perf_counter()
    result = await session.context.call("shell", {"command": command, **arguments})
    assert result.ok, result.content
    return time.perf_counter() - started, result.content


async def measure(root, url, port):
    (root / "project").mkdir()
    sessions = {}
    for kind in ("off", "bubblewrap", "landlock"):
        options = {"model": "compatible/mock", "base_url": url, "approve": "all", "sandbox": kind}
        options["sandbox_hosts"] = [f"localhost:{port}"]
        config = load_config(Home.at(root / "home"), root / "project", options)
        sessions[kind] = await open_session(config, attended=False)
    for line in ("true", "touch made"):
        times = {kind: [] for kind in sessions}
        for _ in range(CALLS):
            for kind, session in sessions.items():
                times[kind].append((await timed(session, line))[0] * 1000)
        figures = [f"{kind} {statistics.median(each):.1f} ({min(each):.1f})" for kind, each in times.items()]
        print(f"shell({line!r}), ms, median (least): {', '.join(figures)}")

    curl = f"curl -sS -o /dev/null -w '%{{speed_download}}' http://127.0.0.1:{port}/"
    ways = {
        "direct": (sessions["off"], curl),
        "through the proxy": (sessions["bubblewrap"], f"{curl} --noproxy '' --proxytunnel"),
    }
    speeds = {name: [] for name in ways}
    for _ in range(DOWNLOADS):
        for name, (session, line) in ways.items():
            speeds[name].append(float((await timed(session, line))[1].split()[0]) / 1e6)
    direct, proxied = map(statistics.median, speeds.values())
    print(f"A download, MB/s: direct {direct:.0f}, through the proxy {proxied:.0f}; ratio {proxied / direct:.2f}")
    for session in sessions.values():
        await session.close()


if __name__ == "__main__":
    if sys.platform != "linux":
        sys.exit("This compares Linux's sandboxes.")
    with TemporaryDirectory() as scratch, ModelServer() as server, socket.create_server(("127.0.0.1", 0)) as listener:
        os.environ["HOME"] = os.environ["XDG_CONFIG_HOME"] = os.path.join(scratch, "user")
        os.mkdir(os.environ["HOME"])
        threading.Thread(target=serve, args=(listener,), daemon=True).start()
        asyncio.run(measure(Path(scratch).resolve(), server.url, listener.getsockname()[1]))
