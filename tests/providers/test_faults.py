import asyncio
import json
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
import trustme

from agent_tui._config.settings import load_config
from agent_tui._features.registry import choose_model
from agent_tui._protocol.events import Notice, Waiting
from agent_tui._protocol.interfaces import Tool
from agent_tui._protocol.messages import ToolSpec
from agent_tui._providers import chain, local
from agent_tui._providers.endpoints import Endpoint
from agent_tui._providers.faults import fault
from agent_tui._providers.lookup import looked_up
from agent_tui._providers.pricing import Facts
from agent_tui._session.setup import set_up_local
from agent_tui.testing import ModelServer, Reply, _script, _server
from tests.support.agent import Agent
from tests.support.files import put
from tests.support.processes import is_gone
from tests.support.streams import decode, provider, sse

BUSY = Reply("Overloaded", status=529)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(chain, "FIRST_WAIT", 0.001)


async def test_waits_grow_and_retry_after_is_honoured_but_nothing_is_retried_once_text_has_come(agent, server):
    done = await agent.turn(
        BUSY,
        BUSY,
        Reply("Slow down", status=429, headers={"retry-after": "0.25"}),
        Reply("Half", stop="drop"),
        "Unused.",
    )
    first, second, third = (each.seconds for each in agent.all(Waiting))
    assert first < second < third == 0.25
    assert (done.stop, len(server.requests)) == ("error", 4)


async def test_a_server_that_has_answered_and_is_now_gone_is_tried_again(home, folder):
    with ModelServer() as server:
        agent = Agent(home, folder, server)
        await agent.open()
        await agent.turn("Here.")
    done = await agent.turn()
    await agent.close()
    assert (done.stop, ["Cannot connect" in each.reason for each in agent.all(Waiting)]) == ("error", [True])


@pytest.mark.parametrize(("text", "stop"), [("", "end"), ("Half", "error")])
async def test_a_silent_stream_is_given_up(agent, text, stop):
    await agent.open(stall_timeout=1)
    done = await agent.turn(Reply(text, stop="hang"), "Second try.")
    assert done.stop == stop
    assert "sent nothing for 1 s" in (done.detail or agent.all(Waiting)[0].reason)


async def test_a_stream_of_keep_alives_has_stalled_too():
    async def pings():
        while True:
            yield b": keep-alive\n\n" + sse({"type": "ping"})
            await asyncio.sleep(0.01)

    assert (await decode(provider(lambda _: httpx.Response(200, content=pings()), stall_seconds=0.1)))[
        "fault"
    ] == "stalled"


async def test_a_fallback_is_announced_priced_as_itself_and_left_when_the_first_is_back(agent, server):
    with ModelServer("From the spare.", "Still the spare.") as spare:
        prices = {"scripted": {"input": 1e6, "output": 0}, "spare": {"input": 1e4, "output": 0}}
        await agent.open(fallback=[{"model": "anthropic/spare", "base_url": spare.url}], prices=prices)
        assert (await agent.turn(*[BUSY] * 4)).cost == 1
        assert (await agent.turn()).text == "Still the spare."
        assert (len(server.requests), agent.session.meter.stand_in) == (4, "anthropic/spare")
        agent.session.context.acting_agent().loop.stepper.provider._candidates[0].skipped_until = 1
        assert (await agent.turn("Back.")).cost == 100
    assert [each.text.rpartition("Switching to ")[2] for each in agent.all(Notice)] == [
        "anthropic/spare.",
        "compatible/scripted.",
    ]


async def test_a_paused_turn_is_resumed(agent):
    def pausing(reply, number, signature):
        for event in _script.anthropic_events(reply, number, signature):
            yield json.loads(json.dumps(event).replace("end_turn", "pause_turn" if number == 1 else "end_turn"))

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(_server._WIRES, "/v1/messages", ("anthropic", pausing))
        await agent.open(model="anthropic/scripted")
        assert (await agent.turn("So far.", "The rest.")).text == "The rest."
    assert agent.server.requests[1]["messages"][-1] == {
        "role": "assistant",
        "content": [{"type": "text", "text": "So far."}],
    }


@pytest.mark.parametrize(
    ("status", "body", "kind", "figure"),
    [
        (400, "prompt is too long: 210000 tokens > 200000 maximum", "context", 200_000),
        (400, {"message": "exceeds the available context size", "n_ctx": 4096}, "context", 4096),
        (
            429,
            {"message": "You exceeded your current quota, check billing", "details": [{"retryDelay": "48s"}]},
            "busy",
            48,
        ),
        (429, {"details": [{"quotaId": "RequestsPerDay"}]}, "quota", None),
        (500, "tools param requires --jinja flag", "no_tools", None),
        (400, {"code": "tool_use_failed"}, "slip", None),
    ],
)
def test_a_complaint_is_understood(status, body, kind, figure):
    error = fault(Endpoint("compatible", "m", "http://model.invalid"), status, {"error": body})
    assert (error.fault, error.window or error.retry_after) == (kind, figure)


