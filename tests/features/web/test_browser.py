"""The browser, in real Chromium. Pages name only loopback addresses, and names that Chromium itself cannot resolve."""

import asyncio
import base64
import os
import re
import shutil
from importlib.util import find_spec

import psutil
import pytest
from msgspec.structs import force_setattr

from agent_tui._features.web import feature as web
from agent_tui._features.web.guard import Network
from agent_tui._protocol.commands import SetApproval
from agent_tui._protocol.events import Noted, ToolResult
from agent_tui._system.descendants import descendants
from agent_tui.testing import Reply
from tests.support.agent import PATIENCE, call, last, until
from tests.support.needs import need

FORM = """<title>Order</title><div><div><h1>Tea</h1></div></div><form method=post action=/order>
<label>Name <input name=name></label><label>Word <input name=action type=password></label>
<label>Size <select name=size><option value=s>Small<option value=l>Large</select></label>
<label><input type=checkbox name=milk> Milk</label><button><b>Order</b></button></form>"""


@pytest.fixture(autouse=True)
def chromium(monkeypatch, scratch):
    need(shutil.which("chromium") and find_spec("playwright"), "Chromium with Playwright")
    monkeypatch.delenv("TMPDIR")  # Chromium's socket needs a short path


def ref(result, name):
    return int(re.search(rf'\[(\d+)\] \w+ "{name}"', result.content)[1])


def browsers():
    return [pid for pid in descendants(os.getpid()) if "chrom" in name_of(pid)]


def name_of(pid):
    try:
        return psutil.Process(pid).name()
    except psutil.Error:
        return ""


@pytest.mark.slow
async def test_a_form_on_a_loopback_page_is_filled_in_and_submitting_asks_and_is_permanent(
    agent, internet, monkeypatch
):
    monkeypatch.setattr(web, "NETWORK", Network(internet.resolve))
    monkeypatch.setenv("OPENAI_API_KEY", key := "a-key-that-a-page-repeats")
    internet.pages |= {"/": FORM, "/order": f"<h1>Thank you</h1><a href=/{'x' * 105}/{key}>Again</a>"}
    await agent.open(approve="undoable", web={"allow_private": [f"127.0.0.1:{internet.port}"]})
    agent.answers = ["approve", "decline", "decline", "approve"]
    page = await agent.do("browser_open", url=f"http://127.0.0.1:{internet.port}/")
    assert 'Title: Order\n\nheading "Tea" (level=1)\nName\n[1] textbox "Name"\n' in page.content
    calls = [
        ("browser_type", {"ref": ref(page, "Name"), "text": "Zoë"}),
        ("browser_type", {"ref": ref(page, "Word"), "text": "hush"}),
        ("browser_select", {"ref": ref(page, "Size"), "options": ["Large"]}),
        ("browser_click", {"ref": ref(page, "Milk")}),
        ("browser_click", {"ref": ref(page, "Order")}),
        ("browser_press", {"ref": ref(page, "Name"), "key": "Enter"}),
    ]
    await agent.turn(Reply(calls=calls), "Done.")
    assert [each.status for each in agent.all(ToolResult)[1:]] == ["ok"] * 4 + ["declined"] * 2
    card = agent.cards[1]
    assert card.detail.endswith("/order\nname = Zoë\naction = ••••\nsize = l\nmilk = on") and not card.undoable
    assert internet.posted == []
    assert (
        "Its options: Small, Large" in (await agent.do("browser_select", ref=ref(page, "Size"), options=["L"])).content
    )

    assert "Thank you" in (await agent.do("browser_click", ref=ref(page, "Order"))).content
    assert "Again" in agent.sent and key[:10] not in agent.sent
    assert internet.posted == [("/order", "name=Zo%EB&action=hush&size=l&milk=on")]
    assert "cannot be taken back" in last(agent).permanent
    assert "Take a browser_snapshot" in (await agent.do("browser_click", ref=ref(page, "Order"))).content
    assert internet.looked_up == [] and browsers()
    await agent.close()
    await until(lambda: not browsers())


