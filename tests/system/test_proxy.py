"""No look-up or connection here leaves the machine: see the `internet` fixture."""

import asyncio
from functools import partial

import pytest

from agent_tui._protocol.commands import Answer
from agent_tui._protocol.events import Answered
from agent_tui._system import addresses
from agent_tui._system.sandbox import proxy
from agent_tui._system.sandbox.ports import LOOPBACK
from agent_tui._system.sandbox.relay import Server, listen
from agent_tui._tools.hosts import EVERY_HOST, ONCE, PROJECT, SESSION
from tests.support.agent import call, last, until

pytestmark = pytest.mark.usefixtures("internet")


def choose(option):
    return ("approve", {"note": option})


def get(*hosts):
    return "; ".join(f"curl -sS http://{host}/ | tail" for host in hosts)


async def test_a_new_host_asks_once_while_its_connections_wait_and_is_listed_on_the_effect(any_box, internet):
    agent = await any_box()
    agent.answers.append(choose(ONCE))
    result = await agent.run("for i in 1 2 3; do curl -sS --proxytunnel http://packages.test:443/ & done; wait")
    assert result.content == "servedservedserved\n[Exit status 0. Evidence e1.]"
    assert [card.title for card in agent.cards] == ["Let this command reach packages.test?"]
    assert internet.looked_up == ["packages.test"]
    assert last(agent).permanent == "it reached packages.test"


async def test_the_hosts_that_a_job_reaches_later_are_listed_too(box, folder):
    agent = await box(sandbox_hosts=["late.test"])
    await agent.run(f"until [ -e go ]; do sleep 0.02; done; {get('late.test')}", background=True)
    (folder / "go").touch()
    assert "served" in (await agent.do("job", action="wait", id="j1")).content
    await until(lambda: [effect.permanent for effect in agent.session.store.effects] == ["it reached late.test:80"])


@pytest.mark.parametrize(
    ("option", "cards"), [(ONCE, [2, 3, 4]), (EVERY_HOST, [1, 2, 3]), (SESSION, [2, 2, 3]), (PROJECT, [2, 2, 2])]
)
async def test_an_answer_lasts_as_long_as_it_says(box, option, cards):
    agent = await box()
    agent.answers += [choose(option)] * 4
    counts = []
    for hosts in (["a.test", "b.test"], ["a.test"], None):
        if hosts is None:
            await box()
        assert "served" in (await agent.run(get(*hosts or ["a.test"]))).content
        counts.append(len(agent.cards))
    assert counts == cards


async def test_a_refusal_reaches_the_model_behind_a_pipe_and_nothing_is_looked_up(box, internet):
    agent = await box(deny=["sandbox_host(*.bad.test)"])
    agent.answers.append(("decline", {"note": "use the vendored copy"}))
    result = await agent.run(f"touch made; ({get('a.test', 'a.test', 'www.bad.test')}) > /dev/null")
    assert "refused a.test:80: the user declined. Their note: use the vendored copy" in result.content
    assert "refused www.bad.test:80: a deny rule" in result.content
    assert (len(agent.cards), result.verdict.state, internet.looked_up) == (1, "unverified", [])


async def test_with_nobody_to_ask_only_the_settings_hosts_are_reached(box, site):
    agent = await box(attended=False, sandbox_hosts=["*.good.test", "exact.test:8080"])
    result = await agent.run(get("cdn.good.test", "exact.test:8080", "exact.test", "notgood.test"))
    assert [headers["Host"] for _, headers, _ in site.requests] == ["cdn.good.test", "exact.test:8080"]
    assert 'nobody to ask. The user can allow it with sandbox_hosts = ["notgood.test:80"]' in result.content


async def test_private_addresses_are_refused_unless_named(box, internet):
    names = {"sly.test": ["10.0.0.5"], "mirror.test": ["10.0.0.6"], "mixed.test": ["::ffff:10.0.0.7", "8.8.4.4"]}
    internet.names = names | {"linked.test": ["169.254.0.9"]}
    agent = await box(attended=False, sandbox_hosts=["*", "mirror.test", "linked.test", "10.0.1.0/24"])
    result = await agent.run(get(*internet.names, "10.0.0.8", "0xa.0.0.8", "10.0.1.1"))
    assert internet.dialled == [("10.0.0.6", 80), ("8.8.4.4", 80), ("10.0.1.1", 80)]
    assert "sly.test leads to 10.0.0.5, a private address" in result.content


async def test_a_name_that_was_allowed_on_a_card_asks_again_if_its_address_is_private(box, internet):
    internet.names = {"mirror.test": ["10.0.0.6"]}
    agent = await box()
    agent.answers += [choose(SESSION), "decline", choose(SESSION)]
    served = ["served" in (await agent.run(get("mirror.test"))).content for _ in range(3)]
    assert served == [False, True, True]
    assert [card.title.split()[-1] for card in agent.cards] == ["mirror.test:80?", "10.0.0.6:80?", "10.0.0.6:80?"]


