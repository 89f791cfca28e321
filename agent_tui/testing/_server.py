"""The loopback server."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from agent_tui.testing._script import Reply, anthropic_events, chat_events


class ModelServer:
    """Answers Chat Completions and Anthropic Messages requests with its replies, in order. A string is a text reply.

    Like a real provider, it refuses a request in which a call does not have exactly one result.
    `requests` and `headers` hold what it was sent. Use it as a context manager.
    """

    def __init__(self, *replies: Reply | str) -> None:
        self.requests: list[dict[str, Any]] = []
        self.headers: list[dict[str, str]] = []
        self._replies: list[Reply] = []
        self._closing = threading.Event()
        self._lock = threading.Lock()
        self.add(*replies)
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"model": self}))

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._http.server_port}/v1"

    def add(self, *replies: Reply | str) -> None:
        self._replies += [Reply(reply) if isinstance(reply, str) else reply for reply in replies]

    def __enter__(self) -> Self:
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    def _next(self, request: dict[str, Any], headers: dict[str, str]) -> tuple[Reply, int]:
        with self._lock:
            self.requests.append(request)
            self.headers.append(headers)
            problem = _unpaired(request["messages"]) or ("" if self._replies else "The script has no reply left")
            return Reply(problem, status=400) if problem else self._replies.pop(0), len(self.requests)


def _unpaired(messages: list[dict[str, Any]]) -> str:
    waiting: list[str] = []
    used: set[str] = set()
    for message in messages:
        content = message.get("content")
        for block in content if isinstance(content, list) else [message]:
            if answered := block.get("tool_use_id") or block.get("tool_call_id"):
                if answered not in waiting:
                    return f"The result {answered} answers no open call"
                waiting.remove(answered)
            elif waiting and message["role"] != "assistant":
                return f"The call {waiting[0]} has no result"
            for call in [block] if block.get("type") == "tool_use" else block.get("tool_calls", []):
                if call["id"] in used:
                    return f"The id {call['id']} is used twice"
                used.add(call["id"])
                waiting.append(call["id"])
    return f"The call {waiting[0]} has no result" if waiting else ""


class _Handler(BaseHTTPRequestHandler):
    model: ModelServer

    def do_GET(self) -> None:
        self._start(200 if self.path == "/v1/models" else 404, "application/json", {})
        self.wfile.write(json.dumps({"data": [{"id": "scripted"}]}).encode())

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        wire = {"/v1/messages": anthropic_events, "/v1/chat/completions": chat_events}.get(self.path)
        reply, number = Reply("No such route", status=404), 0
        if wire:
            reply, number = self.model._next(request, {name.lower(): value for name, value in self.headers.items()})
        self._start(
            reply.status, "text/event-stream" if reply.status == 200 else "application/json", dict(reply.headers)
        )
        with suppress(ConnectionError):
            if wire is None or reply.status != 200:
                self.wfile.write(json.dumps({"error": {"message": reply.text}}).encode())
                return
            for event in wire(reply, number):
                self.wfile.write(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode())
            if reply.stop == "hang":
                self.model._closing.wait()

    def _start(self, status: int, content_type: str, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {"content-type": content_type, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        """Stay silent."""