async def a_script_sends_nothing_and_no_tab_leaves_for_a_new_host_until_the_user_agrees(agent, internet):
    internet.pages["/"] = """<button onclick="fetch('/save', {method: 'POST', body: 'x'})">Save</button>
    <button onclick="document.forms[0].submit()">Sly</button><form method=post action=/save></form>
    <button onclick="document.title = confirm('Sure?')">Wipe</button>
    <a href=/away>Away</a> <a href="http://other.test/there" target=_blank>There</a>"""
    internet.pages |= {"/save": "saved", "/there": "<title>Elsewhere</title>"}
    internet.redirect("/away", "http://other.test/there")
    page = await agent.do("browser_open", url="http://site.test/")
    for name, said in [
        ("Save", "Not sent: POST"),
        ("Sly", "Not sent"),
        ("Wipe", "dismissed"),
        ("Away", "another host"),
    ]:
        assert said in (await agent.do("browser_click", ref=ref(page, name))).content
    assert (await agent.do("browser_click", ref=ref(page, "There"))).status == "declined"
    assert internet.paths == ["/", "/away"] and set(internet.looked_up) == {"site.test"}

    agent.answers = ["trust", "approve"]
    assert "Sent: POST" in (await agent.do("browser_click", ref=ref(page, "Save"), submit=True)).content
    assert internet.posted == [("/save", "x")] and agent.cards[-1].scopes[0].rules == ("browser_submit(site.test)",)
    assert "Title: true" in (await agent.do("browser_click", ref=ref(page, "Wipe"), submit=True)).content
    await agent.do("browser_click", ref=ref(page, "There"))
    async with asyncio.timeout(PATIENCE):  # a new tab loads in its own time
        while "2. Elsewhere http://other.test/there (current)" not in (await agent.do("browser_tabs")).content:
            await asyncio.sleep(0.1)
    assert "(tab 1 of 2)" in (await agent.do("browser_tabs", action="switch", tab=1)).content
    assert "(tab" not in (await agent.do("browser_tabs", action="close", tab=2)).content


async def the_guard_holds_for_all_that_a_page_asks_for(agent, internet):
    local = f"127.0.0.1:{internet.port}"
    internet.names |= {"inner.test": ["127.0.0.2"], "shifty.test": ["93.184.216.35", "127.0.0.2"]}
    internet.redirect("/bounce", f"http://{local}/secret")
    internet.pages["/fine"], worker = "fine", f"fetch('http://{local}/secret').finally(() => postMessage(1))"
    internet.pages["/"] = f"""<img src="http://{local}/secret">
    <iframe src="http://localhost:{internet.port}/secret"></iframe>
    <script>
    const get = (url) => fetch(url, {{mode: 'no-cors'}});
    Promise.allSettled([
      get('http://inner.test/secret'), get('/bounce'), get('http://ads.test/secret'), get('http://cdn.test/fine'),
      get('http://shifty.test/fine').then(() => get('http://shifty.test:81/secret')),
      new Promise((done) => new WebSocket('ws://{local}/secret').onerror = done),
      new Promise((done) => new WebSocket('ws://live.test/socket').onerror = done),
      new Promise((done) => new Worker(URL.createObjectURL(new Blob([`{worker}`]))).onmessage = done),
    ]).then(() => get('/finished'))</script>"""
    await agent.do("browser_open", url="http://site.test/")
    await until(lambda: "/finished" in internet.paths)
    await agent.do("browser_snapshot")
    assert "/secret" not in internet.paths and {"/fine", "/socket"} <= set(internet.paths)
    assert set(internet.dialled) == {"93.184.216.34", "93.184.216.35"}
    assert set(internet.looked_up) == {"site.test", "inner.test", "cdn.test", "shifty.test", "live.test"}
    assert "inner.test leads to 127.0.0.2" in agent.sent and "ads.test is closed by the deny rule" in agent.sent
    for url in ["http://inner.test/secret", "http://site.test/bounce", f"http://{local}/secret"]:
        assert "private address" in (await agent.do("browser_open", url=url)).content
    assert "/secret" not in internet.paths


async def a_long_page_is_scrolled_and_seen(agent, internet):
    internet.pages["/"] = "".join(f"<p style='height: 400px; margin: 0'>Part {number}.</p>" for number in range(20))
    internet.pages["/next"] = "<table><tr><td>a<td>b</table><p>Run <code>x</code> or <a href=/y><code>y</code></a> now"
    top = (await agent.do("browser_open", url="http://site.test/")).content
    assert "Part 0." in top and "Part 9." not in top and "More below" in top
    lower = (await agent.do("browser_scroll", screens=4)).content
    assert "Part 0." not in lower and "Part 9." in lower and "More above" in lower
    assert (await agent.do("browser_snapshot", full=True)).content.count("Part") == 20
    await agent.do("browser_screenshot")
    picture = agent.all(Noted)[-1].images[0]
    assert base64.b64decode(picture.data).startswith(b"\xff\xd8") and picture.url in str(agent.server.requests[-1])
    pruned = (await agent.do("browser_open", url="http://site.test/next")).content
    assert 'a | b\nRun x or [1] link "y" -> /y now\n' in pruned
    assert "Part" in (await agent.do("browser_tabs", action="back")).content


