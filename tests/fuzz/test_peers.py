"""What harnesses and MCP servers send, damaged at random."""

import asyncio
import json
import random
import re
import sys
from contextlib import suppress

from agent_tui._features.harness.peer import Peer
from agent_tui._features.mcp.definition import Definition
from agent_tui._features.mcp.files import _parsed
from agent_tui._features.mcp.schemas import read_listing
from agent_tui._protocol.errors import ToolError, UsageError
from agent_tui.testing import Reply
from tests.support import mcp_toy as toy
from tests.support.agent import PATIENCE
from tests.support.streams import damaged

IMAGE = {"type": "image", "url": "data:image/png;base64,iVBORw0KGgo="}
THOUGHT = {"type": "thinking", "text": "Hm"}
MESSAGES = [
    {"role": "user", "content": [{"type": "text", "text": "Hi."}, IMAGE]},
    {"role": "assistant", "content": [
        {"type": "native", "format": "agent-tui/part", "data": {"part": THOUGHT, "after": "x"}},
        {"type": "tool_use", "id": "a", "name": "read_file", "input": {"path": "a"}},
    ]},
    {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "x"}], "is_error": False},
    ]},
]  # fmt: skip
CALLBACKS = [
    ["model", {"messages": MESSAGES, "tools": [{"name": "t", "input_schema": {}}], "max_output_tokens": 9}],
    ["dispatch", [{"call_id": "a", "name": "read_file", "environment": "folder", "input": {"path": "a", "limit": 1}}]],
    ["dispatch", [{"call_id": "a", "name": "invoke", "input": {"name": "list_files", "arguments": {}}}]],
    ["set_transcript", MESSAGES], ["set_transcript", MESSAGES], ["kv_put", {"key": "k", "value": {"a": [1]}}],
    ["kv_read", "k"], ["kv_delete", "k"], ["emit", {"event_type": "e", "data": {"a": "b"}}], ["events", 10**6],
    ["environments", {"operation": "get", "environment": {"name": "folder", "sequence": 1}}],
]  # fmt: skip
# Each line of the file is a callback, as text, since not all of them could be written again once parsed.
REPLAYER = """
import json, sys
def send(**frame): print(json.dumps({"jsonrpc": "2.0", **frame}), flush=True)
for frame in map(json.loads, sys.stdin):
    result = {"protocol": "brain/harness/v1", "name": "replayer", "state_version": "1"}
    if frame["method"] == "session/run":
        address, result = json.dumps({key: frame["params"][key] for key in ("session_id", "sequence")})[1:-1], {}
        for line in open(sys.argv[1]).read().splitlines():
            params = "{%s, %s}" % (address, line)
            print('{"jsonrpc": "2.0", "id": "c", "method": "brain/call", "params": %s}' % params, flush=True)
            if json.loads(input(), parse_constant=sys.exit).get("error", {}).get("data", {}).get("fatal"):
                break
    send(id=frame["id"], result=result)
"""
# JSON that Python's own writer would never give.
TAKEN = ["[" * 99 + "]" * 99, '"\\u0000"', '"a/b"', str(2**64)]
PARSED = [*TAKEN, "1e999", "[" * 300 + "]" * 300, "[" * 700 + "]" * 700]
RAW = [*PARSED, "9" * 5000]


def mangled(value, seed, raw=RAW):
    """As text."""
    chance = random.Random(seed)
    text = json.dumps(damaged(json.loads(json.dumps(value)), chance))
    return text.replace("Infinity", "NaN").replace("NaN", chance.choice(raw))


def cut(text, seed):
    chance, data = random.Random(seed), text.encode()
    at = chance.randrange(len(data))
    noise = chance.choice([b"", b"\xff", b"\0", b'"', b"\\", b"/*", b"//", b",", b"}", b"\r", b"\xef\xbb\xbf"])
    return data[:at] + noise + data[at + chance.randint(0, 3) :]


async def test_a_damaged_frame_is_taken_or_named_and_what_is_taken_can_be_sent_back(rounds):
    frames = [
        {"id": 1, "result": {"a": 1}},
        {"id": 1, "error": {"message": "m"}},
        {"id": "a", "method": "m", "params": {}},
    ]
    for seed in range(600 * rounds):
        taken = []
        peer = Peer(lambda _, frame, taken=taken: taken.append(frame))
        peer._open[1] = reply = asyncio.Future()
        text = mangled([{"jsonrpc": "2.0", **frames[seed % 3]}], seed)[1:-1] or "x"
        problem = peer._take(cut(text, seed) if seed % 2 else text.encode())
        assert bool(problem) + len(taken) + reply.done() == 1, seed
        json.dumps([taken, reply.done() and reply.result()], allow_nan=False, ensure_ascii=False).encode()


