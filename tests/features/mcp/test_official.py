"""The MCP project's own servers: two from npm, and one on its Python SDK."""

import re
import subprocess
import sys

import pytest

from tests.support.agent import last
from tests.support.mcp_official import program

# The server would listen on every interface, at a fixed port.
ON_LOOPBACK = """
const server = require("net").Server.prototype, listen = server.listen;
server.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.log("port", this.address().port));
};
"""
NEWEST_ONLY = """
import json, subprocess, sys
inner = "from mcp.server.mcpserver import MCPServer; s = MCPServer('s'); s.tool('add')(lambda: 'three'); s.run()"
first = sys.stdin.buffer.raw.readline()
if (request := json.loads(first))["method"] == "initialize":
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "No"}}), flush=True)
    sys.exit(sys.stdin.read())
server = subprocess.Popen([sys.executable, "-c", inner], stdin=subprocess.PIPE, bufsize=0)
server.stdin.write(first)
for line in sys.stdin.buffer:
    server.stdin.write(line)
"""


@pytest.mark.slow
async def test_what_the_filesystem_server_changes_in_the_folder_is_recorded_and_undone(rig, agent, folder):
    (folder / "a.txt").write_text("before\n")
    entry = {"command": program("filesystem"), "args": ["${workspaceFolder}"], "trust": True}
    await rig.open({"fs": entry}, approve="ask")
    assert "before" in (await agent.do("fs_read_text_file", path=str(folder / "a.txt"))).content and not agent.cards
    agent.answers = ["approve"]
    assert (await agent.do("fs_write_file", path=str(folder / "a.txt"), content="after\n")).ok
    assert (folder / "a.txt").read_text() == "after\n" and "outside the folder" in agent.cards[0].undo
    assert (last(agent).tool, list(last(agent).entries)) == ("fs_write_file", ["a.txt"])
    await agent.undo()
    assert (folder / "a.txt").read_text() == "before\n"
    refused = await agent.do("fs_read_text_file", path=str(folder.parent / "servers.json"))
    assert not refused.ok and "Access denied" in refused.content and not rig.notices


@pytest.fixture(params=["stdio", "streamableHttp", "sse"])
def everything(request, tmp_path):
    if request.param == "stdio":
        yield {"command": program("everything")}
        return
    (tmp_path / "loopback.cjs").write_text(ON_LOOPBACK)
    line = ["node", "--require", tmp_path / "loopback.cjs", program("everything"), request.param]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        port = next(found[1] for each in process.stdout if (found := re.fullmatch(r"port (\d+)\n", each)))
        yield {"type": request.param, "url": f"http://127.0.0.1:{port}/{'sse' if request.param == 'sse' else 'mcp'}"}
        process.kill()


@pytest.mark.slow
async def test_the_everything_server_works_on_each_transport(everything, rig, agent, server):
    await rig.open({"all": everything})
    assert "Echo: héllo 🌍" in (await agent.do("all_echo", message="héllo 🌍")).content
    assert "is 5" in (await agent.do("all_get-sum", a=2, b=3)).content
    assert "Invalid arguments" in (await agent.do("all_get-sum", a="two")).content
    assert "temperature" in (await agent.do("all_get-structured-content", location="Chicago")).content
    assert "[Link: " in (await agent.do("all_get-resource-links", count=2)).content
    assert "completed" in (await agent.do("all_trigger-long-running-operation", duration=0.1, steps=2)).content
    assert (await agent.do("all_get-tiny-image")).ok and "data:image/png" in str(server.requests[-1])
    assert "all_echo" in rig.offered and "failed" not in rig.notices and "left out" not in rig.notices


@pytest.mark.slow
async def test_a_server_that_has_dropped_the_handshake_is_reached_in_the_newer_way(rig, agent):
    await rig.open({"new": {"command": sys.executable, "args": ["-c", NEWEST_ONLY]}})
    assert "three" in (await agent.do("new_add")).content, rig.notices
