"""A fast stream over a real TLS connection, with one record for each token, and the ways in which it can end."""

import asyncio
import os
import socket
import ssl
import struct
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer

import httpx
import pytest
import trustme

from agent_tui._protocol.commands import Cancel
from agent_tui._protocol.errors import ProviderError
from agent_tui._protocol.events import TextDelta
from agent_tui._providers import wire
from agent_tui._providers.discovery import list_models
from agent_tui._providers.endpoints import Endpoint
from tests.support.agent import PATIENCE, until
from tests.support.streams import decode, delta, provider, sse

TOKENS = [f"word{number} " for number in range(600)]
TEXT = "".join(TOKENS)
RECORD_OF_32_BYTES = b"\x17\x03\x03\x00\x20"


def send(connection, data):
    connection.sendall(b"%x\r\n%s\r\n" % (len(data), data))


@pytest.fixture
def streaming(agent, tmp_path, monkeypatch):
    """Gives a server's address. It sends `TOKENS`, and once the agent has shown them all, calls `end`."""
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    all_shown = threading.Event()

    def watch(_):
        if shown(agent) == TEXT:
            all_shown.set()

    @contextmanager
    def serve(end):
        class Handler(BaseHTTPRequestHandler):
            disable_nagle_algorithm = True

            def do_POST(self):
                self.rfile.read(int(self.headers["content-length"]))
                self.wfile.write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
                agent.session.subscribe(watch)
                for token in TOKENS:
                    send(self.connection, sse(delta(content=token)))
                    all_shown.wait(0.0005)  # a model's pace, at which reads are batched
                all_shown.wait(PATIENCE)
                end(self.connection)

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            server.socket = context.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield f"https://127.0.0.1:{server.server_port}/v1"
            finally:
                all_shown.set()
                server.shutdown()

    return serve


def shown(agent):
    return "".join(each.delta for each in agent.all(TextDelta))


async def test_every_token_arrives_in_order(agent, streaming):
    with streaming(lambda connection: send(connection, sse(delta("stop"), "[DONE]"))) as url:
        await agent.open(base_url=url)
        done = await agent.turn()
    assert (done.stop, done.text, shown(agent)) == ("end", TEXT, TEXT)


async def test_a_cancel_keeps_the_text_and_closes_the_connection(agent, streaming):
    closed = threading.Event()

    def wait_for_the_close(connection):
        connection.settimeout(2 * PATIENCE)
        with suppress(OSError):
            connection.recv(1)
        closed.set()

    with streaming(wait_for_the_close) as url:
        await agent.open(base_url=url)
        await agent.begin()
        await until(lambda: shown(agent) == TEXT)
        agent.session.send(Cancel())
        done = await agent.finish()
        assert await asyncio.to_thread(closed.wait, PATIENCE)
    assert (done.stop, done.text) == ("cancelled", TEXT)


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    os.close(connection.detach())


def cut_a_record(connection):
    os.write(connection.fileno(), RECORD_OF_32_BYTES + b"half")


def garble_a_record(connection):
    os.write(connection.fileno(), RECORD_OF_32_BYTES + bytes(32))


@pytest.mark.parametrize("end", [reset, cut_a_record, garble_a_record])
async def test_a_cut_connection_keeps_the_text_and_is_reported_with_a_cause(agent, streaming, end):
    with streaming(end) as url:
        await agent.open(base_url=url)
        done = await agent.turn()
    assert (done.stop, done.text) == ("error", TEXT)
    assert done.detail.startswith(f"The connection to {url} broke (")
    assert "()" not in done.detail


async def test_the_next_request_uses_the_same_connection(agent, monkeypatch):
    monkeypatch.setattr(wire, "_ENDING_SECONDS", PATIENCE)
    ports = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            ports.append(self.client_address[1])
            self.wfile.write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
            send(self.connection, sse(delta("stop", content="Yes."), "[DONE]"))
            time.sleep(0.05)  # the end of the body comes in a packet of its own
            send(self.connection, b"")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        await agent.open(base_url=f"http://127.0.0.1:{server.server_port}/v1")
        texts = [(await agent.turn()).text for _ in range(2)]
        await agent.close()
        server.shutdown()
    assert texts == ["Yes.", "Yes."]
    assert ports[0] == ports[1]


def failing_with(error):
    def handler(_):
        raise error

    return handler


async def test_a_connection_that_times_out_says_so():
    assert "(timed out)" in (await decode(provider(failing_with(httpx.ConnectTimeout("")))))["error"]


async def test_a_listing_that_times_out_names_its_own_limit():
    transport = httpx.MockTransport(failing_with(httpx.ReadTimeout("")))
    with pytest.raises(ProviderError, match=r"sent nothing for 5 s\.$"):
        await list_models(Endpoint("compatible", "m", "http://model.invalid/v1"), transport, seconds=5)
