"""Streamable HTTP, with headers and with OAuth."""

import asyncio
import socket
import sys

import pytest

from agent_tui._features.mcp import remote
from tests.support.agent import PATIENCE
from tests.support.mcp_hosted import Hosted


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The browser follows redirects, as that of a user who is logged in and agrees."""
    (browser := tmp_path / "browser.py").write_text("import sys, urllib.request as u; u.urlopen(sys.argv[1])")
    monkeypatch.setenv("BROWSER", f"{sys.executable} -IS {browser} %s")
    site = Hosted()
    yield site
    site.close()


async def logged_in(rig, site, **entry):
    await rig.open({"toy": {"url": site.url, **entry}})
    await rig.told("toy needs a login: /mcp login toy")
    assert not site.codes and not site.grants
    await rig.slash("/mcp login toy")
    await rig.told("toy: ready · 2 tools")


async def test_headers_are_sent_and_kept_from_the_model(rig, agent, site, monkeypatch):
    monkeypatch.setenv("PASS_ON", "plum4pear9fig")
    site.access = {"plum4pear9fig"}
    servers = {
        "toy": {"type": "http", "url": site.url, "headers": {"Authorization": "Bearer ${PASS_ON}"}},
        "wrong": {"url": site.url, "headers": {"Authorization": "Bearer other"}},
        "astray": {"serverUrl": f"{site.origin}/other"},
    }
    await rig.open(servers)
    result = await agent.do("toy_echo", text="plum4pear9fig")
    assert result.ok and "plum4pear9fig" not in result.content
    states = await rig.states()
    assert "HTTP 401" in states["wrong"] and "HTTP 404" in states["astray"]


async def test_a_flood_a_lost_session_or_a_lost_server_fails_one_call(rig, agent, site, monkeypatch):
    monkeypatch.setattr(remote, "MAX_MESSAGE_BYTES", 100_000)
    site.access = {"key"}
    await rig.open({"toy": {"url": site.url, "headers": {"authorization": "Bearer key"}}})
    assert "a message of over 100 KB" in (await agent.do("toy_act", flood=200_000)).content
    assert (await agent.do("toy_act")).ok
    site.sessions.clear()
    assert "refused the call: it has forgotten the session" in (await agent.do("toy_act")).content
    assert (await agent.do("toy_act")).ok
    site.close()
    assert "gave no result" in (await agent.do("toy_act")).content
    assert "was not sent: it cannot be reached" in (await agent.do("toy_act")).content


async def test_closing_does_not_wait_for_a_server_that_has_fallen_silent(rig, agent, site):
    site.access = {"key"}
    await rig.open({"toy": {"url": site.url, "headers": {"authorization": "Bearer key"}}})
    assert (await agent.do("toy_act")).ok
    site.answers_goodbye.clear()
    await asyncio.wait_for(agent.close(), PATIENCE)


@pytest.mark.slow
async def test_a_login_is_kept_for_the_owner_refreshed_and_forgotten(rig, agent, site, home):
    await logged_in(rig, site)
    (token,) = site.access
    result = await agent.do("toy_echo", text=token)
    assert result.ok and token not in result.content
    assert {path.stat().st_mode & 0o077 for path in (home.data / "mcp-logins").iterdir()} == {0}
    site.access.clear()
    await rig.open({"toy": {"url": site.url}})
    assert (await agent.do("toy_act")).ok and site.grants == ["authorization_code", "refresh_token"]
    await rig.slash("/mcp logout toy")
    assert "/mcp login toy" in (await agent.do("toy_act")).content and not site.refresh


async def test_a_login_that_is_revoked_in_mid_session_asks_for_another_and_opens_no_browser(rig, agent, site):
    await logged_in(rig, site)
    site.access, site.refresh = set(), set()
    assert "/mcp login toy" in (await agent.do("toy_act")).content
    assert await rig.states() == {"toy": "needs login"} and not site.codes and len(site.grants) == 1


async def test_a_client_that_was_registered_by_hand_is_used(rig, agent, site):
    with socket.socket() as held:  # bound and not listening: the login can take the port, and no other test gets it
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]
        site.registers, site.clients = False, {"ours": [f"http://localhost:{port}/callback"]}
        await logged_in(rig, site, oauth={"clientId": "ours", "callbackPort": port})
    assert (await agent.do("toy_act")).ok


@pytest.mark.parametrize(("change", "cause"), [({"declines": True}, "denied"), ({"registers": False}, "clientId")])
async def test_a_login_that_fails_says_why(rig, site, change, cause):
    vars(site).update(change)
    await rig.open({"toy": {"url": site.url}})
    await rig.slash("/mcp login toy")
    await rig.told("The login to toy failed")
    assert cause in rig.notices and await rig.states() == {"toy": "needs login"}


def test_the_command_logs_in(rig, site, mcp_command):
    done = mcp_command("login", "toy", "--mcp-config", rig.write({"toy": {"url": site.url}}))
    assert done.returncode == 0 and "ready · 2 tools" in done.out and "go to http://127.0.0.1" in done.err
