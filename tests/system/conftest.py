import asyncio
import secrets
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from agent_tui._system import addresses
from agent_tui._system.sandbox import proxy, sandbox

WITHOUT_NAMESPACES = "landlock without namespaces"


def _opener(agent, monkeypatch, kind):
    if kind == WITHOUT_NAMESPACES:
        real = sandbox.abilities
        monkeypatch.setattr(sandbox, "abilities", lambda path: replace(real(path), namespaces=False))

    async def boxed(**options):
        await agent.open(sandbox=kind.split()[0], **{"approve": "all", **options})
        if await agent.session.protection == "no sandbox":
            pytest.skip(f"{kind} does not work on this machine")
        return agent

    boxed.has_namespaces = kind != WITHOUT_NAMESPACES
    return boxed


@pytest.fixture(params=["bubblewrap", "landlock", WITHOUT_NAMESPACES] if sys.platform == "linux" else ["auto"])
def any_box(request, agent, monkeypatch):
    """Opens a session in each kind of sandbox."""
    return _opener(agent, monkeypatch, request.param)


@pytest.fixture
def box(agent, monkeypatch):
    """Opens a session in the best sandbox."""
    return _opener(agent, monkeypatch, "auto")


@pytest.fixture
def in_tmp():
    """Makes names in the real /tmp that nobody else has, and removes them afterwards."""
    paths = []

    def in_tmp():
        paths.append(Path("/tmp", f"agent-tui-test-{secrets.token_hex(6)}"))
        return paths[-1]

    yield in_tmp
    for path in paths:
        path.unlink(missing_ok=True)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.requestline, dict(self.headers), body))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"served")

    do_POST = do_CONNECT = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    """A web server on loopback, which keeps its requests."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests = []
        server.port = server.server_address[1]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def internet(monkeypatch, site):
    """A stub resolver, for which every name is public unless it is in `names`. Every address leads to `site`."""
    internet = SimpleNamespace(names={}, looked_up=[], dialled=[])

    async def resolve(host):
        internet.looked_up.append(host)
        await asyncio.sleep(0)
        return internet.names.get(host, ["8.8.8.8"])

    async def dial(found, port):
        internet.dialled.append((str(found[0]), port))
        return await real_dial(addresses.known("127.0.0.1"), site.port)

    real_dial = proxy.dial
    monkeypatch.setattr(addresses, "system_resolve", resolve)
    monkeypatch.setattr(proxy, "dial", dial)
    return internet
