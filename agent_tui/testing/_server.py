"""The scripted model server, which listens on a loopback port."""

import json
import threading
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from agent_tui.testing import _script
from agent_tui.testing._checks import prefix, problems, turns_of
from agent_tui.testing._script import Reply

_Scripted = Reply | Callable[[dict[str, Any]], Reply]
_NextReply = Callable[[dict[str, Any], dict[str, str], str], tuple[Reply, int, str]]
_WIRES = {
    "/v1/messages": ("anthropic", _script.anthropic_events),
    ":streamRawPredict": ("anthropic", _script.anthropic_events),
    "/v1/chat/completions": ("chat", _script.chat_events),
    "/v1/responses": ("responses", _script.responses_events),
    ":streamGenerateContent?alt=sse": ("gemini", _script.gemini_events),
    "/api/chat": ("ollama", _script.ollama_events),
}


class _Http(ThreadingHTTPServer):
    """The listening socket, with what its handlers need of the `ModelServer`."""

    request_queue_size = 256

    def __init__(self, next_reply: _NextReply) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.next_reply = next_reply
        self.closing = threading.Event()


class ModelServer:
    """Answers requests in any of the five wire formats with its replies, in order.

    A string is a text reply, and a function makes a `Reply` from the request. When the replies are used up, `otherwise`
    answers, if there is one: for requests whose order is not known.

    Like a real provider, it refuses unpaired calls, empty blocks, and a signature under a changed prefix or from
    another model. `requests` and `headers` hold what it was sent. Use it as a context manager.
    """

    def __init__(self, *replies: _Scripted | str, otherwise: _Scripted | None = None) -> None:
        self.otherwise = otherwise
        self.requests: list[dict[str, Any]] = []
        self.headers: list[dict[str, str]] = []
        self._replies: list[_Scripted] = []
        self._signed: dict[str, tuple[str, str, str]] = {}
        self._lock = threading.Lock()
        self.add(*replies)
        self._http = _Http(self._next)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._http.server_port}/v1"

    def add(self, *replies: _Scripted | str) -> None:
        """Add replies to the end of the script."""
        self._replies += [Reply(reply) if isinstance(reply, str) else reply for reply in replies]

    def __enter__(self) -> Self:
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._http.closing.set()
        self._http.shutdown()
        self._http.server_close()

    def _next(self, request: dict[str, Any], headers: dict[str, str], wire: str) -> tuple[Reply, int, str]:
        """Record a request, and return its reply, its number, and the signature for the reply's reasoning."""
        with self._lock:
            self.requests.append(request)
            self.headers.append(headers)
            number = len(self._signed) + 1
            signature = f"signed-{number}"
            if wire == "gemini":
                signature = b64encode(signature.encode()).decode()
            covered = prefix(request, len(turns_of(request))) if wire == "anthropic" else ""
            self._signed[signature] = (wire, request.get("model", ""), covered)
            problem = next(problems(request, wire, self._signed), "")
            reply = self._replies.pop(0) if self._replies and not problem else self.otherwise
        if problem or reply is None:
            reply = Reply(problem or "The script has no reply left", status=400)
        return reply(request) if callable(reply) else reply, number, signature


class _Handler(BaseHTTPRequestHandler):
    """Answers one HTTP request."""

    server: _Http

    def do_GET(self) -> None:
        self._start(200 if self.path.partition("?")[0] == "/v1/models" else 404, "application/json", {})
        self.wfile.write(json.dumps({"data": [{"id": "scripted"}]}).encode())

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.removesuffix("?beta=true")
        matching = [each for ending, each in _WIRES.items() if path.endswith(ending)]
        if not matching:
            self._refuse(Reply("No such route", status=404))
            return
        wire, events = matching[0]
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply, number, signature = self.server.next_reply(request, headers, wire)
        if reply.status != 200:
            self._refuse(reply)
            return
        self._start(200, "text/event-stream", dict(reply.headers))
        stream = events(reply, number, signature)
        if custom := {tool.get("name") for tool in request.get("tools", ()) if tool.get("type") == "custom"}:
            stream = _script.as_custom_calls(stream, custom)
        with suppress(ConnectionError):
            for event in stream:
                self.wfile.write(_framed(event, wire).encode())
            if reply.stop == "hang":
                self.server.closing.wait()

    def _refuse(self, reply: Reply) -> None:
        self._start(reply.status, "application/json", dict(reply.headers))
        with suppress(ConnectionError):
            self.wfile.write(json.dumps({"error": {"message": reply.text}}).encode())

    def _start(self, status: int, content_type: str, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {"content-type": content_type, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        """Stay silent."""


def _framed(event: Any, wire: str) -> str:
    """An event as it is sent: a bare line for Ollama, and a server-sent event for the others."""
    line = event if isinstance(event, str) else json.dumps(event)
    if wire == "ollama":
        return f"{line}\n"
    if wire == "anthropic":
        return f"event: {event['type']}\ndata: {line}\n\n"
    return f"data: {line}\n\n"
