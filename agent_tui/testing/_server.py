"""The loopback server."""

import json
import threading
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from agent_tui.testing import _script
from agent_tui.testing._checks import prefix, problems
from agent_tui.testing._script import Reply

_Scripted = Reply | Callable[[dict[str, Any]], Reply]
_WIRES = {
    "/v1/messages": ("anthropic", _script.anthropic_events),
    "/v1/chat/completions": ("chat", _script.chat_events),
    "/v1/responses": ("responses", _script.responses_events),
    ":streamGenerateContent?alt=sse": ("gemini", _script.gemini_events),
    "/api/chat": ("ollama", _script.ollama_events),
}


class _Http(ThreadingHTTPServer):
    request_queue_size = 256


class ModelServer:
    """Answers requests in any of the five wire formats with its replies, in order.

    A string is a text reply, and a function makes a `Reply` from the request. Like a real provider, it refuses unpaired
    calls, empty blocks, and a signature under a changed prefix or from another model.
    When they are used up, `otherwise` answers, if there is one: for requests whose order is not known.
    `requests` and `headers` hold what it was sent. Use it as a context manager.
    """

    def __init__(self, *replies: _Scripted | str, otherwise: _Scripted | None = None) -> None:
        self.otherwise = otherwise
        self.requests: list[dict[str, Any]] = []
        self.headers: list[dict[str, str]] = []
        self._replies: list[_Scripted] = []
        self._signed: dict[str, tuple[str, str, str]] = {}
        self._closing = threading.Event()
        self._lock = threading.Lock()
        self.add(*replies)
        self._http = _Http(("127.0.0.1", 0), type("Handler", (_Handler,), {"model": self}))

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._http.server_port}/v1"

    def add(self, *replies: _Scripted | str) -> None:
        self._replies += [Reply(reply) if isinstance(reply, str) else reply for reply in replies]

    def __enter__(self) -> Self:
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    def _next(self, request: dict[str, Any], headers: dict[str, str], wire: str) -> tuple[Reply, int, str]:
        with self._lock:
            self.requests.append(request)
            self.headers.append(headers)
            signature = f"signed-{(number := len(self._signed) + 1)}"
            signature = signature if wire != "gemini" else b64encode(signature.encode()).decode()
            self._signed[signature] = wire, request.get("model", ""), prefix(request, 1 << 30) * (wire == "anthropic")
            problem = next(problems(request, wire, self._signed), "")
            reply = self._replies.pop(0) if self._replies and not problem else self.otherwise
        if problem or reply is None:
            reply = Reply(problem or "The script has no reply left", status=400)
        return reply(request) if callable(reply) else reply, number, signature


class _Handler(BaseHTTPRequestHandler):
    model: ModelServer

    def do_GET(self) -> None:
        self._start(200 if self.path.partition("?")[0] == "/v1/models" else 404, "application/json", {})
        self.wfile.write(json.dumps({"data": [{"id": "scripted"}]}).encode())

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        wire, events = next(
            (each for ending, each in _WIRES.items() if self.path.removesuffix("?beta=true").endswith(ending)),
            ("", None),
        )
        reply, number, signature = Reply("No such route", status=404), 0, ""
        if events:
            headers = {name.lower(): value for name, value in self.headers.items()}
            reply, number, signature = self.model._next(request, headers, wire)
        self._start(
            reply.status, "text/event-stream" if reply.status == 200 else "application/json", dict(reply.headers)
        )
        with suppress(ConnectionError):
            if events is None or reply.status != 200:
                self.wfile.write(json.dumps({"error": {"message": reply.text}}).encode())
                return
            for event in events(reply, number, signature):
                line = event if isinstance(event, str) else json.dumps(event)
                named = f"event: {event['type']}\n" if wire == "anthropic" else ""
                self.wfile.write((f"{line}\n" if wire == "ollama" else f"{named}data: {line}\n\n").encode())
            if reply.stop == "hang":
                self.model._closing.wait()

    def _start(self, status: int, content_type: str, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {"content-type": content_type, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        """Stay silent."""