async def test_damaged_callbacks_end_no_turn_and_leave_a_session_that_resumes(agent, server, folder, tmp_path, rounds):
    (folder / "a").write_text("x")
    (script := tmp_path / "replayer.py").write_text(REPLAYER)
    harness, server.otherwise = f"{sys.executable} -IS {script} {tmp_path / 'lines'}", Reply("Fine.")
    for start in range(0, 150 * rounds, 150):
        lines = []
        for seed in range(start, start + 150):
            method, given = CALLBACKS[seed % len(CALLBACKS)]
            lines.append(f'"method": "{method}", "input": {mangled([given], seed, TAKEN)[1:-1]}')
        (tmp_path / "lines").write_text("\n".join(lines))
        await agent.open(harness=harness)
        done, transcript = await agent.turn(), agent.session.context.history.messages
        assert done.stop == "end", (start, done.detail)
        await agent.resume()
        assert agent.session.context.history.messages == transcript and not agent.session.store.journal.damaged
        assert (await agent.turn()).text == "Fine."


def test_a_damaged_tool_is_left_out_or_can_be_offered_and_checked(rounds):
    schema = {
        "type": "object", "required": ["a"], "$defs": {"b": {"type": "array", "items": {"enum": [1]}}},
        "properties": {"a": {"$ref": "#/$defs/b"}, "c": {"anyOf": [{"type": "string", "pattern": "^a"}]}},
    }  # fmt: skip
    for seed in range(40 * rounds):
        entries = json.loads(mangled([{**toy.TOOLS[0], "inputSchema": schema}], seed, PARSED))
        tools, problems = read_listing(entries, str)
        assert len(tools) + len(problems) == len(entries), seed
        for tool in tools:
            json.dumps([tool.description, tool.schema], allow_nan=False, ensure_ascii=False).encode()
            with suppress(ToolError):
                assert tool.checked({"a": [1], "c": None})["a"] == [1]


async def test_a_damaged_answer_costs_one_call_and_is_not_waited_for(agent, tmp_path, rounds):
    result = {"isError": False, "structuredContent": {"a": 1}, "content": [
        {"type": "text", "text": "t"}, {"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"},
        {"type": "resource", "resource": {"uri": "a:b", "text": "t"}},
        {"type": "resource_link", "uri": "a:b", "name": "n"},
    ]}  # fmt: skip
    entry = {"command": sys.executable, "args": ["-IS", toy.__file__, json.dumps({"log": str(tmp_path / "log")})]}
    (tmp_path / "servers.json").write_text(json.dumps({"servers": {"toy": {**entry, "trust": True}}}))
    await agent.open(mcp_config=[str(tmp_path / "servers.json")], mcp={"wait": PATIENCE})
    await agent.turn("Ready.")
    for seed in range(45 * rounds):
        key, value = ("result", result) if seed % 3 else ("error", {"code": 1, "message": "m", "data": {}})
        raw = f'"{key}": {mangled([value], seed, PARSED)[1:-1]}'
        called = await asyncio.wait_for(agent.session.context.call("toy_echo", {"text": "", "raw": raw}), PATIENCE)
        assert called.ok or re.search("toy gave no result|reported an error", called.content), (seed, called.content)
    assert (tmp_path / "log").read_text().count("started") == 1


def test_a_damaged_file_gives_servers_or_a_cause(tmp_path, rounds):
    entry = {"command": "${X:-a}", "args": ["//b"], "env": {"A": "/*"}, "cwd": "~", "envFile": "", "type": "stdio"}
    servers, path = (
        [entry, {"url": "http://[::1]:1/", "headers": {"a": "b"}, "oauth": {"callbackPort": 1}}],
        tmp_path / "f",
    )
    for seed in range(300 * rounds):
        text = '// a\n{"a": /* b */ ' + mangled(servers, seed) + ",}"
        path.write_bytes(cut(text, seed) if seed % 2 else text.encode())
        with suppress(UsageError):
            for raw in found if isinstance(found := _parsed(path).get("a"), list) else ():
                definition = Definition("a", raw, "", "")
                assert definition.digest and "\0" not in definition.shown(), seed
                with suppress(UsageError):
                    launch = definition.launch(tmp_path)
                    assert launch.command or launch.url
