"""A make-believe internet. Whatever address the code under test chooses, the connection goes to one loopback server."""

import asyncio
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from agent_tui._features.web import feature as web
from agent_tui._features.web.guard import Network

PUBLIC = "93.184.216.34"


class Internet(httpx.AsyncBaseTransport):
    """`names` gives each name's answers in turn, and the last for ever. Other names under .test are public.

    A page is HTML, or a status with headers and a body, or a function of the handler.
    """

    def __init__(self):
        self.names, self.pages = {}, {}
        self.looked_up, self.dialled, self.requests = [], [], []
        self.closing = threading.Event()
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (Handler,), {"internet": self}))
        self.port = self.http.server_port

    async def resolve(self, host):
        self.looked_up.append(host)
        if not host.endswith(".test"):
            raise socket.gaierror(-2, "Name or service not known")
        answers = self.names.get(host, [PUBLIC])
        return (answers.pop(0) if len(answers) > 1 else answers[0]).split()

    async def connect(self, address, port):
        self.dialled.append(address)
        return await asyncio.open_connection("127.0.0.1", self.port)

    async def handle_async_request(self, request):
        self.dialled.append(request.url.host)
        request.url = request.url.copy_with(scheme="http", host="127.0.0.1", port=self.port)
        return await httpx.AsyncHTTPTransport(verify=False).handle_async_request(request)

    def redirect(self, path, to):
        self.pages[path] = 302, {"location": to}, b""

    @property
    def paths(self):
        return [request.path for request in self.requests if request.path != "/favicon.ico"]

    @property
    def posted(self):
        return [(request.path, request.body) for request in self.requests if request.command == "POST"]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        self.internet.requests.append(self)
        page = self.internet.pages.get(self.path.partition("?")[0], (404, {}, b"No such page"))
        with suppress(OSError):
            if callable(page):
                page(self)
            else:
                self.answer(*((200, {"content-type": "text/html"}, page.encode()) if isinstance(page, str) else page))

    do_POST = do_GET

    def answer(self, status, headers, body):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def internet(monkeypatch):
    internet = Internet()
    monkeypatch.setattr(web, "NETWORK", Network(internet.resolve, internet.connect, internet))
    threading.Thread(target=internet.http.serve_forever, args=(0.01,), daemon=True).start()
    yield internet
    internet.closing.set()
    internet.http.shutdown()
    internet.http.server_close()
