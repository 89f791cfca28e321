"""The answers that are streamed, each of about 80 KB, and a model on loopback that streams them."""

import json
import random
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SIZE, DELTA, PER_SECOND = 80_000, 4, 1000
END = "Finis Ω"
_PROSE = "the cache holds each request until a worker is free and then writes its result to the journal in order"
WORDS = _PROSE.split()


def _sentence(pick, words):
    return " ".join(pick.choices(WORDS, k=words)).capitalize() + "."


def _code(pick, number, lines):
    body = [f'    {pick.choice(WORDS)}_{n} = load("{pick.choice(WORDS)}", {n})' for n in range(lines - 2)]
    return "\n".join([f"def step_{number}(items):", *body, "    return items  # done"])


def long_answer():
    pick, text = random.Random(1), ""
    for number in range(1000):
        text += f"## Section {number}\n\n{_sentence(pick, 14)} Use **`step_{number}`** here. {_sentence(pick, 8)}\n\n"
        text += "".join(f"- {_sentence(pick, 6)}\n" for _ in range(3))
        text += f"\n```python\n{_code(pick, number, 11)}\n```\n\n"
        if number % 5 == 4:
            text += (
                "| Name | Count |\n|---|---|\n" + "".join(f"| {word} | {len(word)} |\n" for word in WORDS[:4]) + "\n"
            )
        if len(text) >= SIZE:
            break
    return text + END


def answers():
    pick = random.Random(2)
    rows = "".join(
        f"| {n} | {_sentence(pick, 3)} | `{pick.choice(WORDS)}` | {_sentence(pick, 24)} |\n" for n in range(500)
    )
    return {
        "long": long_answer(),
        "fence": "```python\n" + "\n".join(_code(pick, n, 10) for n in range(200)) + f"\n```\n\n{END}",
        "table": f"| N | Name | Kind | Note |\n|---|---|---|---|\n{rows}\n{END}",
        "paragraph": " ".join(f"{_sentence(pick, 15)} **Note** `{n}`." for n in range(880)) + f" {END}",
        "short": long_answer()[:12_000].rpartition("## ")[0] + END,
        "hi": END,
    }


def _chat(pieces):
    def chunk(delta, reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "mock", "choices": [choice]}

    usage = {"prompt_tokens": 1000, "completion_tokens": len(pieces), "total_tokens": 1000 + len(pieces)}
    deltas = [chunk({"content": piece}) for piece in pieces]
    return [chunk({"role": "assistant", "content": ""}), *deltas, chunk({}, "stop") | {"usage": usage}, "[DONE]"]


def _responses(pieces):
    item = {"type": "message", "id": "m", "role": "assistant", "content": []}
    whole = item | {"content": [{"type": "output_text", "text": "".join(pieces)}]}
    usage = {"input_tokens": 1000, "output_tokens": len(pieces), "total_tokens": 1000 + len(pieces)}
    return [
        {"type": "response.created", "response": {"id": "r"}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        *(
            {"type": "response.output_text.delta", "item_id": "m", "output_index": 0, "delta": piece}
            for piece in pieces
        ),
        {"type": "response.output_item.done", "output_index": 0, "item": whole},
        {"type": "response.completed", "response": {"id": "r", "usage": usage}},
    ]


class Model(ThreadingHTTPServer):
    """Streams `answer`, one HTTP chunk a delta. `began` and `ended` are the times of its first and last."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.expect(END)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_):
        """An agent that is closed drops its connection."""

    def expect(self, answer, delta=DELTA, per_second=PER_SECOND):
        self.delta = delta
        self.per_second = per_second
        self.answer, self.began, self.ended, self.request_bytes = answer, 0, 0, 0


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        model, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        if b'"tools"' not in body or model.began:  # a request for a title or the like
            self.send_error(404)
            return
        pieces = [model.answer[at : at + model.delta] for at in range(0, len(model.answer), model.delta)]
        events = (_responses if self.path.endswith("responses") else _chat)(pieces)
        lines = [f"data: {each if isinstance(each, str) else json.dumps(each)}\n\n".encode() for each in events]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        model.request_bytes, model.began = len(body), time.monotonic()
        with suppress(ConnectionError):
            for number, line in enumerate(lines):
                time.sleep(max(0, model.began + number / model.per_second - time.monotonic()))
                self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
            self.wfile.write(b"0\r\n\r\n")
        model.ended = time.monotonic()

    def do_GET(self):
        self.send_error(404)

    def log_message(self, *_):
        pass
