"""Well-formed frames of `serve jsonl` and `serve acp`, damaged at random."""

import asyncio
import json
import random

from agent_tui._frontends.serve import jsonl
from agent_tui._frontends.serve.acp import server as acp_server
from agent_tui.testing import Reply
from tests.support.agent import PATIENCE
from tests.support.pipes import PNG, piped, valid
from tests.support.streams import ODD, places

WORDS = ["\0", "..", "../x", "/", "x" * 300, "²", "9" * 5000, "0:0", "2:1", "(", "a{9999999999}", "e²", "file://["]
BYTES = [b"\xff", b"\0", b"\r", b'"', b"\\", b"[" * 70, b"{", b"}", b",", b"\xef\xbb\xbf", b"\xe2\x80\xa8"]
REQUESTS = [
    {"type": "prompt", "text": "Hi", "images": [{"media_type": "image/png", "data": PNG}]},
    {"type": "steer", "text": "Hi"}, {"type": "slash", "text": "/evidence e1"}, {"type": "cancel"}, {"type": "ledger"},
    {"type": "answer", "card": "k1", "choice": "trust", "scope": 0, "note": ""},
    {"type": "undo", "ids": ["c1"], "except": ["c2"], "force": True}, {"type": "redo", "all": True, "except": ["t1"]},
    {"type": "evidence", "id": "e1", "grep": "a", "lines": "1:2"}, {"type": "set_approval", "mode": "ask"},
]  # fmt: skip


def damaged(frame, chance):
    """One line, which is never blank."""
    frame = json.loads(json.dumps(frame))
    holder, key = chance.choice(list(places(frame)))
    if chance.random() < 0.1:
        del holder[key]
    else:
        holder[key] = chance.choice(WORDS if isinstance(holder[key], str) and chance.random() < 0.6 else ODD)
    line = json.dumps(frame).encode().replace(b"Infinity", b"1e999")
    at = chance.randrange(1, len(line))
    return chance.choice([line] * 8 + [line[:at], line[:at] + chance.choice(BYTES) + line[at:]])


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


class Peer:
    async def start(self, converse, config):
        self.channel, self.reader, self.writer = await piped()
        self.serving = asyncio.create_task(converse(config, self.channel))
        return self

    async def exchange(self, line, ends):
        self.writer.write(line + b"\n")
        while True:
            said = await asyncio.wait_for(self.reader.readline(), PATIENCE)
            if ends(frame := json.loads(said.decode("ascii"), parse_constant=refuse)):
                return frame

    async def finish(self):
        """What was still to be read."""
        self.writer.close()
        assert await asyncio.wait_for(self.serving, PATIENCE) == 0
        await self.channel.close()
        return [json.loads(line, parse_constant=refuse) for line in (await self.reader.read()).splitlines()]


def is_a_crash(message):
    return "Error" in message or "Internal error" in message


async def test_each_damaged_request_ends_with_one_ok_or_one_error_that_is_no_crash(agent, folder, rounds):
    def ends(event):
        return valid("event", event)["type"] in ("ok", "error")

    agent.server.add(Reply(calls=[("write_file", {"path": "a", "content": "a\n"})]))
    agent.server.otherwise, problems = Reply("Hello."), {}
    peer = await Peer().start(jsonl.converse, agent.config())
    await peer.exchange(b'{"type": "prompt", "text": "Write."}', ends)
    for seed in range(250 * rounds):
        chance = random.Random(seed)
        end = await peer.exchange(damaged({**chance.choice(REQUESTS), "ref": seed}, chance), ends)
        if is_a_crash(end.get("message", "")):
            problems.setdefault(end["message"][:90], seed)
    assert not any(map(ends, await peer.finish()))
    assert not problems


def calls(session, folder):
    prompt = [
        {"type": "text", "text": "Hi"}, {"type": "image", "mimeType": "image/png", "data": PNG},
        {"type": "resource_link", "name": "a", "uri": f"file://{folder}/a"},
        {"type": "resource", "resource": {"uri": f"file://{folder}/a", "text": "a"}},
    ]  # fmt: skip
    return [
        ("initialize", {"protocolVersion": 1, "clientCapabilities": {"fs": {"readTextFile": True}}}),
        ("session/prompt", {"sessionId": session, "prompt": prompt}),
        ("session/set_mode", {"sessionId": session, "modeId": "ask"}),
        ("session/load", {"sessionId": "none", "cwd": str(folder), "mcpServers": []}),
        ("session/list", {"cwd": str(folder)}),
        ("session/close", {"sessionId": "none"}),
    ]


async def test_each_damaged_call_of_an_editor_gets_one_response_that_is_no_crash(agent, folder, rounds, caplog):
    def line(method, params):
        return json.dumps({"jsonrpc": "2.0", "id": "own", "method": method, "params": params}).encode()

    def is_owed_none(sent):
        try:
            frame = json.loads(sent.decode(), parse_constant=refuse, parse_float=lambda text: int(float(text)))
        except (ValueError, OverflowError, AssertionError):
            return False
        return "id" not in frame and isinstance(frame.get("method"), str)

    def ends(frame):
        return "method" not in frame

    agent.server.otherwise, problems = Reply("Hello."), {}
    peer = await Peer().start(acp_server.converse, agent.config())
    opened = await peer.exchange(line("session/new", {"cwd": str(folder), "mcpServers": []}), ends)
    session = opened["result"]["sessionId"]
    for seed in range(250 * rounds):
        method, params = (chance := random.Random(seed)).choice(calls(session, folder))
        sent = damaged({"jsonrpc": "2.0", "id": seed, "method": method, "params": params}, chance)
        if is_owed_none(sent):
            peer.writer.write(sent + b"\n")
            continue
        end = await peer.exchange(sent, ends)
        if type(end["id"]) not in (str, int, float, type(None)):
            problems.setdefault("an id that JSON-RPC forbids", seed)
        if is_a_crash(end.get("error", {}).get("message", "")):
            problems.setdefault(str(end["error"])[:150], seed)
    last = await peer.exchange(
        line("session/prompt", {"sessionId": session, "prompt": [{"type": "text", "text": "?"}]}), ends
    )
    assert not any(map(ends, await peer.finish()))
    assert not problems and not caplog.records
    assert last["id"] == "own" and last["result"]["stopReason"] == "end_turn"