async def test_the_model_hears_of_a_card_that_its_command_did_not_wait_for(box, folder):
    agent = await box()
    agent.answers.append(None)
    line = "curl -s http://slow.test/ & until [ -e go ]; do sleep 0.02; done; kill $!"
    await agent.begin(call("shell", command=line), "Done.")
    await until(lambda: agent.cards)
    (folder / "go").touch()
    await agent.finish()
    assert "had not yet answered about slow.test:80" in agent.sent


@pytest.mark.slow
async def test_the_time_on_a_card_is_not_the_commands_and_a_card_ends_with_its_command(box, folder):
    agent = await box()
    agent.answers += [None, None]
    await agent.begin(call("shell", command=get("slow.test"), timeout=1.5), "Done.")
    [card] = await until(lambda: agent.cards)
    await asyncio.sleep(1.6)
    agent.session.send(Answer(card.id, "approve", note=ONCE))
    await agent.finish()
    assert "served" in agent.sent

    line = "curl -s http://slow.test/ & until [ -e go ]; do sleep 0.02; done; kill $!"
    await agent.begin(call("shell", command=line), "Done.")
    await until(lambda: len(agent.cards) == 2)
    (folder / "go").touch()
    await agent.finish()
    await until(lambda: agent.all(Answered)[-1].choice is None)


async def test_the_users_own_proxy_is_used_with_its_login_and_its_exceptions(box, site, internet, monkeypatch):
    for name in ("http_proxy", "HTTPS_PROXY"):
        monkeypatch.setenv(name, f"http://me:p%40ss@127.0.0.1:{site.port}")
    monkeypatch.setenv("NO_PROXY", ".inside.test")
    agent = await box(sandbox_hosts=["*.test"])
    await agent.run(f"{get('a.test', 'www.inside.test')}; curl -s https://b.test/")
    sent = [(line, headers.get("Proxy-Authorization")) for line, headers, _ in site.requests]
    login = "Basic bWU6cEBzcw=="
    assert sent == [
        ("GET http://a.test/ HTTP/1.1", login),
        ("GET / HTTP/1.1", None),
        ("CONNECT b.test:443 HTTP/1.1", login),
    ]
    assert internet.looked_up == ["www.inside.test"]


class Anywhere:
    async def admit(self, host, port):
        pass

    async def resolve(self, host, port):
        return addresses.known("127.0.0.1")

    def connected(self, host, port):
        pass


async def exchange(request):
    server = Server(listen(LOOPBACK, 0), partial(proxy.serve, access=Anywhere()))
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    writer.write(request)
    try:
        return await reader.readline()
    finally:
        writer.close()
        await server.close()


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"\x16\x03\x01\x02\x00", 400),
        (b"\x05\x01\x00", 400),
        (b"HELLO there\r\n", 400),
        (b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n", 400),
        (b"GET ftp://a.test/ HTTP/1.1\r\n\r\n", 400),
        (b"CONNECT a.test HTTP/1.1\r\n\r\n", 400),
        (b"CONNECT a.test:0 HTTP/1.1\r\n\r\n", 400),
        (b"CONNECT a.test:99999 HTTP/1.1\r\n\r\n", 400),
        (b"CONNECT *.test:443 HTTP/1.1\r\n\r\n", 400),
        (b"CONNECT a\xff.test:443 HTTP/1.1\r\n\r\n", 400),
        (b"CONNECT [::1:443 HTTP/1.1\r\n\r\n", 400),
        (b"POST http://a.test/ HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400),
        (b"GET http://a.test/ HTTP/1.1\r\nno colon\r\n\r\n", 400),
        pytest.param(b"GET http://a.test/ HTTP/1.1\r\nX: " + b"x" * proxy.HEAD_BYTES, 431, id="endless"),
        (b"GET http://a.test/ HTTP/1.1\r\n", 408),
    ],
)
async def test_a_malformed_or_endless_request_is_refused(request_bytes, status, internet, monkeypatch):
    if status == 408:
        monkeypatch.setattr(proxy, "HEAD_SECONDS", 0.05)
    assert (await exchange(request_bytes)).startswith(b"HTTP/1.1 %d " % status)
    assert not internet.dialled


async def test_a_server_gets_one_request_for_the_host_that_was_judged(site):
    head = b"POST http://a.test/x?y HTTP/1.1\r\nHost: b.test\r\nProxy-Authorization: x\r\nContent-Length: 4\r\n\r\n"
    assert b" 200 " in await exchange(head + b"bodyGET http://b.test/ HTTP/1.1\r\n\r\n")
    headers = {"Host": "a.test", "Connection": "close", "Content-Length": "4"}
    assert site.requests == [("POST /x?y HTTP/1.1", headers, b"body")]