async def a_page_that_hangs_closes_the_browser(agent, internet):
    internet.pages["/hang"] = "<script>for (;;);</script>"
    settings = agent.session.context.config.settings.web
    force_setattr(settings, "timeout", 0.2)  # only now, as starting must not be hurried
    assert "stopped answering" in (await agent.do("browser_open", url="http://site.test/hang")).content
    force_setattr(settings, "timeout", 30)
    assert "No page is open" in (await agent.do("browser_snapshot")).content


@pytest.mark.slow
async def test_pages_are_read_and_held_in_bounds_and_one_that_hangs_costs_only_the_browser(agent, internet, home):
    """The parts share a session, since starting Chromium costs more than any of them."""
    home.settings.parent.mkdir(exist_ok=True)
    home.settings.write_text('deny = ["browser_open(ads.test)"]')
    await agent.open(approve="all")
    await the_guard_holds_for_all_that_a_page_asks_for(agent, internet)
    await a_long_page_is_scrolled_and_seen(agent, internet)
    await a_page_that_hangs_closes_the_browser(agent, internet)
    internet.requests.clear()
    internet.looked_up.clear()
    agent.session.send(SetApproval("ask"))
    await a_script_sends_nothing_and_no_tab_leaves_for_a_new_host_until_the_user_agrees(agent, internet)


async def test_a_read_only_session_submits_nothing_and_a_missing_chromium_is_named(agent):
    await agent.open(approve="all", read_only=True, web={"chromium": "no-such-browser"})
    assert (await agent.do("browser_open", url="http://site.test/", submit=True)).status == "denied"
    assert "no-such-browser was not found" in (await agent.do("browser_open", url="http://site.test/")).content


@pytest.mark.slow
async def test_a_script_that_throws_and_the_consoles_errors_are_reported(agent, internet, monkeypatch):
    monkeypatch.setattr(web, "NETWORK", Network(internet.resolve))
    internet.pages["/"] = "<script>console.log('chatter'); console.error('no config'); missing()</script>"
    await agent.open(approve="all", web={"allow_private": [f"127.0.0.1:{internet.port}"]})
    content = (await agent.do("browser_open", url=f"http://127.0.0.1:{internet.port}/")).content
    assert "Console error: no config" in content and "Uncaught ReferenceError: missing is not defined" in content
    assert "chatter" not in content and "error" not in (await agent.do("browser_snapshot")).content


@pytest.mark.slow
async def test_a_recorded_task_replays_and_asks_the_model_only_where_the_page_has_changed(agent, internet, monkeypatch):
    monkeypatch.setattr(web, "NETWORK", Network(internet.resolve))
    internet.pages |= {"/": FORM, "/order": "<h1>Thank you</h1>"}
    await agent.open(approve="all", web={"allow_private": [f"127.0.0.1:{internet.port}"]})
    steps = [
        call("browser_open", url=f"http://127.0.0.1:{internet.port}/"),
        call("browser_type", ref=1, text="Zoë"),
        lambda request: call("browser_click", ref=number_in(request, "Order")),
    ]
    await agent.slash("/browser record tea Order tea.", *steps, "Ordered.")

    async def requests_of_a_replay(*replies):
        before = len(agent.server.requests)
        assert (await agent.slash("/browser replay tea", *replies)).stop == "end"
        return len(agent.server.requests) - before

    internet.pages["/"] = "<button>Accept cookies</button>" + FORM
    assert await requests_of_a_replay() == 0
    internet.pages["/"] = FORM.replace("<b>Order</b>", "Buy")
    assert await requests_of_a_replay(lambda request: Reply(str(number_in(request, "Buy")))) == 1
    assert await requests_of_a_replay() == 0
    assert len(internet.posted) == 4 and len(set(map(str, internet.posted))) == 1
    internet.pages["/"] = "<h1>Closed</h1>"
    assert await requests_of_a_replay("none", "The shop is closed.") == 2


def number_in(request, name):
    return int(re.findall(rf'\[(\d+)\] button "{name}"', request["messages"][-1]["content"])[-1])