@pytest.mark.parametrize(
    ("name", "path", "answer", "facts"),
    [
        (
            "ollama",
            "/api/show",
            {"capabilities": ["completion"], "model_info": {"a.context_length": 8192}},
            (8192, False),
        ),
        (
            "llamacpp",
            "/props",
            {"default_generation_settings": {"n_ctx": 4096}, "chat_template_caps": {"supports_tools": False}},
            (4096, False),
        ),
        ("vllm", "/v1/models", {"data": [{"id": "m", "max_model_len": 9000}]}, (9000, None)),
        ("lmstudio", "/api/v0/models", {"data": [{"id": "m", "loaded_context_length": 5000}]}, (5000, None)),
        ("llamacpp", "/props", ["nonsense"], (None, None)),
        ("ollama", "/elsewhere", {}, (32_768, None)),
    ],
)
async def test_a_server_is_asked_for_its_window_and_its_tools(name, path, answer, facts):
    transport = httpx.MockTransport(
        lambda request: httpx.Response(200 if request.url.path == path else 404, json=answer)
    )
    found = await looked_up(Endpoint(name, "m", "http://model.invalid/v1"), Facts(), transport)
    assert (found.window, found.tools) == facts


async def test_a_custom_ca_file_is_trusted(agent, tmp_path, monkeypatch):
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    secure = ModelServer("Over TLS.")
    secure._http.socket = context.wrap_socket(secure._http.socket, server_side=True)
    with secure:
        await agent.open(base_url=secure.url.replace("http:", "https:"))
        assert "CERTIFICATE_VERIFY_FAILED" in (await agent.turn()).detail
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
        await agent.open(base_url=secure.url.replace("http:", "https:"))
        assert (await agent.turn()).text == "Over TLS."


async def test_a_proxy_is_used(agent, server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", server.url.removesuffix("/v1"))
    await agent.open(base_url="http://model.invalid/v1")
    assert (await agent.turn("Through the proxy.")).stop == "end"
    assert server.headers[0]["host"] == "model.invalid"


STAND_IN = """
import json, os, sys
from http.server import BaseHTTPRequestHandler, HTTPServer
here = os.path.dirname(sys.argv[0])
print(os.getpid(), *sys.argv[1:], file=open(here + "/started", "a"), flush=True)
class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path == "/api/pull":
            open(here + "/pulled", "w")
        self.send_response(404 if self.path == "/api/show" and not os.path.exists(here + "/pulled") else 200)
        self.end_headers()
        lines = [{"capabilities": ["tools"], "model_info": {}, "chat_template_caps": {"supports_tools": True}}]
        if self.path == "/api/pull":
            lines = [{"digest": "a", "total": 100, "completed": done} for done in (40, 100)] + [{"status": "success"}]
        self.wfile.write("\\n".join(map(json.dumps, lines)).encode())
    do_POST = do_GET
HTTPServer(("127.0.0.1", int(os.environ["OLLAMA_HOST"].split(":")[1])), Handler).serve_forever()
"""


@pytest.mark.parametrize("name", local.PROGRAMS)
async def test_a_local_model_is_downloaded_checked_started_and_stopped(home, folder, tmp_path, monkeypatch, name):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(206 if self.headers["range"] == "bytes=40-" else 500)
            self.send_header("content-length", "60")
            self.end_headers()
            self.wfile.write(b"b" * 60)

    put(tmp_path, {f"bin/{local.PROGRAMS[name]}": f"#!{sys.executable}\n{STAND_IN}"})
    (tmp_path / "bin" / local.PROGRAMS[name]).chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    model = local.RECOMMENDED[name]
    progress = []
    put(home.data, {f"models/{local.RECOMMENDED['llamacpp']}.part": "a" * 40})
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        _, said = await set_up_local(
            load_config(home, folder), name, model, "8,192", lambda *step: progress.append(step)
        )
        hub.shutdown()
    assert (progress[-1], said) == ((100, 100), f"{model} is ready, with a context of 8,192 tokens. It takes tools.")
    chosen = await choose_model(load_config(home, folder))  # as at the next launch
    first, second = (int(line.split()[0]) for line in (tmp_path / "bin/started").read_text().splitlines())
    assert (chosen.facts.window, is_gone(first), is_gone(second)) == (8192, True, False)
    await chosen.close()
    assert is_gone(second)


async def test_a_server_that_refuses_a_tools_pattern_gets_the_tools_without_patterns(agent, server):
    schema = {"type": "object", "properties": {"pattern": {"type": "string", "pattern": "a+"}}}
    await agent.open()
    agent.session.context.add_tool(Tool(ToolSpec("theirs", "", schema), "read", None))
    assert (await agent.turn(Reply("Pattern must start with '^' and end with '$'", status=400), "Hi.")).stop == "end"
    (sent,) = (each["function"] for each in server.requests[-1]["tools"] if each["function"]["name"] == "theirs")
    assert sent["parameters"]["properties"] == {"pattern": {"type": "string"}}


async def test_a_secret_in_a_fault_that_is_retried_reaches_no_event(agent):
    secret = "ghp_" + "a1B2" * 9
    await agent.turn(Reply(f"busy with {secret}", status=503, headers={"retry-after": "0"}), "Hi.")
    assert "busy with" in repr(agent.events) and secret not in repr(agent.events)
